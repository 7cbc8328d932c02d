#include "lists/flattened.hpp"

#include <algorithm>
#include <atomic>
#include <limits>
#include <numeric>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "base/values.hpp"
#include "groups/partition.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin {
namespace {

template <class T>
bool rows_are_usable(const FlattenedProblem& problem) {
    const kernels::Scans& scans = *active_kernels().scans;
    using Limits = std::numeric_limits<double>;
    const auto last_list = static_cast<double>(problem.lists - 1);
    const int parts = parts_for(problem.rows / 2);
    std::atomic<bool> usable = problem.linear_above >= 0;
    parallel_for(parts, [&](int part) {
        const Range own = share(problem.rows, part, parts);
        const Numbers labels = problem.labels.skip(own.begin);
        const bool passes =
            scans.all_within(problem.list_id.skip(own.begin), own.size(), 0, last_list) &&
            scans.all_within(labels, own.size(), 0, std::numeric_limits<T>::max()) &&
            (!problem.exposure ||
             scans.exposures_within(problem.exposure.skip(own.begin), labels, own.size(),
                                    Limits::denorm_min(), Limits::max()));
        if (!passes) usable = false;
    });
    return usable;
}

/// Restates the problem over only the lists that its rows name, and returns their ids.
/// `named` keeps the new ids alive.
const Index* keep_named_lists(FlattenedProblem& problem, std::optional<Partition>& named,
                              Workspace& workspace) {
    const Numbers list_id = problem.list_id;
    const auto id_of = [&](Index row) { return id_at(list_id, row); };
    auto* ids = workspace.take<Index>(problem.rows);
    if (!problem.sizes || !problem.totals) named = Partition::factorize(list_id, problem.rows);
    if (named) {
        problem.lists = named->groups();
        problem.list_id = {named->codes(), Dtype::int32};
        std::transform(named->first_rows(), named->first_rows() + problem.lists, ids, id_of);
    } else {
        // With nothing to count, each row may as well have a list to itself.
        auto* rows = workspace.take<Index>(problem.rows);
        std::iota(rows, rows + problem.rows, 0);
        problem.lists = problem.rows;
        problem.list_id = {rows, Dtype::int64};
        std::transform(rows, rows + problem.rows, ids, id_of);
    }
    for (Numbers* numbers : {&problem.u, &problem.sizes, &problem.totals, &problem.list_weights}) {
        if (!*numbers) continue;
        auto* gathered = workspace.take<double>(problem.lists);
        active_kernels().scans->gather(*numbers, ids, problem.lists, gathered);
        *numbers = {gathered};
    }
    return ids;
}

void count_missing(FlattenedProblem& problem, Workspace& workspace) {
    if (problem.sizes && problem.totals) return;
    auto* pairs = workspace.zeros<double>(2 * problem.lists);
    active_kernels().flattened->tally(problem.list_id, problem.labels, problem.rows, pairs);
    if (!problem.sizes) {
        // No row names a list of size 0, so it need not be checked as an unusable one would be.
        for (Index list = 0; list < problem.lists; ++list) {
            pairs[2 * list] = std::max(pairs[2 * list], 1.0);
        }
        problem.sizes = {pairs, Dtype::float64, 2};
    }
    if (!problem.totals) problem.totals = {pairs + 1, Dtype::float64, 2};
}

/// Returns the loss, and unless sparse leaves grad_u in `sums`.
double add_up(const FlattenedProblem& problem, const void* records, double* sums,
              Workspace& workspace) {
    const Index lists = problem.sparse ? 0 : problem.lists;
    const auto parts = static_cast<int>(
        std::clamp<Index>(problem.rows / (2 * lists + 1), 1, parts_for(2 * problem.rows)));
    const Index stride = padded(lists);
    auto* other_sums = workspace.take<double>(stride * (parts - 1));
    auto* losses = workspace.take<double>(parts);
    parallel_for(parts, [&](int part) {
        const Range rows = share(problem.rows, part, parts);
        double* own_sums = part == 0 ? sums : other_sums + (part - 1) * stride;
        std::fill_n(own_sums, lists, 0.0);
        losses[part] =
            active_kernels().flattened->evaluate(problem, records, rows.begin, rows.end, own_sums);
    });
    for (int part = 1; part < parts; ++part) {
        std::transform(sums, sums + lists, other_sums + (part - 1) * stride, sums, std::plus{});
    }
    return std::accumulate(losses, losses + parts, 0.0);
}

template <class T>
std::optional<double> evaluate(FlattenedProblem problem, Workspace& workspace) {
    if (!rows_are_usable<T>(problem)) return {};
    const Index all_lists = problem.lists;
    std::optional<Partition> named;
    const Index* ids =
        problem.rows < all_lists ? keep_named_lists(problem, named, workspace) : nullptr;
    count_missing(problem, workspace);

    const kernels::Flattened& kernel = *active_kernels().flattened;
    T* records = workspace.take<T>(4 * problem.lists + cache_line);
    if (!kernel.prepare(problem, records) && kernel.names_unusable_list(problem, records))
        return {};
    const bool sums_in_place = std::is_same_v<T, double> && ids == nullptr;
    double* sums = sums_in_place ? static_cast<double*>(problem.grad_u)
                                 : workspace.take<double>(problem.sparse ? 0 : problem.lists);
    const double loss = add_up(problem, records, sums, workspace);
    if (problem.sparse || sums_in_place) return loss;

    T* grad_u = static_cast<T*>(problem.grad_u);
    const auto narrow = [](double sum) { return static_cast<T>(sum); };
    if (ids == nullptr) {
        std::transform(sums, sums + all_lists, grad_u, narrow);
        return loss;
    }
    // Only the entries that are named are ever touched.
    auto* merged = workspace.take<double>(all_lists);
    for (Index list = 0; list < problem.lists; ++list) merged[ids[list]] = 0;
    for (Index list = 0; list < problem.lists; ++list) merged[ids[list]] += sums[list];
    std::fill_n(grad_u, all_lists, T{0});
    for (Index list = 0; list < problem.lists; ++list)
        grad_u[ids[list]] = narrow(merged[ids[list]]);
    return loss;
}

bool has_valid_values(const FlattenedProblem& problem) {
    if (!(problem.linear_above >= 0)) return false;
    for (Index row = 0; row < problem.rows; ++row) {
        const Index list = id_at(problem.list_id, row);
        if (list < 0 || list >= problem.lists) return false;
        for (const Numbers numbers : {problem.sizes, problem.totals, problem.list_weights}) {
            if (!all_non_negative(numbers.skip(list), 1)) return false;
        }
        if (problem.sizes && number_at(problem.sizes, list) == 0) return false;
    }
    return items_are_valid(problem.labels, problem.exposure, problem.rows);
}

}  // namespace

Evaluation evaluate_flattened(const FlattenedProblem& problem, Workspace& workspace) {
    const std::optional<double> loss = problem.scores.dtype == Dtype::float32
                                           ? evaluate<float>(problem, workspace)
                                           : evaluate<double>(problem, workspace);
    if (!loss) return {failure(has_valid_values(problem))};
    return {Verdict::answered, *loss};
}

}  // namespace partialmin
