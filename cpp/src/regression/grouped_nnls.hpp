// Least squares with constraints on the slopes, and a free intercept for each group.
#pragma once

#include "base/verdict.hpp"
#include "groups/label_range.hpp"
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
    RowSummary* summary = nullptr;

    Index singletons = 0;  ///< The groups that have one row of some weight. Not set by a stream.
};

/// min sum w (Z coef + intercepts[group] - p)^2 / 2 plus the penalties, with no copy of Z.
/// Well-conditioned data is read once. Fails as solve_nnls does. If no point is feasible, the
/// intercepts are NaN too.
///
/// Most data allows a quicker way, with one shift for all the groups, which is tried first
/// unless it `was_tried`.
Verdict solve_grouped_nnls(Matrix z, Matrix p, const Partition& partition, Numbers weights,
                           const SolverOptions& options, GroupedSolution& solution,
                           Workspace& workspace, bool was_tried = false);

/// Which labels a fit has met.
struct LabelsMet {
    void* labels;  ///< Of the type `dtype`, rising. The caller provides room for all of the range.
    Dtype dtype;
    Index count = 0;
};

/// Whether `try_grouped_nnls` gives the bits that a partition of the labels would.
bool suits_labels(Matrix z, const LabelRange& range);

/// The quicker way alone, on labels as they are. The solution needs room for all of the range, and
/// gets an entry for each label met. False if that way does not do, for any reason.
bool try_grouped_nnls(Matrix z, Matrix p, const LabelRange& range, Numbers weights,
                      const SolverOptions& options, GroupedSolution& solution, LabelsMet& met,
                      Workspace& workspace);

}  // namespace partialmin
