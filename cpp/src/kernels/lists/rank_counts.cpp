// NDCG and the reciprocal rank, without a sort.
//
// An item with `above` higher scores in its list, and `tied` equal ones counting itself, is equally
// likely to take each rank from above + 1 to above + tied. Comparing its score with 64 rows at a
// time gives words of bits, whose ones are those counts.
#include "kernels/base/simd.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin::kernels {
namespace {

using Word = std::uint64_t;

PARTIALMIN_INLINE Index ones(Word bits) {
    return __builtin_popcountll(bits);
}

/// The lowest `count` bits, for any count.
PARTIALMIN_INLINE Word lowest_bits(Index count) {
    const Index some = min<Index>(max<Index>(count, 0), 64);
    return ((Word{1} << (some & 63)) - 1) | -static_cast<Word>(some >> 6);
}

/// The mean reciprocal rank of the first of `hits` positives, if their tie is drawn without
/// replacement.
double mean_reciprocal(Index above, Index tied, Index hits, Index cutoff) {
    double mean = 0;
    double none_yet = 1;
    for (Index drawn = 0; drawn <= tied - hits && above + drawn < cutoff; ++drawn) {
        const double chance = 1 / static_cast<double>(tied - drawn);
        mean += none_yet * (static_cast<double>(hits) * chance) /
                static_cast<double>(above + drawn + 1);
        none_yet *= static_cast<double>(tied - drawn - hits) * chance;
        if (none_yet < 1e-300) break;  // Subnormal numbers are slow.
    }
    return mean;
}

/// One list. If `Short`, it has at most 64 items.
template <class T, bool Short>
class RankCounter {
public:
    /// At least `span` rows are compared, so that lists of like lengths take the same branches.
    PARTIALMIN_INLINE RankCounter(const T* scores, const T* labels, Index size, int span)
        : scores_(scores), labels_(labels), size_(size), span_(max<Index>(size, span)) {}

    [[nodiscard]] PARTIALMIN_INLINE double reciprocal_rank(Measure measure) const {
        const V lowest = splat(-infinity<T>);
        V highest = lowest;
        for (Index at = 0; at < span_; at += lanes<T>) {
            const V scores = load(scores_ + at);
            const auto inside = static_cast<int>(min<Index>(size_ - at, lanes<T>));
            highest = max(highest, keep_first(load(labels_ + at), inside) > 0 ? scores : lowest);
        }
        const T best = reduce(highest, larger);

        Index above = 0;
        Index tied = 0;
        Index hits = 0;
        Index before_first_hit = 0;
        for_each_word([&](Index first) {
            const auto [higher, level] = compare(scores_, first, best);
            const Word hit = level & positives(first);
            if (hits == 0) before_first_hit += ones(level & (hit - 1) & ~hit);
            above += ones(higher);
            tied += ones(level);
            hits += ones(hit);
        });
        if (tied > 1 && hits > 0 && measure.averages_ties) {
            return mean_reciprocal(above, tied, hits, measure.cutoff);
        }
        above += before_first_hit;
        return static_cast<double>((hits > 0) & (above < measure.cutoff)) /
               static_cast<double>(above + 1);
    }

    /// -1 if the list is long, has many positives, or has gains that could overflow.
    [[nodiscard]] PARTIALMIN_INLINE double ndcg(Measure measure, const std::int64_t* summed) const {
        if (size_ > MeasuredRun::longest_counted) return -1;
        Word marks[MeasuredRun::longest_counted / 64];
        Index count = 0;
        for_each_word([&](Index first) { count += ones(marks[first / 64] = positives(first)); });
        if (count > 16 * lanes<T>) return -1;

        const auto mean_discount = [&](Index above, Index tied) {
            const auto sum =
                summed[min(above + tied, measure.cutoff)] - summed[min(above, measure.cutoff)];
            return static_cast<double>(sum) / static_cast<double>(tied);
        };
        const bool is_linear = measure.metric == Metric::linear_ndcg;
        const double largest_label = is_linear ? 1e200 : largest_plain_label;
        bool overflows = false;
        double found = 0;
        double ideal = 0;
        for_each_word([&](Index first) {
            for (Word left = marks[first / 64]; left != 0; left &= left - 1) {
                const Index row = first + __builtin_ctzll(left);
                const Place place = count == 1 ? place_of<false>(row) : place_of<true>(row);
                const double label = count == 1 ? 1 : labels_[row];
                overflows |= label > largest_label;
                const double gain = is_linear || overflows ? label : exponential_gain(label);
                found += gain * (measure.averages_ties
                                     ? mean_discount(place.above, place.tied)
                                     : mean_discount(place.above + place.tied_earlier, 1));
                ideal += gain * mean_discount(place.ideally_above, 1);
            }
        });
        if (overflows) return -1;
        return count == 0 ? 0 : min(found / ideal, 1.0);
    }

private:
    using V = Vec<T>;

    struct Comparison {
        Word higher;
        Word level;
    };

    struct Place {
        Index above = 0;
        Index tied = 0;
        Index tied_earlier = 0;
        Index ideally_above = 0;
    };

    /// Calls visit(first row) for each 64 rows.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_word(const Visitor& visit) const {
        if constexpr (Short) return visit(0);
        for (Index first = 0; first < size_; first += 64) visit(first);
    }

    [[nodiscard]] PARTIALMIN_INLINE Comparison compare(const T* values, Index first, T own) const {
        Word higher = 0;
        Word lower = 0;
        const Index span = min<Index>(span_ - first, 64);
        for (Index at = 0; at < span; at += lanes<T>) {
            const V others = load(values + first + at);
            higher |= lanes_below(splat(own), others) << at;
            lower |= lanes_below(others, splat(own)) << at;
        }
        const Word inside = lowest_bits(size_ - first);
        return {higher & inside, ~(higher | lower) & inside};
    }

    [[nodiscard]] PARTIALMIN_INLINE Word positives(Index first) const {
        return compare(labels_, first, 0).higher;
    }

    /// In the ideal order, equal labels keep the order that they have by score. So for a perfect
    /// ranking both sums have the very same terms, and NDCG is exactly 1.
    template <bool HasRivals>
    [[nodiscard]] PARTIALMIN_INLINE Place place_of(Index row) const {
        Place place;
        for_each_word([&](Index first) {
            const auto [higher, level] = compare(scores_, first, scores_[row]);
            const Word level_earlier = level & lowest_bits(row - first);
            place.above += ones(higher);
            place.tied += ones(level);
            place.tied_earlier += ones(level_earlier);
            if constexpr (HasRivals) {
                const auto [better, as_good] = compare(labels_, first, labels_[row]);
                place.ideally_above += ones(better | (as_good & (higher | level_earlier)));
            }
        });
        return place;
    }

    const T* scores_;
    const T* labels_;
    Index size_;
    Index span_;
};

template <class T>
bool has_nan(const T* values, Index count) {
    int found = 0;
    for (Index at = 0; at < count; ++at) found |= __builtin_isnan(values[at]);
    return found != 0;
}

template <class T>
void measure_run(Measure measure, const MeasuredRun& run, double* out) {
    const auto* scores = static_cast<const T*>(run.scores);
    const auto* labels = static_cast<const T*>(run.labels);
    const Index* offsets = run.offsets;
    const Index rows = offsets[run.lists] - offsets[0];
    Index longest = 0;
    for (Index list = 0; list < run.lists; ++list) {
        longest = max(longest, offsets[list + 1] - offsets[list]);
    }
    const auto span = static_cast<int>(min(min(longest, 2 * rows / run.lists), MeasuredRun::slack));
    const bool is_spoiled = has_nan(scores, rows);
    const auto value_of = [&](const auto& list) __attribute__((always_inline)) {
        return measure.metric == Metric::reciprocal_rank ? list.reciprocal_rank(measure)
                                                         : list.ndcg(measure, run.summed_discounts);
    };
    for (Index list = 0; list < run.lists; ++list) {
        const Index start = offsets[list] - offsets[0];
        const Index size = offsets[list + 1] - offsets[list];
        if (is_spoiled && has_nan(scores + start, size)) {
            out[list] = __builtin_nan("");
        } else if (size <= 64) {
            out[list] = value_of(RankCounter<T, true>(scores + start, labels + start, size, span));
        } else {
            out[list] = value_of(RankCounter<T, false>(scores + start, labels + start, size, 0));
        }
    }
}

}  // namespace

void PARTIALMIN_ISA::measure_by_counts(Measure measure, const MeasuredRun& run, double* out) {
    with_float_type(run.dtype, [&]<class T>(T) { measure_run<T>(measure, run, out); });
}

}  // namespace partialmin::kernels
