// Many small problems, in one call.
#pragma once

#include "base/verdict.hpp"
#include "nnls/options.hpp"

namespace partialmin {

/// Options with a row or entry per problem. Each that has data replaces the one that all share.
struct OwnOptions {
    Matrix lower;
    Matrix upper;
    Numbers total;
    Matrix l1;
    Matrix l2;
    Matrix start;  ///< A row that is not finite is ignored.
};

struct BatchProblem {
    MatrixStack a;
    Matrix targets;  ///< One row per problem.
    Matrix weights;  ///< The same, or with no data. Only a row that a stride of 0 repeats may hold
                     ///< integers.
    OwnOptions own;
};

/// Contiguous, with one row or entry per problem.
struct BatchSolution {
    double* x;
    double* dual;
    double* rnorm;
    double* kkt;
    Index* iterations;
    Status* status;
    double* multipliers = nullptr;  ///< Null if they are not wanted.
};

/// An unusable problem gets Status::invalid_input and NaN, and one whose own bounds and total
/// contradict each other is infeasible. The call fails, with nothing written, only for an invalid
/// value in something that all the problems share. No answer depends on the other problems.
Verdict solve_nnls_batch(const BatchProblem& problem, const SolverOptions& options,
                         const BatchSolution& solution, Workspace& workspace);

}  // namespace partialmin
