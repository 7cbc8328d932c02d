// Small least-squares problems with bounds, linear constraints and penalties.
//
// To each function, NaN or infinity in the data, a negative weight, and bounds and a total that
// no point satisfies are invalid values. An answer that overflows is out of range. None modifies
// its input.
#pragma once

#include "base/verdict.hpp"
#include "nnls/options.hpp"

namespace partialmin {

/// min sum w (Ax - b)^2 / 2 plus the penalties, where b is one column. The value is the residual
/// norm alone.
Verdict solve_nnls(Matrix a, Matrix b, Numbers weights, const SolverOptions& options,
                   Solution& solution, Workspace& workspace);

/// The same, with the options read already.
Verdict solve_nnls(Matrix a, Matrix b, Numbers weights, const Settings& settings,
                   Solution& solution, Workspace& workspace);

/// min x'Hx / 2 - c'x plus the penalties, which is the value. The matrix is invalid unless it is
/// symmetric and positive semidefinite, to within the rounding of float32.
Verdict solve_nnls_gram(Matrix h, Matrix c, const SolverOptions& options, Solution& solution,
                        Workspace& workspace);

/// As solve_nnls, for a few rows that stand for many. `noise` has the norm of the error in each
/// column of A, which may not be negative or NaN. A column that is all noise gets the coefficient
/// nearest to 0, and `unidentified` flags each that the others explain to within the noise,
/// unless the total and the equality rows settle it.
Verdict solve_noisy_nnls(Matrix a, Matrix b, Numbers noise, const SolverOptions& options,
                         Solution& solution, bool* unidentified, Workspace& workspace);

/// The same, with the options and the noise read already.
Verdict solve_noisy_nnls(Matrix a, Matrix b, const double* noise, const Settings& settings,
                         Solution& solution, bool* unidentified, Workspace& workspace);

}  // namespace partialmin
