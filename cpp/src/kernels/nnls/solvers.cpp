#include "kernels/linalg/cholesky.hpp"
#include "kernels/nnls/active_set.hpp"
#include "kernels/nnls/data_model.hpp"
#include "kernels/nnls/tableau.hpp"
#include "kernels/nnls/wide.hpp"

namespace partialmin::kernels {
namespace {

bool solve_gram(const GramProblem& problem, const Settings& settings, Solution& solution,
                Workspace& workspace) {
    if (solve_by_pivoting(problem, settings, solution, workspace)) return true;
    GramModel model(problem, workspace);
    return ActiveSet(model, settings, workspace).solve(solution);
}

void solve_data(const DataProblem& problem, const Settings& settings, Solution& solution,
                Workspace& workspace) {
    DataModel model(problem, workspace);
    ActiveSet(model, settings, workspace).solve(solution);
}

bool is_definite(Tile gram, const double* margins, Workspace& workspace) {
    const Index size = gram.columns - 1;
    const Workspace::Scope scope(workspace);
    Cholesky factor(size, workspace);
    const Tile negated = factor.start(size);
    for (Index j = 0; j < size; ++j) {
        for (Index at = 0; at <= j; at += step) store(negated[j] + at, -load(gram[j] + at));
        negated[j][j] -= margins[j];
    }
    return factor.factorise(0);
}

/// Expresses a column in the free ones, and returns the squared noise of that combination.
double express(DataModel& model, Index column, double* weights) {
    const Triangle& triangle = model.triangle();
    const double* noise = model.error_scales();
    triangle.read_column(column, weights);
    triangle.solve(weights);
    double squared_noise = noise[column] * noise[column];
    for (Index i = 0; i < triangle.size(); ++i) {
        const double error = weights[i] * noise[triangle.column_at(i)];
        squared_noise += error * error;
    }
    return squared_noise;
}

/// For each free column, the squared reciprocal of its distance from the span of the others.
double* inverse_distances(const Triangle& triangle, Workspace& workspace) {
    double* squares = workspace.zeros<double>(triangle.size());
    double* unit = workspace.take<double>(triangle.size());
    for (Index position = 0; position < triangle.size(); ++position) {
        check_interrupt();
        for (Index i = 0; i < triangle.size(); ++i) unit[i] = i == position ? 1 : 0;
        triangle.solve(unit);
        for (Index i = 0; i < triangle.size(); ++i) squares[i] += unit[i] * unit[i];
    }
    return squares;
}

void find_dependent(const DataProblem& problem, bool* dependent, Workspace& workspace) {
    DataModel model(problem, workspace);
    model.restart({});
    const Triangle& triangle = model.triangle();
    double* weights = workspace.take<double>(model.size());
    for (Index j = 0; j < model.size(); ++j) {
        check_interrupt();
        const double curvature = model.curvature(j);
        dependent[j] =
            DataModel::judge(curvature, express(model, j, weights)) == Independence::dependent;
        if (!dependent[j]) model.append(j, curvature);
    }
    if (triangle.size() == model.size()) return;

    // A free column is part of a dependence if the dependence fails without it.
    const double* inverse_squares = inverse_distances(triangle, workspace);
    bool* involved = workspace.zeros<bool>(triangle.size());
    for (Index j = 0; j < model.size(); ++j) {
        if (!dependent[j]) continue;
        const double squared_noise = express(model, j, weights);
        for (Index i = 0; i < triangle.size(); ++i) {
            involved[i] |= weights[i] * weights[i] > squared_noise * inverse_squares[i];
        }
    }
    for (Index i = 0; i < triangle.size(); ++i) dependent[triangle.column_at(i)] = involved[i];
}

}  // namespace

constinit const Solvers PARTIALMIN_ISA::solvers = {solve_gram,
                                                   solve_data,
                                                   is_definite,
                                                   find_dependent,
                                                   PARTIALMIN_ISA::solve_by_blocks,
                                                   PARTIALMIN_ISA::solve_by_dual,
                                                   PARTIALMIN_ISA::guess_support,
                                                   PARTIALMIN_ISA::add_slopes};

}  // namespace partialmin::kernels
