#include "lists/ranked.hpp"

#include <algorithm>
#include <numeric>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "kernels/lists/ranked_table.hpp"

namespace partialmin {
namespace {

/// Where each list would start if the rows were in list order, and then their number.
const Index* offsets_of(const Partition& lists, Workspace& workspace) {
    if (lists.offsets() != nullptr) return lists.offsets();
    auto* offsets = workspace.take<Index>(lists.groups() + 1);
    offsets[0] = 0;
    std::partial_sum(lists.sizes(), lists.sizes() + lists.groups(), offsets + 1);
    return offsets;
}

/// Calls task(first, last, workspace) on runs of lists with about as many rows each.
template <class Task>
void share_lists(const Index* offsets, Index count, Workspace& workspace, const Task& task) {
    const int parts = parts_for(10 * offsets[count]);
    const auto first_of = [&](int part) {
        if (part == parts) return count;
        const Index row = share(offsets[count], part, parts).begin;
        return static_cast<Index>(std::lower_bound(offsets, offsets + count, row) - offsets);
    };
    workspace.for_part(parts - 1);  // Makes them all, before any thread asks.
    parallel_for(parts, [&](int part) {
        task(first_of(part), first_of(part + 1), workspace.for_part(part));
    });
}

}  // namespace

void rank_lists(Numbers labels, const Partition& lists, Index* order, std::uint8_t* opens,
                Workspace& workspace) {
    const Index* offsets = offsets_of(lists, workspace);
    if (lists.offsets() != nullptr) {
        std::iota(order, order + lists.rows(), Index{0});
    } else {
        auto* next = workspace.take<Index>(lists.groups());
        std::copy_n(offsets, lists.groups(), next);
        for (Index row = 0; row < lists.rows(); ++row) order[next[lists.codes()[row]]++] = row;
    }
    share_lists(offsets, lists.groups(), workspace, [&](Index first, Index last, Workspace& own) {
        active_kernels().ranked->sort(labels, offsets, first, last, order, opens, own);
    });
}

void evaluate_ranked(RankedProblem problem, const Partition& lists, Workspace& workspace) {
    const Index* offsets = problem.offsets = offsets_of(lists, workspace);
    share_lists(offsets, lists.groups(), workspace, [&](Index first, Index last, Workspace& own) {
        active_kernels().ranked->evaluate(problem, first, last, own);
    });
}

}  // namespace partialmin
