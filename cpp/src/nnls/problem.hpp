// What a solver is asked and what it answers, as plain data that kernels may read.
#pragma once

#include "base/views.hpp"

namespace partialmin {

enum class Status : std::uint8_t { optimal, iteration_limit, unbounded, invalid_input };

/// SolverOptions as read_options leaves them: checked, with defaults filled in and arrays padded.
/// Drivers pass this on whole.
///
/// lower <= x <= upper and, if there are shares, sum(shares * x) = total.
struct Settings {
    const double* lower = nullptr;
    const double* upper = nullptr;
    const double* shares = nullptr;
    double total = 0;
    double l2 = 0;                  ///< A GramProblem or DataProblem holds it already.
    const double* start = nullptr;  ///< A guess at x, feasible or not; null for none.
    Index max_iterations = 0;
};

/// The caller provides `x` and `dual`, one double per variable.
struct Solution {
    double* x = nullptr;
    double* dual = nullptr;
    Status status = Status::optimal;
    Index iterations = 0;
    double kkt = 0;
    double value = 0;  ///< The residual norm, or the objective of a problem given as a Gram matrix.
};

}  // namespace partialmin
