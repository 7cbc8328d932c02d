// Functions on lists of scores, and the flattened loss. docs/mathematics.md has the formulas.
#pragma once

#include <optional>

#include "base/problems.hpp"
#include "base/workspace.hpp"
#include "groups/partition.hpp"

namespace partialmin {

/// Fills the problem's outputs and returns the sum of the lists' values.
///
/// Empty, with the outputs untouched, if a label, weight or exposure is negative or not finite,
/// or a positive has exposure 0. Also if one is beyond about 1e+-15 (float32) or 1e+-145.
/// Rows in list order need no scratch; others need some in proportion to the lists.
std::optional<double> evaluate_segments(const SegmentProblem& problem, const Partition& lists,
                                        Workspace& workspace);

/// Fills the problem's outputs and returns the sum of the items' losses. Absent sizes and totals
/// are taken from the rows.
///
/// Empty, with the outputs untouched, if an id is out of range, a row's numbers or those of its
/// list are unusable as above, or an exposure is not a normal number of the scores' type.
/// Time and scratch follow the smaller of the rows and the lists, apart from a dense grad_u.
std::optional<double> evaluate_flattened(FlattenedProblem problem, Workspace& workspace);

/// The sums over all the lists, or over one block of them in `every`. They live in the workspace.
/// Requires rows in list order. Checks nothing, and a NaN anywhere reaches the Hessian.
RankerSums sum_ranker(const RankerProblem& problem, const Partition& lists, Index every,
                      Workspace& workspace);

enum class Metric : std::uint8_t { exponential_ndcg, linear_ndcg, reciprocal_rank };

/// One value per list, from its best `cutoff` items: 0 without a positive, and NaN with a NaN
/// score. Ties keep row order. Requires rows in list order, and finite labels.
void measure_lists(Metric metric, Numbers scores, Numbers labels, const Partition& lists,
                   Index cutoff, double* out, Workspace& workspace);

}  // namespace partialmin
