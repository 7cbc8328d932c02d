// Segment operations on each column of a matrix.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "kernels/lists/columns_table.hpp"

namespace partialmin {

/// Fills the problem's `out`. No value is invalid, and a NaN spoils its own segment and column
/// only.
///
/// Sums are taken in doubles. An empty segment has the sum 0, and the maximum -inf.
/// Rows in segment order are fetched from memory once, and need next to no scratch. Others are
/// fetched once for each of up to three passes, and need some in proportion to the segments.
void evaluate_columns(const ColumnProblem& problem, const Partition& partition,
                      Workspace& workspace);

}  // namespace partialmin
