#include "kernels/nnls/constrained_active_set.hpp"
#include "kernels/nnls/dual_tableau.hpp"

namespace partialmin::kernels {
namespace {

/// Rows [R 0] with R'R = H to within `blur` squared, by Cholesky's method with pivoting.
Tile find_root(const GramProblem& problem, double blur, Workspace& workspace) {
    const Index size = problem.gram.columns - 1;
    const double* norms = problem.norms;
    const Tile root = workspace.zero_tile(size, size + 1);
    double* shares = workspace.take<double>(size);  // Of each squared norm, the unexplained one.
    bool* is_used = workspace.take<bool>(size);
    for (Index j = 0; j < size; ++j) {
        is_used[j] = !(norms[j] > 0);
        shares[j] = is_used[j] ? 0 : problem.gram[j][j] / norms[j] / norms[j];
    }
    for (Index rank = 0; rank < size; ++rank) {
        check_interrupt();
        Index pivot = no_column;
        double best = blur * blur;
        // A negative share shows how far H is from semidefinite, as it is if summed in float32.
        for (Index j = 0; j < size; ++j) best = max(best, -shares[j]);
        for (Index j = 0; j < size; ++j) {
            if (!is_used[j] && shares[j] > best) best = shares[pivot = j];
        }
        if (pivot == no_column) return root.slice(0, rank);

        double* row = root[rank];
        copy(row, problem.gram[pivot], size);
        for (Index i = 0; i < rank; ++i) add_multiple(row, -root[i][pivot], root[i], size);
        const double inverse = 1 / (sqrt(best) * norms[pivot]);
        for (Index j = 0; j < size; ++j) {
            row[j] = is_used[j] ? 0 : row[j] * inverse;
            if (!is_used[j]) shares[j] -= (row[j] / norms[j]) * (row[j] / norms[j]);
        }
        is_used[pivot] = true;
        shares[pivot] = 0;
    }
    return root;
}

/// Where rows with terms of very different sizes meet, the rounding of the large ones can keep the
/// small ones from ever being met. A region that is wider by little more than that has room for
/// all.
template <class Finish>
void solve_with_retries(const Objective& objective, Region& region, Settings settings,
                        Solution& solution, Workspace& workspace, Finish finish) {
    double* x = workspace.zeros<double>(padded(region.size() + 1));
    for (double share = 1e-13;; share *= 4) {
        const Workspace::Scope scope(workspace);
        ConstrainedActiveSet method(objective, region, settings, workspace);
        method.solve(solution);
        const bool is_stuck = solution.status == Status::iteration_limit &&
                              solution.iterations < settings.max_iterations;
        if (!is_stuck || share > 1e-11) return finish(method);
        copy(x, solution.x, region.size());
        region.widen(x, share);
        settings.start = nullptr;
    }
}

void solve_by_root(const GramProblem& problem, Region& region, const Settings& settings,
                   Solution& solution, Workspace& workspace) {
    const Index size = region.size();
    const double blur = sqrt(static_cast<double>(size + 4) * epsilon);
    double* noise = workspace.zeros<double>(padded(size + 1));
    double* linear = workspace.zeros<double>(padded(size + 1));
    for (Index j = 0; j < size; ++j) {
        noise[j] = 8 * epsilon * problem.norms[j];
        linear[j] = -problem.gram[size][j];
    }
    const Objective objective{find_root(problem, blur, workspace), noise, nullptr, linear, blur};
    solve_with_retries(
        objective, region, settings, solution, workspace, [&](ConstrainedActiveSet& method) {
            if (solution.status == Status::infeasible) return;
            double* x = workspace.zeros<double>(padded(size + 1));
            double* gradient = workspace.take<double>(padded(size));
            copy(x, solution.x, size);
            find_slopes(problem.gram, x, gradient, workspace.take<double>(padded(size)));
            method.report(gradient, solution);
        });
}

bool solve_gram(const GramProblem& problem, const Settings& settings, Solution& solution,
                Workspace& workspace) {
    Region region(settings, problem.gram.columns - 1, workspace);
    if (const Workspace::Scope scope(workspace);
        DualTableau::suits(region) &&
        DualTableau(problem, region, settings, workspace).solve(solution)) {
        return true;
    }
    if (!problem.has_fallback) solve_by_root(problem, region, settings, solution, workspace);
    return !problem.has_fallback;
}

void solve_data(const DataProblem& problem, const double* root_l2, const Settings& settings,
                Solution& solution, Workspace& workspace) {
    Region region(settings, problem.rows.columns - 1, workspace);
    const Objective objective{problem.rows, problem.noise, root_l2, nullptr, 0};
    solve_with_retries(objective, region, settings, solution, workspace,
                       [](ConstrainedActiveSet&) {});
}

}  // namespace

constinit const ConstrainedSolvers PARTIALMIN_ISA::constrained = {solve_gram, solve_data};

}  // namespace partialmin::kernels
