#include "nnls/paths.hpp"

#include <cmath>

#include "nnls/gram_path.hpp"
#include "nnls/qr_path.hpp"
#include "nnls/shortlist.hpp"

namespace partialmin {
namespace {

/// An ill-conditioned Gram matrix still tells which columns to put on a shortlist.
bool try_gram_as_guide(const kernels::Rows& rows, const RowScan& scan, kernels::GramProblem problem,
                       const Settings& settings, Solution& solution, Workspace& workspace) {
    const Index size = rows.a.columns;
    if (settings.start != nullptr || !suits_shortlist(rows.a, settings)) return false;
    problem.has_fallback = false;
    Solution guess{workspace.zeros<double>(padded(size + 1)), workspace.take<double>(size)};
    solve_quadratic(problem, settings, guess, workspace);
    if (guess.status != Status::optimal || has_overflowed(guess, size)) return false;
    Settings guided = settings;
    guided.start = guess.x;
    guided.max_iterations -= guess.iterations;
    if (!try_shortlist(rows, scan, guided, solution, workspace) &&
        solve_by_qr(rows, scan, guided, solution, {}, workspace) != Verdict::answered) {
        return false;
    }
    solution.iterations += guess.iterations;
    return true;
}

/// One column of zeros would send all the others down the QR path. If its variable is tied to no
/// other and may be 0, any curvature keeps it there and changes nothing else.
void pin_empty_columns(Matrix a, const Settings& settings, Tile gram, Workspace& workspace) {
    if (settings.shares != nullptr || count_rows(a, settings) > a.rows) return;
    auto* entries = workspace.take<double>(a.rows);
    for (Index j = 0; j < a.columns; ++j) {
        if (gram[j][j] != 0 || settings.lower[j] > 0 || settings.upper[j] < 0) continue;
        active_kernels().scans->to_doubles(a.column(j), a.rows, entries);
        if (std::count(entries, entries + a.rows, 0.0) == a.rows) gram[j][j] = 1;
    }
}

bool is_wide(Matrix a, const Settings& settings) {
    return a.columns > most_narrow_columns && count_rows(a, settings) < a.columns;
}

bool try_dual(const kernels::Rows& rows, const Settings& settings, Solution& solution,
              Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    return active_kernels().solvers->solve_by_dual(rows, settings, solution, workspace);
}

bool try_penalised_dual(const kernels::Rows& rows, const Settings& settings, Solution& solution,
                        Workspace& workspace) {
    return settings.l2 != nullptr && is_wide(rows.a, settings) &&
           try_dual(rows, settings, solution, workspace);
}

/// Whether fewer variables than that could make up the total.
bool few_can_meet_total(const Settings& settings, Index size, Index few) {
    double missing = settings.total;
    double widest = 0;
    for (Index j = 0; j < size; ++j) {
        missing -= std::clamp(0.0, settings.lower[j], settings.upper[j]);
        widest = std::max(widest, settings.upper[j] - settings.lower[j]);
    }
    return settings.shares == nullptr || std::abs(missing) <= widest * static_cast<double>(few);
}

/// Without l2, a wide problem may have many optima, of which the QR path finds a sparse one. But
/// it moves one variable at a time, so where a crowd must cross to their other bounds the dual
/// takes over.
Verdict solve_by_qr_or_dual(const kernels::Rows& rows, const RowScan& scan,
                            const Settings& settings, Solution& solution, Workspace& workspace) {
    Settings brief = settings;
    brief.max_iterations = 8 * count_rows(rows.a, settings) + 128;
    if (settings.l2 == nullptr && is_wide(rows.a, settings) &&
        brief.max_iterations < std::min(settings.max_iterations, rows.a.columns)) {
        if (few_can_meet_total(settings, rows.a.columns, brief.max_iterations)) {
            const Workspace::Scope scope(workspace);
            const Verdict verdict = solve_by_qr(rows, scan, brief, solution, {}, workspace);
            if (verdict != Verdict::answered || solution.status != Status::iteration_limit) {
                return verdict;
            }
        }
        if (try_dual(rows, settings, solution, workspace)) return Verdict::answered;
    }
    return solve_by_qr(rows, scan, settings, solution, {}, workspace);
}

}  // namespace

bool try_gram(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
              Solution& solution, Workspace& workspace) {
    if (!gram_may_serve(rows.a, settings)) return false;
    const Workspace::Scope scope(workspace);
    const Tile gram = find_gram(rows, scan, workspace);
    if (rows.a.columns > most_narrow_columns) pin_empty_columns(rows.a, settings, gram, workspace);
    const double* squares = safe_diagonal(gram, workspace);
    if (squares == nullptr) return false;
    mirror(gram);
    const kernels::GramProblem problem = pose_problem(gram, squares, settings, workspace);
    return solve_by_gram(rows, scan, problem, settings, solution, workspace) ||
           (rows.a.rows >= rows.a.columns &&
            try_gram_as_guide(rows, scan, problem, settings, solution, workspace));
}

Verdict solve_rows(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                   Solution& solution, Workspace& workspace) {
    if (!gram_may_serve(rows.a, settings)) {
        return solve_without_gram(rows, scan, settings, solution, workspace);
    }
    if (rows.a.columns > most_narrow_columns &&
        try_shortlist(rows, scan, settings, solution, workspace)) {
        return Verdict::answered;
    }
    return solve_all_columns(rows, scan, settings, solution, workspace);
}

Verdict solve_without_gram(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                           Solution& solution, Workspace& workspace) {
    if (try_penalised_dual(rows, settings, solution, workspace) ||
        try_shortlist(rows, scan, settings, solution, workspace)) {
        return Verdict::answered;
    }
    return solve_by_qr_or_dual(rows, scan, settings, solution, workspace);
}

Verdict solve_all_columns(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                          Solution& solution, Workspace& workspace) {
    if (try_gram(rows, scan, settings, solution, workspace) ||
        try_penalised_dual(rows, settings, solution, workspace)) {
        return Verdict::answered;
    }
    return solve_by_qr_or_dual(rows, scan, settings, solution, workspace);
}

}  // namespace partialmin
