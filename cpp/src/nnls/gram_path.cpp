#include "nnls/gram_path.hpp"

#include <cmath>
#include <numeric>

namespace partialmin {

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

kernels::GramProblem pose_problem(Tile gram, const double* squares, double l2,
                                  Workspace& workspace) {
    const Index size = gram.rows - 1;
    auto* norms = workspace.take<double>(gram.stride);
    for (Index j = 0; j < padded(size); ++j) norms[j] = std::sqrt(squares[j] + l2);
    for (Index j = 0; j < size; ++j) gram[j][j] += l2;
    return {gram, norms, std::sqrt(squares[size]), true};
}

bool solve_posed(const kernels::GramProblem& problem, const Settings& settings, Solution& solution,
                 Workspace& workspace) {
    const Index size = problem.gram.rows - 1;
    const double l2 = settings.l2;
    const Tile gram = problem.gram;
    if (!active_kernels().solvers->solve_gram(problem, settings, solution, workspace)) return false;

    double residual = gram[size][size];
    double terms = problem.target_norm * problem.target_norm;
    for (Index j = 0; j < size; ++j) {
        const double x = solution.x[j];
        residual += x * (solution.dual[j] - gram[size][j] - l2 * x);
        terms += (problem.norms[j] * x) * (problem.norms[j] * x);
    }
    solution.value = residual < kernels::least_trusted_residual * terms ? -1 : std::sqrt(residual);
    return terms < 1e280;
}

bool solve_by_gram(const kernels::Rows& rows, const RowScan& scan, Tile gram, const double* squares,
                   const Settings& settings, Solution& solution, Workspace& workspace) {
    const kernels::GramProblem problem = pose_problem(gram, squares, settings.l2, workspace);
    if (!solve_posed(problem, settings, solution, workspace)) return false;
    if (solution.value < 0) {
        solution.value = std::sqrt(squared_residual(rows, scan, solution.x, workspace));
    }
    return true;
}

}  // namespace partialmin
