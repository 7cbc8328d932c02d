// Small least-squares problems with bounds.
//
// Each function returns false if its input is unusable: NaN or infinity in the data, a negative
// weight, options that no point satisfies, or an answer that overflows. None modifies its input.
#pragma once

#include "nnls/options.hpp"

namespace partialmin {

/// min sum w (Ax - b)^2 + l2 |x|^2, where b is one column. The value is the residual norm,
/// without the penalty.
bool solve_nnls(Matrix a, Matrix b, Numbers weights, const SolverOptions& options,
                Solution& solution, Workspace& workspace);

/// The same, with the options read already.
bool solve_nnls(Matrix a, Matrix b, Numbers weights, const Settings& settings, Solution& solution,
                Workspace& workspace);

/// min x'(H + l2 I)x / 2 - c'x, which is the value. Also false unless the matrix is symmetric
/// and positive semidefinite, to within the rounding of float32.
bool solve_nnls_gram(Matrix h, Matrix c, const SolverOptions& options, Solution& solution,
                     Workspace& workspace);

}  // namespace partialmin
