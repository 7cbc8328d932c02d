// Many small problems with bounds, in one call.
#pragma once

#include "base/verdict.hpp"
#include "nnls/options.hpp"

namespace partialmin {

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

/// An unusable problem gets Status::invalid_input and NaN. The call fails, with nothing written,
/// only for an invalid value in something that all the problems share.
Verdict solve_nnls_batch(const BatchProblem& batch, const SolverOptions& options,
                         const BatchSolution& solution, Workspace& workspace);

}  // namespace partialmin
