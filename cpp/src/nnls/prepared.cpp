#include "nnls/prepared.hpp"

#include "base/values.hpp"
#include "nnls/gram_path.hpp"
#include "nnls/paths.hpp"

namespace partialmin {

std::optional<PreparedMatrix> PreparedMatrix::make(Matrix a, Numbers weights,
                                                   const Settings& settings, Workspace& memory) {
    const kernels::Table& kernels = active_kernels();
    PreparedMatrix prepared;
    const Tile copy = prepared.a_ = memory.tile(a.rows, a.columns);
    if (const Index last = a.columns - 1; last >= 0) {
        kernels.row_passes->copy({a.block(0, 0, a.rows, last), a.block(0, last, a.rows, 1), {}},
                                 copy);
    }
    if (!all_finite({copy.data}, copy.rows * copy.stride)) return {};
    if (weights) {
        if (!all_non_negative(weights, a.rows)) return {};
        prepared.weights_ = memory.take<double>(a.rows);
        kernels.scans->to_doubles(weights, a.rows, prepared.weights_);
    }
    if (a.columns == 0 || !gram_may_serve(a, settings)) return prepared;

    const double zero = 0;
    const kernels::Rows rows{copy.matrix(), as_column({&zero, Dtype::float64, 0}, a.rows), weights};
    const Tile gram = find_gram(rows, RowScan(a, RowScan::parts_for_rows(a), memory), memory);
    for (Index j = 0; j < a.columns; ++j) {
        if (!kernels::is_safe_square(gram[j][j])) return prepared;
    }
    mirror(gram);
    prepared.gram_ = gram;
    return prepared;
}

void PreparedMatrix::find_border(Numbers b, double* border) const {
    active_kernels().row_passes->find_border(a_, b, weights_, border);
}

kernels::GramProblem PreparedMatrix::pose(const Settings& settings, Workspace& memory) const {
    if (gram_.data == nullptr) return {};
    const Tile gram = memory.tile(gram_.rows, gram_.columns);
    std::copy_n(gram_.data, gram.rows * gram.stride, gram.data);
    auto* squares = memory.zeros<double>(gram.stride);
    for (Index j = 0; j < a_.columns; ++j) squares[j] = gram[j][j];
    return pose_problem(gram, squares, settings, memory);
}

Verdict PreparedMatrix::solve(Numbers b, const Settings& settings, Solution& solution,
                              Workspace& workspace) const {
    kernels::GramProblem posed = pose(settings, workspace);
    return solve(b, posed, settings, solution, workspace);
}

Verdict PreparedMatrix::solve(Numbers b, kernels::GramProblem& posed, const Settings& settings,
                              Solution& solution, Workspace& workspace) const {
    const Index size = a_.columns;
    const auto try_gram = [&] {
        find_border(b, posed.gram[size]);
        const double squares = posed.gram[size][size];
        posed.target_norm = std::sqrt(squares);
        return kernels::is_safe_square(squares) &&
               solve_posed(posed, settings, solution, workspace);
    };
    const bool is_solved = gram_.data != nullptr && try_gram();
    if (!is_solved || solution.value < 0) {
        const kernels::Rows rows{a_.matrix(), as_column(b, a_.rows), weights()};
        const RowScan scan(rows.a, RowScan::parts_for_rows(rows.a), workspace);
        if (is_solved) {
            solution.value = std::sqrt(squared_residual(rows, scan, solution.x, workspace));
        } else if (const Verdict verdict =
                       solve_without_gram(rows, scan, settings, solution, workspace);
                   verdict != Verdict::answered) {
            return verdict;
        }
    }
    tidy_dual(settings, size, solution);
    return Verdict::answered;
}

PreparedSolver::PreparedSolver(Matrix a, Numbers weights, const SolverOptions& options)
    : rows_(a.rows),
      columns_(a.columns),
      last_answer_(memory_.zeros<double>(padded(a.columns + 1))) {
    const std::optional<Settings> settings = read_options(options, columns_, memory_);
    if (!settings) return;
    settings_ = *settings;
    matrix_ = PreparedMatrix::make(a, weights, settings_, memory_);
    if (!matrix_) return;
    posed_ = matrix_->pose(settings_, memory_);
    if (columns_ > kernels::KeptTableau::most_variables) return;
    tableau_.memory = memory_.take<double>(kernels::KeptTableau::doubles(columns_));
    posed_.kept = &tableau_;
}

Verdict PreparedSolver::solve(Numbers b, Solution& solution, Workspace& workspace) {
    if (!matrix_) return Verdict::invalid_value;
    const Verdict verdict = matrix_->solve(b, posed_, settings_, solution, workspace);
    if (verdict != Verdict::answered || solution.status == Status::infeasible) return verdict;
    std::copy_n(solution.x, columns_, last_answer_);
    settings_.start = last_answer_;
    return Verdict::answered;
}

}  // namespace partialmin
