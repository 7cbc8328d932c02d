#include "lists/metrics.hpp"

#include <array>
#include <cmath>
#include <numeric>

#include "base/interrupt.hpp"
#include "base/values.hpp"
#include "kernels/lists/table.hpp"
#include "lists/sorted_ndcg.hpp"

namespace partialmin {
namespace {

/// Lists are measured together, in runs of about so many rows.
constexpr Index run_rows = 2048;

/// In units of 2^-56, of which each of these discounts is a whole number.
const std::int64_t* summed_discounts() {
    static const auto table = [] {
        std::array<std::int64_t, MeasuredRun::longest_counted + 1> sums{};
        for (Index above = 0; above < MeasuredRun::longest_counted; ++above) {
            sums[above + 1] = sums[above] + std::llround(std::ldexp(discount(above), 56));
        }
        return sums;
    }();
    return table.data();
}

/// Scores and labels in list order.
struct RankedRows {
    Numbers scores;
    Numbers labels;
    Lists lists;
};

/// Each list keeps the order of its rows.
RankedRows in_list_order(const RankedRows& given, Workspace& workspace) {
    const Lists& lists = given.lists;
    auto* offsets = workspace.zeros<Index>(lists.count + 2);
    // Each entry after the first is a list's cursor, and ends as the start of the next.
    std::partial_sum(lists.sizes, lists.sizes + lists.count, offsets + 2);
    auto* pairs = workspace.take<double>(2 * lists.rows);
    auto* scores = workspace.take<double>(run_rows);
    auto* labels = workspace.take<double>(run_rows);
    for (Index first = 0; first < lists.rows; first += run_rows) {
        const Index count = std::min(run_rows, lists.rows - first);
        active_kernels().scans->to_doubles(given.scores.skip(first), count, scores);
        active_kernels().scans->to_doubles(given.labels.skip(first), count, labels);
        for (Index i = 0; i < count; ++i) {
            __builtin_prefetch(pairs + 2 * offsets[lists.codes[first + i + lookahead] + 1]);
            double* pair = pairs + 2 * offsets[lists.codes[first + i] + 1]++;
            pair[0] = scores[i];
            pair[1] = labels[i];
        }
    }
    return {{pairs, Dtype::float64, 2},
            {pairs + 1, Dtype::float64, 2},
            {lists.rows, lists.count, offsets, nullptr, nullptr}};
}

/// The rows as contiguous `dtype`, followed by the slack that the kernel may read.
const void* read_run(Numbers numbers, Range rows, Index all_rows, Dtype dtype,
                     Workspace& workspace) {
    const Numbers own = numbers.skip(rows.begin);
    if (own.dtype == dtype && own.stride == 1 && rows.end + MeasuredRun::slack <= all_rows) {
        return own.data;
    }
    auto* doubles = workspace.take<double>(rows.size() + MeasuredRun::slack);
    active_kernels().scans->to_doubles(own, rows.size(), doubles);
    std::fill_n(doubles + rows.size(), MeasuredRun::slack, 0);
    if (dtype == Dtype::float64) return doubles;
    auto* floats = workspace.take<float>(rows.size() + MeasuredRun::slack);
    std::transform(doubles, doubles + rows.size() + MeasuredRun::slack, floats,
                   [](double value) { return static_cast<float>(value); });
    return floats;
}

void measure_share(Measure measure, const RankedRows& given, Range own, double* out,
                   Workspace& workspace) {
    const auto& [scores, labels, lists] = given;
    const bool is_single = scores.dtype == Dtype::float32 &&
                           (labels.dtype == Dtype::float32 || labels.dtype == Dtype::uint8);
    const Dtype dtype = is_single ? Dtype::float32 : Dtype::float64;
    const Index* offsets = lists.offsets;
    for (Index first = own.begin, runs = 0; first < own.end; ++runs) {
        if (runs % 64 == 0) check_interrupt();
        const Index* beyond =
            std::upper_bound(offsets + first + 1, offsets + own.end + 1, offsets[first] + run_rows);
        const Index last = std::max<Index>(first + 1, beyond - offsets - 1);
        const Range rows{offsets[first], offsets[last]};

        const Workspace::Scope scope(workspace);
        const MeasuredRun run{dtype,
                              read_run(scores, rows, lists.rows, dtype, workspace),
                              read_run(labels, rows, lists.rows, dtype, workspace),
                              offsets + first,
                              last - first,
                              summed_discounts()};
        active_kernels().segments->measure(measure, run, out + first);
        for (; first < last; ++first) {
            if (out[first] != -1) continue;
            const Index row = offsets[first];
            out[first] = sorted_ndcg(measure, scores.skip(row), labels.skip(row),
                                     offsets[first + 1] - row, workspace);
        }
    }
}

}  // namespace

Verdict measure_lists(Measure measure, Numbers scores, Numbers labels, const Lists& lists,
                      double* out, Workspace& workspace) {
    if (!all_non_negative(labels, lists.rows)) return Verdict::invalid_value;
    const RankedRows given{scores, labels, lists};
    const RankedRows ordered = lists.offsets != nullptr ? given : in_list_order(given, workspace);
    const int parts = parts_for(lists.rows + 10 * lists.count);
    workspace.for_part(parts -
                       1);  // Creates the parts' workspaces, which threads must not race to.
    parallel_for(parts, [&](int part) {
        measure_share(measure, ordered, ordered.lists.share_of(part, parts), out,
                      workspace.for_part(part));
    });
    return Verdict::answered;
}

}  // namespace partialmin
