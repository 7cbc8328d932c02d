#include "lists/segments.hpp"

#include <numeric>

#include "base/dispatch.hpp"
#include "kernels/lists/table.hpp"
#include "lists/extreme_lists.hpp"

namespace partialmin {
namespace {

double run_segment_kernel(const SegmentProblem& problem, const Lists& lists, Workspace& workspace) {
    const kernels::Segments& kernel = *active_kernels().segments;
    if (lists.offsets == nullptr) {
        return kernel.scattered(problem, lists.codes, lists.rows, lists.count, workspace);
    }
    const auto in_order = problem.op == SegmentOp::loss ? kernel.loss_in_order : kernel.in_order;
    const int parts = parts_for(lists.rows + 8 * lists.count);
    if (parts == 1) return in_order(problem, lists.offsets, 0, lists.count);

    auto* totals = workspace.take<double>(parts);
    parallel_for(parts, [&](int part) {
        const Range own = lists.share_of(part, parts);
        totals[part] = in_order(problem, lists.offsets, own.begin, own.end);
    });
    return std::accumulate(totals, totals + parts, 0.0);
}

}  // namespace

Evaluation evaluate_segments(const SegmentProblem& problem, const Lists& lists,
                             Workspace& workspace) {
    const std::optional<std::span<const Index>> found =
        find_extreme_lists(problem, lists, workspace);
    if (!found) return {Verdict::invalid_value};
    if (found->empty()) return {Verdict::answered, run_segment_kernel(problem, lists, workspace)};

    // These come first, since the kernel may write over the scores.
    const ExtremeLists extreme(problem, lists, *found, workspace);
    SegmentProblem by_list = problem;
    if (by_list.per_list == nullptr) by_list.per_list = workspace.take<double>(lists.count);
    run_segment_kernel(by_list, lists, workspace);
    return {Verdict::answered, extreme.correct(by_list, lists.count)};
}

}  // namespace partialmin
