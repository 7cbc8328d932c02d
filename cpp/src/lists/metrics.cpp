// An item with `above` higher scores in its list, and `tied` equal ones counting itself, is equally
// likely to take each rank from above + 1 to above + tied. Both metrics follow from those counts.
#include "lists/metrics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"

namespace partialmin {
namespace {

/// Up to so many items, comparing all pairs beats a sort or a search, whose branches are random.
constexpr Index most_counted = 32;

/// Lists are converted to doubles together, in runs of about so many rows.
constexpr Index run_rows = 2048;

struct List {
    const double* scores;
    const double* labels;
    Index size;
};

struct Positive {
    double gain;
    double score;
    Index row;  ///< The same for all items if ties are averaged.
};

struct Place {
    Index above = 0;
    Index tied = 0;
};

bool comes_before(double score, Index row, double other_score, Index other_row) {
    return (score > other_score) | ((score == other_score) & (row < other_row));
}

/// Sorts `values` into `out`, and may reorder them.
template <class T, class Before>
void sort_into(std::span<T> values, T* out, Before before) {
    if (std::ssize(values) > most_counted) {
        std::ranges::sort(values, before);
        std::ranges::copy(values, out);
        return;
    }
    for (const T& value : values) {
        Index position = 0;
        for (const T& other : values)
            position += &other < &value ? !before(value, other) : before(other, value);
        out[position] = value;
    }
}

/// 1 / log2(2 + above).
class Discounts {
public:
    Discounts() {
        for (Index above = 0; above < std::ssize(table_); ++above) table_[above] = compute(above);
    }

    double operator()(Index above) const {
        return above < std::ssize(table_) ? table_[above] : compute(above);
    }

private:
    static double compute(Index above) { return 1 / std::log2(static_cast<double>(above + 2)); }

    std::array<double, 256> table_{};
};

const Discounts discount;

/// Holds the scratch for lists of up to `longest` items.
class Measurer {
public:
    Measurer(Measure measure, Index longest, Workspace& workspace) : measure_(measure) {
        if (measure.metric == Metric::reciprocal_rank) return;
        unsorted_ = workspace.take<Positive>(longest);
        positives_ = workspace.take<Positive>(longest);
        places_ = workspace.take<Place>(longest + 1);
        gains_ = workspace.take<double>(longest);
        best_gains_ = workspace.take<double>(longest);
    }

    double operator()(List list) const {
        bool has_nan = false;
        double top_label = 0;
        for (Index row = 0; row < list.size; ++row) {
            has_nan |= std::isnan(list.scores[row]);
            top_label = std::max(top_label, list.labels[row]);
        }
        if (has_nan || top_label == 0) return has_nan ? NAN : 0;
        return measure_.metric == Metric::reciprocal_rank ? reciprocal_rank(list)
                                                          : ndcg(list, top_label);
    }

private:
    [[nodiscard]] Index tie_breaker(Index row) const { return measure_.averages_ties ? 0 : row; }

    [[nodiscard]] Place count_place(List list, double score, Index own_row) const {
        Place place;
        for (Index row = 0; row < list.size; ++row) {
            place.above += list.scores[row] > score;
            place.tied += list.scores[row] == score;
        }
        if (measure_.averages_ties || place.tied == 1) return place;
        return {place.above + std::count(list.scores, list.scores + own_row, score), 1};
    }

    [[nodiscard]] double reciprocal_rank(List list) const {
        double best = -HUGE_VAL;
        for (Index row = 0; row < list.size; ++row) {
            const double choices[] = {-HUGE_VAL, list.scores[row]};  // A branch would be random.
            best = std::max(best, choices[list.labels[row] > 0]);
        }
        Index hits = 0;
        Index first_hit = 0;
        for (Index row = list.size; row-- > 0;) {
            const bool is_hit = (list.labels[row] > 0) & (list.scores[row] == best);
            hits += is_hit;
            first_hit = is_hit ? row : first_hit;
        }
        const auto [above, tied] = count_place(list, best, first_hit);
        if (tied == 1) return above < measure_.cutoff ? 1 / static_cast<double>(above + 1) : 0;

        // The tie is drawn without replacement until a positive comes.
        double mean = 0;
        double none_yet = 1;
        for (Index drawn = 0; drawn <= tied - hits && above + drawn < measure_.cutoff; ++drawn) {
            const auto left = static_cast<double>(tied - drawn);
            mean += none_yet * (static_cast<double>(hits) / left) /
                    static_cast<double>(above + drawn + 1);
            none_yet *= static_cast<double>(tied - drawn - hits) / left;
            if (none_yet < 1e-300) break;  // Subnormal numbers are slow.
        }
        return mean;
    }

    /// Where they could overflow, gains are relative to that of the list's largest label.
    [[nodiscard]] double gain(double label, double top_label) const {
        if (measure_.metric == Metric::linear_ndcg) return label / top_label;
        if (top_label > 52)
            return -std::exp2(label - top_label) * std::expm1(-std::numbers::ln2 * label);
        const auto whole = static_cast<Index>(label);
        return static_cast<double>(whole) == label ? static_cast<double>((Index{1} << whole) - 1)
                                                   : std::expm1(std::numbers::ln2 * label);
    }

    /// Each item is counted in the gap between two sorted positives, or at the first of its equals.
    void search_places(List list, Index count) const {
        const std::span<const Positive> positives(positives_, count);
        std::fill_n(places_, count + 1, Place{});
        for (Index row = 0; row < list.size; ++row) {
            const double score = list.scores[row];
            const Index key = tie_breaker(row);
            const auto is_before = [&](const Positive& other) {
                return comes_before(other.score, other.row, score, key);
            };
            const Index at = std::ranges::partition_point(positives, is_before) - positives.begin();
            const bool ties =
                at < count && positives[at].score == score && positives[at].row == key;
            ++(ties ? places_[at].tied : places_[at].above);
        }
        for (Index at = 1; at < count; ++at)
            places_[at].above += places_[at - 1].above + places_[at - 1].tied;
    }

    [[nodiscard]] double mean_discount(Place place) const {
        const Index end = std::min(place.above + place.tied, measure_.cutoff);
        double sum = 0;
        for (Index above = place.above; above < end; ++above) sum += discount(above);
        return sum / static_cast<double>(place.tied);
    }

    [[nodiscard]] double ndcg(List list, double top_label) const {
        Index count = 0;
        for (Index row = 0; row < list.size; ++row) {
            unsorted_[count] = {list.labels[row], list.scores[row], tie_breaker(row)};
            count += list.labels[row] > 0;
        }
        for (Index at = 0; at < count; ++at)
            gains_[at] = unsorted_[at].gain = gain(unsorted_[at].gain, top_label);
        sort_into(std::span(gains_, count), best_gains_, std::greater{});
        sort_into(std::span(unsorted_, count), positives_,
                  [](const Positive& a, const Positive& b) {
                      return comes_before(a.score, a.row, b.score, b.row);
                  });
        const bool is_short = list.size <= most_counted;
        if (!is_short) search_places(list, count);

        // Both sums go by rank, so that a perfect ranking gives exactly 1.
        double found = 0;
        double ideal = 0;
        double shared_discount = 0;
        for (Index at = 0; at < count; ++at) {
            const auto [own_gain, score, row] = positives_[at];
            if (at == 0 || score != positives_[at - 1].score || row != positives_[at - 1].row) {
                shared_discount =
                    mean_discount(is_short ? count_place(list, score, row) : places_[at]);
            }
            found += own_gain * shared_discount;
            ideal += at < measure_.cutoff ? best_gains_[at] * discount(at) : 0;
        }
        return std::min(found / ideal, 1.0);
    }

    Measure measure_;
    Positive* unsorted_ = nullptr;
    Positive* positives_ = nullptr;
    Place* places_ = nullptr;
    double* gains_ = nullptr;
    double* best_gains_ = nullptr;
};

}  // namespace

void measure_lists(Measure measure, Numbers scores, Numbers labels, const Partition& lists,
                   double* out, Workspace& workspace) {
    const Index* offsets = lists.offsets();
    for (Index first = 0, runs = 0; first < lists.groups(); ++runs) {
        if (runs % 64 == 0) check_interrupt();
        Index last = first + 1;
        while (last < lists.groups() && offsets[last + 1] - offsets[first] <= run_rows) ++last;
        const Index rows = offsets[last] - offsets[first];

        const Workspace::Scope scope(workspace);
        const auto read = [&](Numbers numbers) {
            auto* values = workspace.take<double>(rows);
            active_kernels().scans->to_doubles(numbers.skip(offsets[first]), rows, values);
            return values;
        };
        const double* run_scores = read(scores);
        const double* run_labels = read(labels);
        const Measurer measurer(measure, rows, workspace);
        for (Index list = first; list < last; ++list) {
            const Index start = offsets[list] - offsets[first];
            out[list] = measurer({run_scores + start, run_labels + start, lists.sizes()[list]});
        }
        first = last;
    }
}

}  // namespace partialmin
