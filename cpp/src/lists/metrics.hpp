// How well scores rank the items of each list.
#pragma once

#include "base/verdict.hpp"
#include "base/workspace.hpp"
#include "lists/lists.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// One value per list: 0 without a positive, and NaN with a NaN score.
///
/// A label that is negative or not finite is an invalid value. A list of n items with p positives
/// costs n for the reciprocal rank. NDCG costs n p if both are small, and n log p otherwise.
/// Rows that are not in list order are first copied into it.
Verdict measure_lists(Measure measure, Numbers scores, Numbers labels, const Lists& lists,
                      double* out, Workspace& workspace);

}  // namespace partialmin
