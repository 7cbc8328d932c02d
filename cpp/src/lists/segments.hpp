// Functions on lists of scores. docs/mathematics.md has the formulas.
#pragma once

#include <optional>

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// Fills the problem's outputs and returns the sum of the lists' values.
///
/// Empty, with the outputs untouched, if a label, weight or exposure is negative or not finite,
/// or a positive has exposure 0. Also if one is beyond about 1e+-15 (float32) or 1e+-145.
/// Rows in list order need no scratch; others need some in proportion to the lists.
std::optional<double> evaluate_segments(const SegmentProblem& problem, const Partition& lists,
                                        Workspace& workspace);

}  // namespace partialmin
