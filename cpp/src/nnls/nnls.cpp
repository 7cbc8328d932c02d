#include "nnls/nnls.hpp"

#include <cmath>
#include <limits>

#include "nnls/gram_path.hpp"
#include "nnls/qr_path.hpp"

namespace partialmin {
namespace {

bool try_gram(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
              Solution& solution, Workspace& workspace) {
    if (!gram_may_serve(rows.a, settings)) return false;
    const Tile gram = find_gram(rows, scan, workspace);
    const double* squares = safe_diagonal(gram, workspace);
    if (squares == nullptr) return false;
    mirror(gram);
    return solve_by_gram(rows, scan, gram, squares, settings, solution, workspace);
}

/// How far a Gram matrix may be from symmetric and semidefinite. It may have been summed in
/// float32.
constexpr double gram_tolerance = 1e-6;

/// Averages H with its transpose. False if they differ, or if an entry is not finite.
bool symmetrise(Tile gram, const double* norms) {
    for (Index i = 0; i + 1 < gram.rows; ++i) {
        for (Index j = 0; j <= i; ++j) {
            const double gap = gram[j][i] - gram[i][j];
            if (!(std::abs(gap) <= gram_tolerance * norms[i] * norms[j])) return false;
            gram[j][i] = gram[i][j] += gap / 2;
        }
    }
    return true;
}

}  // namespace

Verdict solve_nnls(Matrix a, Matrix b, Numbers weights, const Settings& settings,
                   Solution& solution, Workspace& workspace) {
    const kernels::Rows rows{a, b, weights};
    const RowScan scan(a, RowScan::parts_for_rows(a), workspace);
    const Verdict verdict = try_gram(rows, scan, settings, solution, workspace)
                                ? Verdict::answered
                                : solve_by_qr(rows, scan, settings, solution, {}, workspace);
    if (verdict == Verdict::answered) tidy_dual(settings, a.columns, solution);
    return verdict;
}

Verdict solve_nnls(Matrix a, Matrix b, Numbers weights, const SolverOptions& options,
                   Solution& solution, Workspace& workspace) {
    const std::optional<Settings> settings = read_options(options, a.columns, workspace);
    if (!settings) return Verdict::invalid_value;
    return solve_nnls(a, b, weights, *settings, solution, workspace);
}

Verdict solve_nnls_gram(Matrix h, Matrix c, const SolverOptions& options, Solution& solution,
                        Workspace& workspace) {
    const Index size = h.columns;
    const std::optional<Settings> settings = read_options(options, size, workspace);
    if (!settings) return Verdict::invalid_value;
    const Tile gram = workspace.zero_tile(size + 1, size + 1);
    active_kernels().row_passes->copy({h, c, {}}, gram.slice(0, size));

    auto* squares = workspace.zeros<double>(gram.stride);
    for (Index j = 0; j < size; ++j) squares[j] = gram[j][j];
    kernels::GramProblem problem = pose_problem(gram, squares, *settings, workspace);
    problem.has_fallback = false;
    auto* margins = workspace.take<double>(size);
    for (Index j = 0; j < size; ++j) {
        const double target = gram[size][j] = gram[j][size];
        if (!std::isfinite(target)) return Verdict::invalid_value;
        margins[j] = gram_tolerance * gram[j][j] + std::numeric_limits<double>::min();
        // A lower bound on |b|, if H = A'A and c = A'b.
        if (const double norm = problem.norms[j]; norm > 0) {
            problem.target_norm = std::max(problem.target_norm, std::abs(target) / norm);
        }
    }
    if (!symmetrise(gram, problem.norms) ||
        !active_kernels().solvers->is_definite(gram, margins, workspace)) {
        return Verdict::invalid_value;
    }
    solve_quadratic(problem, *settings, solution, workspace);
    if (has_overflowed(solution, size)) return Verdict::out_of_range;

    // The dual holds the slopes of l1, so the sum has half of its term.
    solution.value = l1_term(*settings, solution.x, size) / 2;
    for (Index j = 0; j < size; ++j) {
        solution.value += solution.x[j] * (solution.dual[j] - gram[size][j]) / 2;
    }
    tidy_dual(*settings, size, solution);
    return Verdict::answered;
}

Verdict solve_noisy_nnls(Matrix a, Matrix b, const double* noise, const Settings& settings,
                         Solution& solution, bool* unidentified, Workspace& workspace) {
    const Verdict verdict = solve_by_qr({a, b, {}}, RowScan(a, 1, workspace), settings, solution,
                                        {unidentified, noise}, workspace);
    if (verdict == Verdict::answered) tidy_dual(settings, a.columns, solution);
    return verdict;
}

Verdict solve_noisy_nnls(Matrix a, Matrix b, Numbers noise, const SolverOptions& options,
                         Solution& solution, bool* unidentified, Workspace& workspace) {
    const std::optional<Settings> settings = read_options(options, a.columns, workspace);
    auto* norms = workspace.take<double>(a.columns);
    active_kernels().scans->to_doubles(noise, a.columns, norms);
    if (!settings || !std::all_of(norms, norms + a.columns, [](double x) { return x >= 0; })) {
        return Verdict::invalid_value;
    }
    return solve_noisy_nnls(a, b, norms, *settings, solution, unidentified, workspace);
}

}  // namespace partialmin
