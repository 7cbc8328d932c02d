#include "nnls/gram_path.hpp"

#include <cmath>
#include <numeric>

namespace partialmin {
namespace {

/// What l2 and the penalty add to x'Hx.
double quadratic_terms(const Settings& settings, const double* x, Index size) {
    double sum = 0;
    for (Index j = 0; settings.l2 != nullptr && j < size; ++j) sum += settings.l2[j] * x[j] * x[j];
    for (Index j = 0; j < settings.penalty_gram.rows; ++j) {
        if (x[j] != 0) sum += x[j] * std::inner_product(x, x + size, settings.penalty_gram[j], 0.0);
    }
    return sum;
}

/// Whether l1 is linear within the bounds, as it is for x >= 0.
bool keeps_signs(const Settings& settings, Index size) {
    for (Index j = 0; j < size; ++j) {
        if (settings.l1[j] > 0 && settings.lower[j] < 0 && settings.upper[j] > 0) return false;
    }
    return true;
}

/// A kept tableau is quicker still.
bool try_blocks(const kernels::GramProblem& problem, const Settings& settings, Solution& solution,
                Workspace& workspace) {
    if (problem.gram.rows - 1 <= most_narrow_columns) return false;
    if (problem.kept != nullptr && settings.shares == nullptr) return false;
    const Workspace::Scope scope(workspace);
    return active_kernels().solvers->solve_by_blocks(problem, settings, solution, workspace);
}

bool solve_with_linear_l1(const kernels::GramProblem& problem, const Settings& settings,
                          Solution& solution, Workspace& workspace) {
    const Index size = problem.gram.rows - 1;
    double* border = problem.gram[size];
    auto* saved = workspace.take<double>(size);
    std::copy_n(border, size, saved);
    for (Index j = 0; j < size; ++j) {
        border[j] -= settings.lower[j] < 0 ? -settings.l1[j] : settings.l1[j];
    }
    Settings smooth = settings;
    smooth.l1 = nullptr;
    const bool is_solved = solve_quadratic(problem, smooth, solution, workspace);
    std::copy_n(saved, size, border);
    return is_solved;
}

}  // namespace

double squared_residual(const kernels::Rows& rows, const RowScan& scan, const double* x,
                        Workspace& workspace) {
    const Index size = rows.a.columns;
    auto* coefficients = workspace.zeros<double>(padded(size + 1));
    std::copy_n(x, size, coefficients);
    coefficients[size] = -1;
    auto* sums = workspace.zeros<double>(scan.parts());
    scan.run(rows, [&](const kernels::Rows& slice, Tile scratch, int part) {
        sums[part] += active_kernels().row_passes->squared_residual(slice, scratch, coefficients);
    });
    return std::accumulate(sums, sums + scan.parts(), 0.0);
}

double* safe_diagonal(Tile gram, Workspace& workspace) {
    auto* diagonal = workspace.take<double>(gram.stride);
    std::fill_n(diagonal + gram.stride - padded(1), padded(1), 0.0);
    for (Index j = 0; j < gram.rows; ++j) {
        diagonal[j] = gram[j][j];
        if (!kernels::is_safe_square(diagonal[j])) return nullptr;
    }
    return diagonal;
}

kernels::GramProblem pose_problem(Tile gram, const double* squares, const Settings& settings,
                                  Workspace& workspace) {
    const Index size = gram.rows - 1;
    auto* norms = workspace.take<double>(gram.stride);
    std::copy_n(squares, padded(size), norms);
    for (Index j = 0; settings.l2 != nullptr && j < size; ++j) {
        gram[j][j] += settings.l2[j];
        norms[j] += settings.l2[j];
    }
    const Tile penalty = settings.penalty_gram;
    for (Index i = 0; i < penalty.rows; ++i) {
        for (Index j = 0; j < size; ++j) gram[i][j] += penalty[i][j];
        norms[i] += penalty[i][i];
    }
    for (Index j = 0; j < padded(size); ++j) norms[j] = std::sqrt(norms[j]);
    return {gram, norms, std::sqrt(squares[size]), true};
}

bool solve_quadratic(const kernels::GramProblem& problem, const Settings& settings,
                     Solution& solution, Workspace& workspace) {
    const kernels::Table& kernels = active_kernels();
    if (settings.constraints.matrix.rows == 0) {
        if (try_blocks(problem, settings, solution, workspace)) return true;
        if (settings.l1 == nullptr) {
            return kernels.solvers->solve_gram(problem, settings, solution, workspace);
        }
        if (keeps_signs(settings, problem.gram.rows - 1)) {
            return solve_with_linear_l1(problem, settings, solution, workspace);
        }
    }
    return kernels.constrained->solve_gram(problem, settings, solution, workspace);
}

double l1_term(const Settings& settings, const double* x, Index size) {
    double sum = 0;
    for (Index j = 0; settings.l1 != nullptr && j < size; ++j) {
        sum += settings.l1[j] * std::abs(x[j]);
    }
    return sum;
}

bool solve_posed(const kernels::GramProblem& problem, const Settings& settings, Solution& solution,
                 Workspace& workspace) {
    const Index size = problem.gram.rows - 1;
    const Tile gram = problem.gram;
    if (!solve_quadratic(problem, settings, solution, workspace)) return false;

    const double penalties =
        l1_term(settings, solution.x, size) + quadratic_terms(settings, solution.x, size);
    double residual = gram[size][size] - penalties;
    double terms = problem.target_norm * problem.target_norm + penalties;
    for (Index j = 0; j < size; ++j) {
        const double x = solution.x[j];
        residual += x * (solution.dual[j] - gram[size][j]);
        terms += (problem.norms[j] * x) * (problem.norms[j] * x);
    }
    solution.value = residual < kernels::least_trusted_residual * terms ? -1 : std::sqrt(residual);
    return terms < 1e280;
}

bool solve_by_gram(const kernels::Rows& rows, const RowScan& scan, Tile gram, const double* squares,
                   const Settings& settings, Solution& solution, Workspace& workspace) {
    return solve_by_gram(rows, scan, pose_problem(gram, squares, settings, workspace), settings,
                         solution, workspace);
}

bool solve_by_gram(const kernels::Rows& rows, const RowScan& scan,
                   const kernels::GramProblem& problem, const Settings& settings,
                   Solution& solution, Workspace& workspace) {
    if (!solve_posed(problem, settings, solution, workspace)) return false;
    if (solution.value < 0) {
        solution.value = std::sqrt(squared_residual(rows, scan, solution.x, workspace));
    }
    return true;
}

}  // namespace partialmin
