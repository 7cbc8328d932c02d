// What a solver is asked and what it answers, as plain data that kernels may read.
#pragma once

#include "base/views.hpp"

namespace partialmin {

/// The numbers are those of Python's Status and of pm_status.
enum class Status : std::uint8_t {
    optimal = 0,
    iteration_limit = 1,
    unbounded = 2,
    invalid_input = 3,
    infeasible = 9,
};

/// lower <= matrix x <= upper.
struct LinearRows {
    Tile matrix;
    const double* lower = nullptr;
    const double* upper = nullptr;
};

/// SolverOptions as read_options leaves them: checked, with defaults filled in and arrays padded.
/// Drivers pass this on whole.
///
/// lower <= x <= upper, the constraints and, if there are shares, sum(shares * x) = total.
/// The objective gains sum(l1 |x|) + sum(l2 x^2) / 2 + |penalty x|^2 / 2.
struct Settings {
    const double* lower = nullptr;
    const double* upper = nullptr;
    const double* shares = nullptr;
    double total = 0;
    LinearRows constraints;
    const double* l1 = nullptr;  ///< Null if it is all 0, like l2.
    // A GramProblem or DataProblem holds these already.
    const double* l2 = nullptr;
    Tile penalty;       ///< With a last column of zeros, as rows of [A b].
    Tile penalty_gram;  ///< Symmetric. It has no rows if the penalty has none.

    const double* start = nullptr;  ///< A guess at x, feasible or not; null for none.
    Index max_iterations = 0;
};

/// The caller provides `x` and `dual`, one double per variable.
///
/// If no point is feasible they are NaN, and the multipliers that are not 0 mark rows in conflict.
struct Solution {
    double* x = nullptr;
    double* dual = nullptr;
    Status status = Status::optimal;
    Index iterations = 0;
    double kkt = 0;
    double value = 0;  ///< The residual norm, or the objective of a problem given as a Gram matrix.
    double* multipliers = nullptr;  ///< One per row of the constraints, if they are wanted.
};

}  // namespace partialmin
