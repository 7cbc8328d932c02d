#include "nnls/prepared.hpp"

#include "base/values.hpp"
#include "nnls/gram_path.hpp"
#include "nnls/qr_path.hpp"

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
    if (!gram_may_serve(a, settings)) return prepared;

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

Verdict PreparedMatrix::solve(Numbers b, const Settings& settings, Solution& solution,
                              Workspace& workspace) const {
    const Index size = a_.columns;
    const kernels::Rows rows{a_.matrix(), as_column(b, a_.rows), weights()};
    const RowScan scan(rows.a, RowScan::parts_for_rows(rows.a), workspace);
    const auto try_gram = [&] {
        const Tile gram = workspace.tile(size + 1, size + 1);
        std::copy_n(gram_.data, gram.rows * gram.stride, gram.data);
        find_border(b, gram[size]);
        const double* squares = safe_diagonal(gram, workspace);
        return squares != nullptr &&
               solve_by_gram(rows, scan, gram, squares, settings, solution, workspace);
    };
    const Verdict verdict = gram_.data != nullptr && try_gram()
                                ? Verdict::answered
                                : solve_by_qr(rows, scan, settings, solution, {}, workspace);
    if (verdict == Verdict::answered) tidy_dual(settings, size, solution);
    return verdict;
}

PreparedSolver::PreparedSolver(Matrix a, Numbers weights, const SolverOptions& options)
    : rows_(a.rows),
      columns_(a.columns),
      last_answer_(memory_.zeros<double>(padded(a.columns + 1))) {
    const std::optional<Settings> settings = read_options(options, columns_, memory_);
    if (!settings) return;
    settings_ = *settings;
    matrix_ = PreparedMatrix::make(a, weights, settings_, memory_);
}

Verdict PreparedSolver::solve(Numbers b, Solution& solution, Workspace& workspace) {
    if (!matrix_) return Verdict::invalid_value;
    const Verdict verdict = matrix_->solve(b, settings_, solution, workspace);
    if (verdict != Verdict::answered) return verdict;
    std::copy_n(solution.x, columns_, last_answer_);
    settings_.start = last_answer_;
    return Verdict::answered;
}

}  // namespace partialmin
