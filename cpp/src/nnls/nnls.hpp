// Small least-squares problems with bounds.
//
// Each function returns false if its input is unusable: NaN or infinity in the data, a negative
// weight, options that no point satisfies, or an answer that overflows. None modifies its input.
#pragma once

#include "groups/partition.hpp"
#include "nnls/options.hpp"

namespace partialmin {

/// min sum w (Ax - b)^2 + l2 |x|^2, where b is one column. The value is the residual norm,
/// without the penalty.
bool solve_nnls(Matrix a, Matrix b, Numbers weights, const SolverOptions& options,
                Solution& solution, Workspace& workspace);

/// The same, with the options read already.
bool solve_nnls(Matrix a, Matrix b, Numbers weights, double l2, const Constraints& constraints,
                Solution& solution, Workspace& workspace);

struct BatchProblem {
    MatrixStack a;
    Matrix targets;  ///< One row per problem.
    Matrix weights;  ///< The same, or with no data. A row stride of 0 repeats one row.
    Matrix starts;   ///< The same. A row that is not finite is ignored.
};

/// Contiguous, with one row or entry per problem.
struct BatchSolution {
    double* x;
    double* dual;
    double* rnorm;
    double* kkt;
    Index* iterations;
    Status* status;
};

/// An unusable problem gets Status::invalid_input and NaN. False, with nothing written, only if
/// something that all the problems share is unusable.
bool solve_nnls_batch(const BatchProblem& batch, const SolverOptions& options,
                      const BatchSolution& solution, Workspace& workspace);

/// min x'(H + l2 I)x / 2 - c'x, which is the value. Also false unless the matrix is symmetric
/// and positive semidefinite, to within the rounding of float32.
bool solve_nnls_gram(Matrix h, Matrix c, const SolverOptions& options, Solution& solution,
                     Workspace& workspace);

/// The caller provides the arrays.
struct GroupedSolution {
    Solution slopes;        ///< The value is the residual norm.
    double* intercepts;     ///< One per group; 0 for a group without weight.
    double* group_weights;  ///< One per group.
    bool* unidentified;     ///< One per column.
};

/// min sum w (Z coef + intercepts[group] - p)^2 + l2 |coef|^2, with no copy of Z.
/// Well-conditioned data is read once. The options may not have a total.
bool solve_grouped_nnls(Matrix z, Matrix p, const Partition& partition, Numbers weights,
                        const SolverOptions& options, GroupedSolution& solution,
                        Workspace& workspace);

}  // namespace partialmin
