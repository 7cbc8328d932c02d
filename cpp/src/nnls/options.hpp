#pragma once

#include <optional>

#include "base/workspace.hpp"
#include "nnls/problem.hpp"

namespace partialmin {

/// The options that all the least-squares solvers share. Vectors have one entry per variable,
/// and a stride of 0 repeats a scalar.
struct SolverOptions {
    Numbers lower;  ///< 0 if absent.
    Numbers upper;  ///< Infinite if absent.
    std::optional<double> total;
    double l2 = 0;
    Numbers start;
    Index max_iterations = 0;  ///< 0 for the default.
};

/// The one reader of the options. The arrays live in the workspace.
/// Empty if an option is unusable, or if no point is feasible.
std::optional<Settings> read_options(const SolverOptions& options, Index size,
                                     Workspace& workspace);

/// At an optimum, zeroes the entries of the dual that only rounding keeps from their proper sign.
void tidy_dual(const Settings& settings, Index size, Solution& solution);

}  // namespace partialmin
