#include "lists/segments.hpp"

#include <algorithm>
#include <numeric>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "base/values.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin {
namespace {

bool is_usable(const SegmentProblem& problem, const Partition& lists) {
    const kernels::Scans& scans = *active_kernels().scans;
    const bool single = problem.scores.dtype == Dtype::float32;
    // Lists are shifted by their largest score alone. Within this range, no exposure can make up
    // for a term that underflows, and no product with a label or weight overflows.
    const double widest = single ? 1e15 : 1e145;
    const auto is_modest = [&](Numbers numbers, Index count) {
        return !numbers || scans.all_within(numbers, count, 0, widest);
    };
    return is_modest(problem.labels, lists.rows()) &&
           is_modest(problem.list_weights, lists.groups()) &&
           (!problem.exposure || scans.exposures_within(problem.exposure, problem.labels,
                                                        lists.rows(), 1 / widest, widest));
}

}  // namespace

Evaluation evaluate_segments(const SegmentProblem& problem, const Partition& lists,
                             Workspace& workspace) {
    if (!is_usable(problem, lists)) {
        return {failure(items_are_valid(problem.labels, problem.exposure, lists.rows()) &&
                        all_non_negative(problem.list_weights, lists.groups()))};
    }
    const kernels::Segments& kernel = *active_kernels().segments;
    const Index* offsets = lists.offsets();
    const Index count = lists.groups();
    if (offsets == nullptr) {
        return {Verdict::answered,
                kernel.scattered(problem, lists.codes(), lists.rows(), count, workspace)};
    }
    const int parts = parts_for(lists.rows() + 8 * count);
    if (parts == 1) return {Verdict::answered, kernel.in_order(problem, offsets, 0, count)};

    const auto first_list = [&](int part) -> Index {
        if (part == parts) return count;
        const Index row = share(lists.rows(), part, parts).begin;
        return std::lower_bound(offsets, offsets + count, row) - offsets;
    };
    auto* totals = workspace.take<double>(parts);
    parallel_for(parts, [&](int part) {
        totals[part] = kernel.in_order(problem, offsets, first_list(part), first_list(part + 1));
    });
    return {Verdict::answered, std::accumulate(totals, totals + parts, 0.0)};
}

}  // namespace partialmin
