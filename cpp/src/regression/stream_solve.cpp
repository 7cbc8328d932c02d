// A stream's fit.
#include <algorithm>
#include <cmath>

#include "nnls/gram_path.hpp"
#include "nnls/nnls.hpp"
#include "regression/stream.hpp"

namespace partialmin {

std::vector<Index> Stream::live_positions() const {
    const GroupTable& groups = summary_.groups;
    std::vector<Index> positions;
    for (Index at = 0; at < groups.size(); ++at) {
        if (!has_faded(groups[at])) positions.push_back(at);
    }
    std::ranges::sort(positions, {}, [&](Index at) { return groups[at].key; });
    return positions;
}

std::vector<LiveGroup> Stream::live_groups() const {
    std::vector<LiveGroup> live;
    for (const Index at : live_positions()) live.push_back(summary_.groups[at]);
    return live;
}

Solution Stream::blank_solution(Workspace& workspace) const {
    return {.x = workspace.take<double>(features()),
            .dual = workspace.take<double>(features()),
            .multipliers =
                constraint_count() > 0 ? workspace.take<double>(constraint_count()) : nullptr};
}

Verdict Stream::solve_slopes(Solution& solution, Workspace& workspace) {
    was_accurate_ =
        !has_spoiled_mean_ && (forgets() || !summary_.scatter.has_shrunk_by(manual_shrinkage));
    const Index size = features();
    const Tile gram = was_accurate_ ? summary_.scatter.gram(workspace) : Tile{};
    const auto solve_quickly = [&] {
        auto* squares = workspace.take<double>(gram.stride);
        std::fill_n(squares + gram.stride - padded(1), padded(1), 0.0);
        for (Index j = 0; j <= size; ++j) squares[j] = gram[j][j];
        settings_.start = start_.data();
        const kernels::GramProblem problem = pose_problem(gram, squares, settings_, workspace);
        return solve_quadratic(problem, settings_, solution, workspace) &&
               !has_overflowed(solution, size);
    };
    if (!(gram.data != nullptr && solve_quickly()) &&
        solve_carefully(solution, workspace.take<bool>(size), workspace) != Verdict::answered) {
        return Verdict::out_of_range;
    }
    if (solution.status != Status::infeasible) std::copy_n(solution.x, size, start_.begin());
    return Verdict::answered;
}

/// Groups of one row have no scatter, so whatever removals have left of it is rounding. All that
/// the fit needs then is the targets, which a much larger one may have spoiled.
void Stream::clear_residue() {
    const GroupTable& groups = summary_.groups;
    if (forgets() || rows_ != groups.size() || !summary_.scatter.has_shrunk_by(2)) return;
    double squares = 0;
    for (Index at = 0; at < groups.size(); ++at) {
        const double target = groups.mean(at)[features()];
        squares += groups[at].weight.high * target * target;
    }
    has_spoiled_mean_ |=
        summary_.scatter.throughput(features()) > manual_shrinkage * manual_shrinkage * squares;
    summary_.scatter.clear();
    for (Index at = 0; at < groups.size(); ++at) {
        summary_.scatter.add_raw_squares(groups.mean(at), groups[at].weight.high);
    }
}

/// Starts cold, so that among several minimisers the choice does not depend on the past.
Verdict Stream::solve_carefully(Solution& solution, bool* unidentified, Workspace& workspace) {
    settings_.start = nullptr;
    clear_residue();
    Scatter::Root root = summary_.scatter.root(workspace);
    if (keeps_rows() && std::max(root.kept_shrinkage, root.lost_shrinkage) > window_shrinkage) {
        // A narrow stream is summed in place, since an update may not allocate.
        if (width() > 64 && dwarfs_a_copy(window_.held())) {
            Stream draft = begin_draft();
            draft.sum_window_anew();
            commit(std::move(draft));
        } else {
            sum_window_anew();
        }
        root = summary_.scatter.root(workspace);
    }
    was_accurate_ = !has_spoiled_mean_ && root.kept_shrinkage <= manual_shrinkage &&
                    !summary_.scatter.has_shrunk_by(manual_shrinkage);
    const Matrix both = root.rows.matrix();
    return solve_noisy_nnls(both.block(0, 0, width(), features()),
                            both.block(0, features(), width(), 1), root.noise, settings_, solution,
                            unidentified, workspace);
}

Verdict Stream::solve(GroupedSolution& solution, Workspace& workspace) {
    if (solve_carefully(solution.slopes, solution.unidentified, workspace) != Verdict::answered) {
        return Verdict::out_of_range;
    }
    const double* coef = solution.slopes.x;
    Index next = 0;
    for (const Index at : live_positions()) {
        const double* mean = summary_.groups.mean(at);
        double intercept = mean[features()];
        for (Index j = 0; j < features(); ++j) intercept -= mean[j] * coef[j];
        if (!std::isfinite(intercept) && solution.slopes.status != Status::infeasible)
            return Verdict::out_of_range;
        solution.intercepts[next] = intercept;
        solution.group_weights[next++] = current_weight(summary_.groups[at]);
    }
    return Verdict::answered;
}

}  // namespace partialmin
