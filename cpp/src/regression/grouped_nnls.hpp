// Least squares with bounds on the slopes, and a free intercept for each group.
#pragma once

#include "base/verdict.hpp"
#include "groups/partition.hpp"
#include "nnls/options.hpp"

namespace partialmin {

struct RowSummary;

/// The caller provides the arrays.
struct GroupedSolution {
    Solution slopes;        ///< The value is the residual norm.
    double* intercepts;     ///< One per group; 0 for a group without weight.
    double* group_weights;  ///< One per group.
    bool* unidentified;     ///< One per column.

    /// If given, receives the means and the Gram matrix, but no totals. Its squares are NaN if the
    /// fit formed neither.
    const RowSummary* summary = nullptr;
};

/// min sum w (Z coef + intercepts[group] - p)^2 + l2 |coef|^2, with no copy of Z.
/// Well-conditioned data is read once. Fails as solve_nnls does, and a total is invalid too.
Verdict solve_grouped_nnls(Matrix z, Matrix p, const Partition& partition, Numbers weights,
                           const SolverOptions& options, GroupedSolution& solution,
                           Workspace& workspace);

}  // namespace partialmin
