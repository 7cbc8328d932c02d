// The fast way to a least-squares fit: one pass for the Gram matrix, then work on that alone.
#pragma once

#include "kernels/nnls/table.hpp"
#include "linalg/gram.hpp"

namespace partialmin {

/// Up to this many columns, methods that move one variable at a time are the quickest.
constexpr Index most_narrow_columns = 64;

/// Those of the data, the penalty and the constraints.
inline Index count_rows(Matrix a, const Settings& settings) {
    return a.rows + settings.penalty.rows + settings.constraints.matrix.rows;
}

/// Too few rows make the Gram matrix singular unless there is l2, and larger than the data.
inline bool gram_may_serve(Matrix a, const Settings& settings) {
    if (a.rows + settings.penalty.rows >= a.columns) return true;
    return settings.l2 != nullptr &&
           a.columns <= std::max(most_narrow_columns, 2 * count_rows(a, settings));
}

/// The weighted sum of the squared residuals at x, from the rows themselves.
double squared_residual(const kernels::Rows& rows, const RowScan& scan, const double* x,
                        Workspace& workspace);

/// The diagonal, padded, or null if squares of that size may have overflowed or underflowed.
double* safe_diagonal(Tile gram, Workspace& workspace);

/// Adds l2 and the penalty to a symmetric Gram matrix. `squares` bounds the terms that were summed
/// into each of its diagonal entries.
kernels::GramProblem pose_problem(Tile gram, const double* squares, const Settings& settings,
                                  Workspace& workspace);

/// Solves a posed problem under any settings, but for the value. False if the problem has a
/// fallback and needs it.
bool solve_quadratic(const kernels::GramProblem& problem, const Settings& settings,
                     Solution& solution, Workspace& workspace);

/// sum(l1 |x|).
double l1_term(const Settings& settings, const double* x, Index size);

/// False if the answer cannot be trusted. The value is negative if the residual is too small to
/// take from the Gram matrix.
bool solve_posed(const kernels::GramProblem& problem, const Settings& settings, Solution& solution,
                 Workspace& workspace);

/// Poses and solves. Reads the rows again if the value needs it.
bool solve_by_gram(const kernels::Rows& rows, const RowScan& scan, Tile gram, const double* squares,
                   const Settings& settings, Solution& solution, Workspace& workspace);

/// The same, for a problem that is posed already.
bool solve_by_gram(const kernels::Rows& rows, const RowScan& scan,
                   const kernels::GramProblem& problem, const Settings& settings,
                   Solution& solution, Workspace& workspace);

}  // namespace partialmin
