#include "lists/sorted_ndcg.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>

#include "base/dispatch.hpp"

namespace partialmin {
namespace {

struct Positive {
    double gain;
    double score;
    Index row;  ///< The same for all items if ties are averaged.
};

/// So many items have a higher score, and so many an equal one, counting the item itself.
struct Place {
    Index above = 0;
    Index tied = 0;
};

bool comes_before(const Positive& positive, double score, Index row) {
    return (positive.score > score) | ((positive.score == score) & (positive.row < row));
}

double compute_discount(Index above) {
    return 1 / std::log2(static_cast<double>(above + 2));
}

/// Where they could overflow, gains are relative to that of the list's largest label.
double gain_of(Metric metric, double label, double top_label) {
    if (metric == Metric::linear_ndcg) return label / top_label;
    if (top_label <= largest_plain_label) return exponential_gain(label);
    return -std::exp2(label - top_label) * std::expm1(-std::numbers::ln2 * label);
}

/// Each item is counted in the gap between two sorted positives, or at the first of its equals.
const Place* search_places(std::span<const double> scores, std::span<const Positive> positives,
                           bool averages_ties, Workspace& workspace) {
    const Index count = std::ssize(positives);
    auto* places = workspace.take<Place>(count + 1);
    std::fill_n(places, count + 1, Place{});
    for (Index row = 0; row < std::ssize(scores); ++row) {
        const double score = scores[row];
        const Index key = averages_ties ? 0 : row;
        const auto is_before = [&](const Positive& other) {
            return comes_before(other, score, key);
        };
        const Index at = std::ranges::partition_point(positives, is_before) - positives.begin();
        const bool ties = at < count && positives[at].score == score && positives[at].row == key;
        ++(ties ? places[at].tied : places[at].above);
    }
    for (Index at = 1; at < count; ++at) {
        places[at].above += places[at - 1].above + places[at - 1].tied;
    }
    return places;
}

double mean_discount(Place place, Index cutoff) {
    const Index end = std::min(place.above + place.tied, cutoff);
    double sum = 0;
    for (Index above = place.above; above < end; ++above) sum += discount(above);
    return sum / static_cast<double>(place.tied);
}

std::array<double, 1024> first_discounts() {
    std::array<double, 1024> table{};
    for (Index above = 0; above < std::ssize(table); ++above)
        table[above] = compute_discount(above);
    return table;
}

}  // namespace

double discount(Index above) {
    static const auto table = first_discounts();
    return above < std::ssize(table) ? table[above] : compute_discount(above);
}

double sorted_ndcg(Measure measure, Numbers given_scores, Numbers given_labels, Index size,
                   Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    auto* scores = workspace.take<double>(size);
    auto* labels = workspace.take<double>(size);
    active_kernels().scans->to_doubles(given_scores, size, scores);
    active_kernels().scans->to_doubles(given_labels, size, labels);

    auto* positives = workspace.take<Positive>(size);
    Index count = 0;
    for (Index row = 0; row < size; ++row) {
        positives[count] = {labels[row], scores[row], measure.averages_ties ? 0 : row};
        count += labels[row] > 0 ? 1 : 0;
    }
    if (count == 0) return 0;
    const double top_label =
        std::ranges::max(std::span(positives, count), {}, &Positive::gain).gain;
    auto* best_gains = workspace.take<double>(count);
    for (Index at = 0; at < count; ++at) {
        best_gains[at] = positives[at].gain =
            gain_of(measure.metric, positives[at].gain, top_label);
    }
    std::sort(best_gains, best_gains + count, std::greater{});
    std::sort(positives, positives + count,
              [](const Positive& a, const Positive& b) { return comes_before(a, b.score, b.row); });
    const Place* places = search_places(std::span(scores, size), std::span(positives, count),
                                        measure.averages_ties, workspace);

    // Both sums go by rank, so that a perfect ranking gives exactly 1.
    double found = 0;
    double ideal = 0;
    double shared_discount = 0;
    for (Index at = 0; at < count; ++at) {
        if (places[at].tied > 0) shared_discount = mean_discount(places[at], measure.cutoff);
        found += positives[at].gain * shared_discount;
        ideal += at < measure.cutoff ? best_gains[at] * discount(at) : 0;
    }
    return std::min(found / ideal, 1.0);
}

}  // namespace partialmin
