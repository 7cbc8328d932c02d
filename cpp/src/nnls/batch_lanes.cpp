#include "nnls/batch_lanes.hpp"

#include <cmath>

#include "nnls/gram_path.hpp"

namespace partialmin {
namespace {

/// The test that each lane will make, with the settings that all share.
bool is_well_conditioned(Tile gram, const Settings& settings, Workspace& workspace) {
    if (gram.data == nullptr) return false;
    const Index size = gram.rows - 1;
    auto* margins = workspace.take<double>(size);
    for (Index j = 0; j < size; ++j) {
        const double l2 = settings.l2 != nullptr ? settings.l2[j] : 0;
        margins[j] = l2 - (gram[j][j] + l2) / kernels::trusted_growth;
    }
    return active_kernels().solvers->is_definite(gram, margins, workspace);
}

}  // namespace

bool BatchLanes::suit(const Batch& batch, Workspace& workspace) {
    const Settings& settings = batch.settings;
    const BatchProblem& problem = batch.problem;
    const bool has_other_terms = settings.shares != nullptr || problem.own.total ||
                                 settings.l1 != nullptr || problem.own.l1.data != nullptr ||
                                 settings.penalty.rows > 0 || settings.constraints.matrix.rows > 0;
    if (has_other_terms || batch.size() == 0 || batch.size() > most_variables ||
        batch.height() == 0 || settings.max_iterations < 3 * batch.size() + 8 ||
        !gram_may_serve(problem.a.first, settings)) {
        return false;
    }
    if (problem.a.stride != 0) return true;
    const Workspace::Scope scope(workspace);
    const std::optional<PreparedMatrix> matrix =
        batch.shared ? batch.shared
                     : PreparedMatrix::make(problem.a.first, {}, settings, workspace);
    return matrix && is_well_conditioned(matrix->gram(), settings, workspace);
}

BatchLanes::BatchLanes(const Batch& batch, Workspace& memory)
    : batch_(batch), kernel_(*active_kernels().batches), size_(batch.size()) {
    const auto entries = [&](Index count) { return memory.zeros<double>(count * lanes()); };
    problems_ = {.size = size_,
                 .gram = entries(kernels::in_triangle(size_ + 1, 0)),
                 .lower = entries(size_),
                 .upper = entries(size_),
                 .l2 = entries(size_),
                 .x = entries(size_),
                 .dual = entries(size_),
                 .rnorm = entries(1),
                 .kkt = entries(1),
                 .rounds = entries(1)};
    for (Index lane = 0; lane < lanes(); ++lane) {
        deal_options(batch.settings, lane);
        for (Index i = 0; batch.shared && i < size_; ++i) {
            deal(batch.shared->gram()[i], i + 1,
                 problems_.gram + kernels::in_triangle(i, 0) * lanes(), lane);
        }
    }
}

void BatchLanes::deal(const double* values, Index count, double* entries, Index lane) const {
    const Index stride = lanes();
    for (Index j = 0; j < count; ++j)
        entries[j * stride + lane] = values != nullptr ? values[j] : 0;
}

void BatchLanes::deal_options(const Settings& settings, Index lane) const {
    deal(settings.lower, size_, problems_.lower, lane);
    deal(settings.upper, size_, problems_.upper, lane);
    deal(settings.l2, size_, problems_.l2, lane);
}

void BatchLanes::find_grams(Range range, Workspace& workspace) const {
    const BatchProblem& problem = batch_.problem;
    if (batch_.shared) {
        auto* border = workspace.take<double>(padded(size_ + 1));
        for (Index lane = 0; lane < range.size(); ++lane) {
            batch_.shared->find_border(problem.targets.row(range.begin + lane), border);
            deal(border, size_ + 1, problems_.gram + kernels::in_triangle(size_, 0) * lanes(),
                 lane);
        }
        return;
    }
    const auto part = [&](Matrix rows) {
        return rows.data != nullptr ? rows.block(range.begin, 0, range.size(), rows.columns) : rows;
    };
    const MatrixStack a{problem.a[range.begin], problem.a.stride};
    kernel_.find_lane_grams({a, part(problem.targets), part(problem.weights)}, problems_,
                            workspace);
}

unsigned BatchLanes::solve(Range range, Workspace& workspace) const {
    const Workspace::Scope scope(workspace);
    unsigned left = 0;
    for (Index lane = 0; batch_.has_own_options() && lane < range.size(); ++lane) {
        const std::optional<Settings> settings = batch_.settings_of(range.begin + lane, workspace);
        deal_options(settings.value_or(batch_.settings), lane);
        if (!settings) left |= 1U << lane;
    }
    find_grams(range, workspace);
    kernel_.solve_lanes(problems_, workspace);

    const BatchSolution& out = batch_.solution;
    kernel_.copy_lanes(problems_.x, size_, range.size(), out.x + range.begin * size_);
    kernel_.copy_lanes(problems_.dual, size_, range.size(), out.dual + range.begin * size_);
    for (Index lane = 0; lane < range.size(); ++lane) {
        const Index at = range.begin + lane;
        Solution solved{.iterations = static_cast<Index>(problems_.rounds[lane]),
                        .kkt = problems_.kkt[lane],
                        .value = problems_.rnorm[lane]};
        if (solved.iterations == 0) {
            left |= 1U << lane;
        } else if (solved.value < 0) {
            const kernels::Rows rows = batch_.rows(at);
            const RowScan scan(rows.a, 1, workspace);
            solved.value = std::sqrt(squared_residual(rows, scan, out.x + at * size_, workspace));
        }
        batch_.store(at, solved);
    }
    return left;
}

}  // namespace partialmin
