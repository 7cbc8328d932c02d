#pragma once

#include <optional>

#include "base/workspace.hpp"
#include "nnls/problem.hpp"

namespace partialmin {

/// lower <= matrix x <= upper. The limits have an entry per row, and are infinite if absent.
struct ConstraintOptions {
    Matrix matrix;  ///< Without rows for none.
    Numbers lower;
    Numbers upper;
};

/// The options that all the least-squares solvers share. Vectors have one entry per variable,
/// and a stride of 0 repeats a scalar.
struct SolverOptions {
    Numbers lower;  ///< 0 if absent.
    Numbers upper;  ///< Infinite if absent.
    std::optional<double> total;
    ConstraintOptions constraints;
    Numbers l1;  ///< 0 if absent, like l2.
    Numbers l2;
    Matrix penalty;  ///< Without rows for none.
    Numbers start;
    Index max_iterations = 0;  ///< 0 for the default.
};

/// The one reader of the options. The arrays live in the workspace.
/// Empty if an option is unusable, or if the bounds and the total leave no point feasible.
std::optional<Settings> read_options(const SolverOptions& options, Index size,
                                     Workspace& workspace);

/// Whether x should be finite, and is not.
bool has_overflowed(const Solution& solution, Index size);

/// At an optimum, zeroes the entries of the dual that only rounding keeps from their proper sign.
void tidy_dual(const Settings& settings, Index size, Solution& solution);

}  // namespace partialmin
