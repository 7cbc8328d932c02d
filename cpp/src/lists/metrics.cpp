#include "lists/metrics.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"

namespace partialmin {
namespace {

struct Positive {
    double label;
    double score;
    Index row;
};

bool comes_before(const Positive& a, double score, Index row) {
    return a.score > score || (a.score == score && a.row < row);
}

/// Only the positives are sorted. Each item is then counted in the gap between two of them.
void find_ranks(std::span<Positive> positives, std::span<const double> scores, Index* ranks) {
    std::ranges::sort(positives, [](const Positive& a, const Positive& b) {
        return comes_before(a, b.score, b.row);
    });
    std::fill_n(ranks, positives.size() + 1, 0);
    for (Index row = 0; row < std::ssize(scores); ++row) {
        const auto after = std::ranges::partition_point(positives, [&](const Positive& other) {
            return comes_before(other, scores[row], row);
        });
        ++ranks[after - positives.begin()];
    }
    for (Index at = 1; at < std::ssize(positives); ++at) ranks[at] += ranks[at - 1];
}

double ndcg(std::span<Positive> positives, const Index* ranks, Index cutoff, bool exponential) {
    // Gains are relative to the largest, so that no label overflows.
    const double top = std::ranges::max(positives, {}, &Positive::label).label;
    const auto gain = [&](double label) {
        return exponential ? -std::exp2(label - top) * std::expm1(-std::numbers::ln2 * label)
                           : label / top;
    };
    const auto discounted = [&](double value, Index rank) {
        return rank <= cutoff ? value / std::log2(static_cast<double>(rank + 1)) : 0;
    };
    double found = 0;
    double ideal = 0;
    for (Index at = 0; Positive& positive : positives) {
        positive.label = gain(positive.label);
        found += discounted(positive.label, ranks[at++]);
    }
    std::ranges::sort(positives, std::greater{}, &Positive::label);
    for (Index at = 0; const Positive& positive : positives)
        ideal += discounted(positive.label, ++at);
    return std::min(found / ideal, 1.0);
}

}  // namespace

void measure_lists(Metric metric, Numbers scores, Numbers labels, const Partition& lists,
                   Index cutoff, double* out, Workspace& workspace) {
    for (Index list = 0; list < lists.groups(); ++list) {
        if (list % 4096 == 0) check_interrupt();
        const Workspace::Scope scope(workspace);
        const Index size = lists.sizes()[list];
        const auto read = [&](Numbers numbers) {
            auto* values = workspace.take<double>(size);
            active_kernels().scans->to_doubles(numbers.skip(lists.offsets()[list]), size, values);
            return std::span<const double>(values, size);
        };
        const std::span<const double> own_scores = read(scores);
        const std::span<const double> own_labels = read(labels);
        auto* positives = workspace.take<Positive>(size);
        Index count = 0;
        bool has_nan = false;
        for (Index row = 0; row < size; ++row) {
            positives[count] = {own_labels[row], own_scores[row], row};
            count += own_labels[row] > 0 ? 1 : 0;
            has_nan |= std::isnan(own_scores[row]);
        }
        out[list] = has_nan ? NAN : 0;
        if (has_nan || count == 0) continue;
        auto* ranks = workspace.take<Index>(count + 1);
        const std::span<Positive> found(positives, count);
        find_ranks(found, own_scores, ranks);
        if (metric != Metric::reciprocal_rank) {
            out[list] = ndcg(found, ranks, cutoff, metric == Metric::exponential_ndcg);
        } else if (ranks[0] <= cutoff) {
            out[list] = 1 / static_cast<double>(ranks[0]);
        }
    }
}

}  // namespace partialmin
