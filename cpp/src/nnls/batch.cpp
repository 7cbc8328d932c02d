// Many small problems. Each goes to the first of three solvers whose answer passes its own checks:
// the lanes, for well-conditioned columns; the support solver, for columns that are alike; and the
// solver for single problems, which takes anything.
#include "nnls/batch.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <utility>

#include "base/interrupt.hpp"
#include "base/values.hpp"
#include "nnls/batch_lanes.hpp"
#include "nnls/nnls.hpp"

namespace partialmin {
namespace {

bool has_equality(const LinearRows& rows) {
    for (Index i = 0; i < rows.matrix.rows; ++i) {
        if (rows.lower[i] == rows.upper[i]) return true;
    }
    return false;
}

bool is_within(const LinearRows& rows, const double* x) {
    for (Index i = 0; i < rows.matrix.rows; ++i) {
        const double value = std::inner_product(x, x + rows.matrix.columns, rows.matrix[i], 0.0);
        if (!(rows.lower[i] <= value && value <= rows.upper[i])) return false;
    }
    return true;
}

/// The support solver ignores constraints, so its answer stands only where none of them binds.
/// It keeps a copy of A on each thread, and frees one variable at a time. So it is
/// for small matrices, and for wide ones, whose rows limit how many variables are free.
bool suits_support_solver(const Batch& batch) {
    constexpr Index most_entries = Index{1} << 22;
    constexpr Index most_columns = Index{1} << 15;
    const Index size = batch.size();
    const Index entries = batch.height() * size;
    return !has_equality(batch.settings.constraints) && entries > 0 && entries <= most_entries &&
           size <= most_columns && std::min(size, batch.height()) <= kernels::most_in_support;
}

/// One thread's solvers.
class BatchWorker {
public:
    BatchWorker(const Batch& batch, bool has_lanes, Workspace& workspace)
        : batch_(batch), kernel_(*active_kernels().batches), workspace_(workspace) {
        if (has_lanes) lanes_.emplace(batch, workspace);
        if (batch.shared && !batch.has_own_options()) {
            posed_ = batch.shared->pose(batch.settings, workspace);
        }
        if (suits_support_solver(batch)) reserve_matrix();
    }

    void solve(Range range) {
        if (!lanes_) {
            for (Index at = range.begin; at < range.end; ++at) solve_one(at);
            return;
        }
        BatchLanes& lanes = *lanes_;
        for (Index first = range.begin; first < range.end; first += lanes.lanes()) {
            const Range side_by_side{first, std::min(first + lanes.lanes(), range.end)};
            for (unsigned left = lanes.solve(side_by_side, workspace_); left != 0;
                 left &= left - 1) {
                solve_one(first + std::countr_zero(left));
            }
        }
    }

private:
    void reserve_matrix() {
        kernels::SupportMatrix matrix =
            kernel_.reserve_matrix(batch_.height(), batch_.size(), workspace_);
        if (const std::optional<PreparedMatrix>& shared = batch_.shared) {
            if (!kernel_.load_matrix(shared->matrix(), shared->weights(), batch_.settings, matrix))
                return;
            const OwnOptions& own = batch_.problem.own;
            if (own.l2.data == nullptr && !own.total)
                kernel_.prepare_start(matrix, batch_.settings, workspace_);
        }
        matrix_ = matrix;
    }

    void solve_one(Index at) {
        const Workspace::Scope scope(workspace_);
        const std::optional<Settings> settings = batch_.settings_of(at, workspace_);
        if (!settings) return batch_.store_failure(at, batch_.fault_in_options(at, workspace_));
        const kernels::Rows rows = batch_.rows(at);
        Solution solution = batch_.place_of(at);
        if (solve_by_own_gram(rows, *settings, solution) ||
            solve_on_support(rows, *settings, solution) || solve_alone(rows, *settings, solution)) {
            return batch_.store(at, solution);
        }
        batch_.store_failure(at, Status::invalid_input);
    }

    /// In place of the lanes, for a stack of tall matrices that are too large for them.
    bool solve_by_own_gram(const kernels::Rows& rows, const Settings& settings,
                           Solution& solution) {
        return matrix_ && batch_.problem.a.stride != 0 &&
               batch_.size() > BatchLanes::most_variables && batch_.height() >= batch_.size() &&
               try_nnls_by_gram(rows.a, rows.b, rows.weights, settings, solution, workspace_);
    }

    bool solve_on_support(const kernels::Rows& rows, Settings settings, Solution& solution) {
        if (!matrix_) return false;
        if (!batch_.shared && !kernel_.load_matrix(rows.a, rows.weights, settings, *matrix_))
            return false;
        const auto attempt = [&] {
            return kernel_.solve_on_support(*matrix_, rows.b.column(0), settings, solution,
                                            workspace_);
        };
        // A start may be far away, or free more columns than are independent.
        const bool is_solved =
            attempt() || (std::exchange(settings.start, nullptr) != nullptr && attempt());
        if (!is_solved || !is_within(settings.constraints, solution.x)) return false;
        if (solution.multipliers != nullptr)
            std::fill_n(solution.multipliers, settings.constraints.matrix.rows, 0.0);
        tidy_dual(settings, batch_.size(), solution);
        return true;
    }

    bool solve_alone(const kernels::Rows& rows, const Settings& settings, Solution& solution) {
        const Numbers b = rows.b.column(0);
        if (!all_finite(b, rows.b.rows)) return false;  // Images have many such pixels.
        const Verdict verdict =
            batch_.shared && posed_
                ? batch_.shared->solve(b, *posed_, settings, solution, workspace_)
                : solve_nnls(rows.a, rows.b, rows.weights, settings, solution, workspace_);
        return verdict == Verdict::answered;
    }

    const Batch& batch_;
    const kernels::Batches& kernel_;
    Workspace& workspace_;
    std::optional<BatchLanes> lanes_;
    std::optional<kernels::SupportMatrix> matrix_;
    std::optional<kernels::GramProblem> posed_;
};

/// False if the matrix or the weights that all the problems share are invalid.
bool prepare_shared(Batch& batch, Workspace& workspace) {
    Matrix& weights = batch.problem.weights;
    if (weights.data != nullptr && weights.row_stride != 0) return true;
    Numbers row;
    if (weights.data != nullptr) {
        auto* doubles = workspace.take<double>(weights.columns);
        active_kernels().scans->to_doubles(weights.row(0), weights.columns, doubles);
        row = {doubles};
        weights = as_row(row, weights.columns, weights.rows);
    }
    if (batch.problem.a.stride != 0) return true;
    batch.shared = PreparedMatrix::make(batch.problem.a.first, row, batch.settings, workspace);
    return batch.shared.has_value();
}

}  // namespace

Verdict solve_nnls_batch(const BatchProblem& problem, const SolverOptions& options,
                         const BatchSolution& solution, Workspace& workspace) {
    const Matrix a = problem.a.first;
    const Index count = problem.targets.rows;
    const std::optional<Settings> settings = read_options(options, a.columns, workspace);
    if (!settings) return Verdict::invalid_value;
    Batch batch{problem, options, solution, *settings, {}};
    if (!prepare_shared(batch, workspace)) return Verdict::invalid_value;
    const bool has_lanes = BatchLanes::suit(batch, workspace);

    const Index cost = 50 + (a.rows + a.columns) * (a.columns + 1) * (1 + a.columns / 16) / 3;
    const int parts = static_cast<int>(std::clamp<Index>(count, 1, parts_for(count * cost)));
    auto* workers = workspace.take<BatchWorker>(parts);
    static_assert(std::is_trivially_destructible_v<BatchWorker>);
    for (int part = 0; part < parts; ++part) {
        std::construct_at(workers + part, batch, has_lanes, workspace.for_part(part));
    }
    constexpr Index cost_between_interrupts = 10'000'000;
    const Index round = padded(cost_between_interrupts / cost + 1) * parts;
    for (Index first = 0; first < count; first += round) {
        check_interrupt();
        parallel_for(parts, [&](int part) {
            const Range own = share(std::min(round, count - first), part, parts);
            workers[part].solve({first + own.begin, first + own.end});
        });
    }
    return Verdict::answered;
}

}  // namespace partialmin
