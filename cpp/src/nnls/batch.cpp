// Many small problems. A vector's worth at a time goes to the lane solver, and those that it
// leaves, or cannot take, are solved one by one.
#include "nnls/batch.hpp"

#include <cmath>
#include <limits>

#include "base/values.hpp"
#include "nnls/gram_path.hpp"
#include "nnls/nnls.hpp"
#include "nnls/prepared.hpp"

namespace partialmin {
namespace {

/// What all threads share.
struct Batch {
    const BatchProblem& problem;
    const BatchSolution& solution;
    Settings settings;
    std::optional<PreparedMatrix> shared;

    [[nodiscard]] Index size() const { return problem.a.first.columns; }

    [[nodiscard]] kernels::Rows rows(Index at) const {
        const Matrix a = problem.a[at];
        const bool weighted = problem.weights.data != nullptr;
        return {a, as_column(problem.targets.row(at), a.rows),
                weighted ? problem.weights.row(at) : Numbers{}};
    }

    /// The lane solver factorises in O(k^3) each round, and keeps no count of single steps.
    [[nodiscard]] bool suits_lanes() const {
        constexpr Index most_variables = 24;
        return size() > 0 && size() <= most_variables && settings.shares == nullptr &&
               settings.l1 == nullptr && settings.penalty.rows == 0 &&
               settings.constraints.matrix.rows == 0 && settings.max_iterations >= 3 * size() + 8 &&
               gram_may_serve(problem.a.first, settings) &&
               (!shared || shared->gram().data != nullptr);
    }
};

void solve_one(const Batch& batch, Index at, Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    const Index size = batch.size();
    Settings settings = batch.settings;
    if (batch.problem.starts.data != nullptr) {
        auto* start = workspace.zeros<double>(padded(size + 1));
        active_kernels().scans->to_doubles(batch.problem.starts.row(at), size, start);
        if (all_finite({start}, size)) settings.start = start;
    }
    const BatchSolution& out = batch.solution;
    Solution solution{out.x + at * size, out.dual + at * size};
    const kernels::Rows rows = batch.rows(at);
    const Verdict verdict =
        batch.shared ? batch.shared->solve(rows.b.column(0), settings, solution, workspace)
                     : solve_nnls(rows.a, rows.b, rows.weights, settings, solution, workspace);
    if (verdict != Verdict::answered) {
        constexpr double nan = std::numeric_limits<double>::quiet_NaN();
        std::fill_n(solution.x, size, nan);
        std::fill_n(solution.dual, size, nan);
        solution = {nullptr, nullptr, Status::invalid_input, 0, nan, nan};
    }
    out.rnorm[at] = solution.value;
    out.kkt[at] = solution.kkt;
    out.iterations[at] = solution.iterations;
    out.status[at] = solution.status;
}

/// One thread's means of solving problems side by side.
class Lanes {
public:
    Lanes(const Batch& batch, Workspace& workspace)
        : batch_(batch),
          kernel_(*active_kernels().batches),
          size_(batch.size()),
          lanes_(kernel_.lanes),
          scan_(batch.problem.a.first, 1, workspace),
          gram_(workspace.zero_tile(size_ + 1, size_ + 1)),
          entries_(workspace.zeros<double>((size_ + 1) * (size_ + 2) / 2 * lanes_)),
          problems_{size_,
                    entries_,

                    &batch.settings,
                    workspace.take<double>(size_ * lanes_),
                    workspace.take<double>(size_ * lanes_),
                    workspace.take<double>(lanes_),
                    workspace.take<double>(lanes_),
                    workspace.take<double>(lanes_)},
          workspace_(workspace) {
        for (Index lane = 0; batch.shared && lane < lanes_; ++lane) {
            deal(batch.shared->gram(), 0, lane);
        }
    }

    void solve(Range range) {
        for (Index first = range.begin; first < range.end; first += lanes_) {
            const Workspace::Scope scope(workspace_);
            const Index count = std::min(lanes_, range.end - first);
            for (Index lane = 0; lane < count; ++lane) load(first + lane, lane);
            kernel_.solve(problems_, workspace_);
            for (Index lane = 0; lane < count; ++lane) unload(first + lane, lane);
        }
    }

private:
    /// Copies the lower triangle, from `first_row` on, into a lane.
    void deal(Tile gram, Index first_row, Index lane) const {
        double* entry = entries_ + first_row * (first_row + 1) / 2 * lanes_ + lane;
        for (Index i = first_row; i < gram.rows; ++i) {
#pragma GCC unroll 4
            for (Index j = 0; j <= i; ++j, entry += lanes_) *entry = gram[i][j];
        }
    }

    void load(Index at, Index lane) const {
        if (batch_.shared) {
            batch_.shared->find_border(batch_.problem.targets.row(at), gram_[size_]);
            return deal(gram_, size_, lane);
        }
        std::fill_n(gram_.data, gram_.rows * gram_.stride, 0.0);
        active_kernels().row_passes->add_gram(batch_.rows(at), scan_.scratch(0), gram_);
        deal(gram_, 0, lane);
    }

    void unload(Index at, Index lane) const {
        if (problems_.rounds[lane] == 0) return solve_one(batch_, at, workspace_);
        const BatchSolution& out = batch_.solution;
        double* x = out.x + at * size_;
        for (Index j = 0; j < size_; ++j) {
            x[j] = problems_.x[j * lanes_ + lane];
            out.dual[at * size_ + j] = problems_.dual[j * lanes_ + lane];
        }
        const double rnorm = problems_.rnorm[lane];
        out.rnorm[at] =
            rnorm >= 0 ? rnorm : std::sqrt(squared_residual(batch_.rows(at), scan_, x, workspace_));
        out.kkt[at] = problems_.kkt[lane];
        out.iterations[at] = static_cast<Index>(problems_.rounds[lane]);
        out.status[at] = Status::optimal;
    }

    const Batch& batch_;
    const kernels::Batches& kernel_;
    Index size_;
    Index lanes_;
    RowScan scan_;
    Tile gram_;
    double* entries_;
    kernels::LaneProblems problems_;
    Workspace& workspace_;
};

void solve_range(const Batch& batch, Range range, Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    if (batch.suits_lanes()) return Lanes(batch, workspace).solve(range);
    for (Index at = range.begin; at < range.end; ++at) solve_one(batch, at, workspace);
}

}  // namespace

Verdict solve_nnls_batch(const BatchProblem& problem, const SolverOptions& options,
                         const BatchSolution& solution, Workspace& workspace) {
    const Matrix a = problem.a.first;
    const Index count = problem.targets.rows;
    const std::optional<Settings> settings = read_options(options, a.columns, workspace);
    if (!settings) return Verdict::invalid_value;
    Batch batch{problem, solution, *settings, {}};
    const bool weighted = problem.weights.data != nullptr;
    if (problem.a.stride == 0 && (!weighted || problem.weights.row_stride == 0)) {
        batch.shared = PreparedMatrix::make(a, weighted ? problem.weights.row(0) : Numbers{},
                                            *settings, workspace);
        if (!batch.shared) return Verdict::invalid_value;
    }

    const Index cost = 50 + (a.rows + a.columns) * (a.columns + 1) * (1 + a.columns / 16) / 3;
    const int parts = parts_for(count * cost);
    workspace.for_part(parts - 1);  // They must all exist before the threads look for them.
    constexpr Index cost_between_interrupts = 10'000'000;
    const Index round = padded(cost_between_interrupts / cost + 1) * parts;
    for (Index first = 0; first < count; first += round) {
        check_interrupt();
        parallel_for(parts, [&](int part) {
            const Range own = share(std::min(round, count - first), part, parts);
            solve_range(batch, {first + own.begin, first + own.end}, workspace.for_part(part));
        });
    }
    return Verdict::answered;
}

}  // namespace partialmin
