// NDCG by sorting a list's positives, for the lists in which counting would cost too much.
#pragma once

#include "base/workspace.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// 1 / log2(2 + above).
double discount(Index above);

/// Requires that no score is NaN.
double sorted_ndcg(Measure measure, Numbers scores, Numbers labels, Index size,
                   Workspace& workspace);

}  // namespace partialmin
