// The loss of a linear ranker, with its derivatives.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "ranker/problem.hpp"

namespace partialmin {

/// The sums over all the lists, or over one block of them in `every`. They live in the workspace.
/// Requires rows in list order. Checks nothing, and a NaN anywhere reaches the Hessian.
RankerSums sum_ranker(const RankerProblem& problem, const Partition& lists, Index every,
                      Workspace& workspace);

/// The loss and gradient alone, with fewer digits where values are large beside their spread.
RankerSlope slope_of_ranker(const RankerProblem& problem, const Partition& lists,
                            Workspace& workspace);

}  // namespace partialmin
