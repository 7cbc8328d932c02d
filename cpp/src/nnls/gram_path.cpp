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

bool solve_by_gram(const kernels::Rows& rows, const RowScan& scan, Tile gram, const double* squares,
                   const Settings& settings, Solution& solution, Workspace& workspace) {
    const Index size = rows.a.columns;
    const double l2 = settings.l2;
    auto* norms = workspace.take<double>(gram.stride);
    for (Index j = 0; j < gram.stride; ++j) norms[j] = std::sqrt(squares[j] + l2);
    for (Index j = 0; j < size; ++j) gram[j][j] += l2;
    const kernels::GramProblem problem{gram, norms, std::sqrt(squares[size]), true};
    if (!active_kernels().solvers->solve_gram(problem, settings, solution, workspace)) return false;

    double residual = gram[size][size];
    double terms = squares[size];
    for (Index j = 0; j < size; ++j) {
        const double x = solution.x[j];
        residual += x * (solution.dual[j] - gram[size][j] - l2 * x);
        terms += (squares[j] + l2) * x * x;
    }
    if (!(terms < 1e280)) return false;
    if (residual < kernels::least_trusted_residual * terms)
        residual = squared_residual(rows, scan, solution.x, workspace);
    solution.value = std::sqrt(residual);
    return true;
}

}  // namespace partialmin
