// The listwise loss of rows in list order, by an optimistic method.
//
// A list is shifted by the score of its pivot, which is its first positive, and not by its peak.
// A scan of bits finds the pivot, so no maximum is taken, and the exponentials t = e exp(s - pivot)
// fill whole vectors, across the ends of lists. The pivot's term, `top`, stays apart from the sum
// of the `rest`, so a clear winner keeps its digits. With one positive per list, that is the only
// sum across lanes.
//
// Each block is checked before anything is written. One that fails goes to OrderedLists.
#include "kernels/base/numbers.hpp"
#include "kernels/lists/segment_ops.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin::kernels {
namespace {

/// No score may lead its pivot by more, since the rounding of a gap grows with it.
constexpr int widest_lead = 32;

/// No label may be more times a pivot's. If one were, its item could be a clear winner.
constexpr int widest_label_ratio = 32;

template <class T>
class PivotedLoss {
public:
    /// No lane adds more than 32 floats.
    static constexpr int longest_list = sizeof(T) == 4 ? 32 * lanes<T> : 1024;

    /// Rows from offsets[last] on are never touched, since another thread may be writing them.
    PivotedLoss(const SegmentProblem& problem, const Index* offsets, Index last)
        : problem_(problem), offsets_(offsets), last_(last) {}

    /// Takes as many lists as fit in a block, and returns their number.
    int open(Index first) {
        using Keys = Vec<std::uint8_t, keys_per_store>;
        const Index* offsets = offsets_ + first;
        const Index first_row = offsets[0];
        const int most = static_cast<int>(min<Index>(block_lists, last_ - first));
        Index start = 0;
        Index longest = 0;
        Index shortest = longest_list;
        int list = 0;
        for (Keys key{}; list < most; ++list, key += 1) {
            const Index end = offsets[list + 1] - first_row;
            if (end - start > longest_list || end > capacity) break;
            longest = max(longest, end - start);
            shortest = min(shortest, end - start);
            // What spills past a list is overwritten by the next.
            do store(list_of_ + start, key);
            while ((start += keys_per_store) < end);
            starts_[list + 1] = static_cast<int>(start = end);
        }
        store(list_of_ + start, Keys{} + static_cast<std::uint8_t>(max(list - 1, 0)));
        first_ = first;
        rows_ = static_cast<int>(start);
        longest_ = static_cast<int>(longest);
        has_empty_list_ = shortest == 0;
        return lists_ = list;
    }

    /// Writes the block's results, unless it fails a check.
    bool evaluate() {
        if (has_empty_list_) return false;  // A vector of rows could then span too many lists.
        const Index row = offsets_[first_];
        const bool inside = row + rows_ + slack <= offsets_[last_];
        scores_ = fetch_block(problem_.scores.skip(row), rows_, inside, buffers_[0]);
        labels_ = fetch_block(problem_.labels.skip(row), rows_, inside, buffers_[1]);
        if (problem_.exposure) {
            exposure_ = fetch_block(problem_.exposure.skip(row), rows_, inside, buffers_[2]);
        }
        out_ = static_cast<T*>(problem_.per_item) + row;
        const int positives = mark_positives();
        return find_pivots() == positives ? evaluate<false>() : evaluate<true>();
    }

    [[nodiscard]] double total() const { return reduce(total_, plus); }

private:
    using V = Vec<T>;
    using Word = std::uint64_t;
    static constexpr int width = lanes<T>;
    static constexpr int capacity = 8192 / sizeof(T);
    static constexpr int block_lists = 128;
    static constexpr int keys_per_store = vector_bytes < 32 ? vector_bytes : 32;

    /// Lists of up to so many vectors are summed without a branch on their length.
    static constexpr int most_unrolled = width == 16 ? 4 : 5;

    /// How far past a block's rows the loops may read.
    static constexpr int slack = 64;
    static_assert(most_unrolled * width <= slack);

    using PerList = T[block_lists + width];
    using PerRow = T[capacity + slack];

    static void clear_slack(T* end) {
        for (int at = 0; at < slack; at += width) store(end + at, V{});
    }

    static const T* fetch_block(Numbers numbers, int count, bool may_overrun, T* buffer) {
        const T* values = fetch_padded(numbers, count, may_overrun, buffer);
        if (values == buffer) clear_slack(buffer + count);
        return values;
    }

    /// `Several` says whether some list has more than one positive.
    template <bool Several>
    bool evaluate() {
        const T highest_label = Several ? find_highest_label() : 0;
        if (Several && !pivots_bear(highest_label)) return false;
        const T lead =
            exposure_ != nullptr ? make_terms<Several, true>() : make_terms<Several, false>();
        if (lead > widest_lead) return false;
        for (int list = 0; list < lists_; ++list) terms_[pivots_[list]] = 0;
        add_up(terms_, rests_);
        if constexpr (Several) {
            add_up(labels_, totals_);
            add_up(rewards_, list_rewards_);
        }
        if (!finish_lists(Several)) return false;
        emit<Several>();
        return true;
    }

    /// Returns their number.
    int mark_positives() {
        const T* labels = labels_;
        const int rows = rows_;
        int count = 0;
        for (int row = 0; row < rows; row += 64) {
            Word bits = 0;
#pragma GCC unroll 16
            for (int at = 0; at < 64; at += width) {
                bits |= lanes_below(V{}, load(labels + row + at)) << at;
            }
            if (rows - row < 64) bits &= (Word{1} << (rows - row)) - 1;
            positives_[row / 64] = bits;
            count += __builtin_popcountll(bits);
        }
        positives_[(rows + 63) / 64] = 0;
        return count;
    }

    /// A list without a positive takes its first item. Returns the number of the other lists.
    int find_pivots() {
        // Eight bytes hold at least so many bits from any bit of the first on.
        constexpr int reach = 56;
        const auto* bytes = reinterpret_cast<const unsigned char*>(positives_);
        const auto distance_from = [&](unsigned row) {
            Word bits = 0;
            std::memcpy(&bits, bytes + row / 8, sizeof bits);
            return __builtin_ctzll(bits >> row % 8 | Word{1} << reach);
        };
        const T* scores = scores_;
        const T* labels = labels_;
        const int lists = lists_;
        int found = 0;
        for (int list = 0; list < lists; ++list) {
            const int start = starts_[list];
            const int end = starts_[list + 1];
            int row = start;
            int distance = distance_from(row);
            while (row + reach < end && distance == reach) distance = distance_from(row += reach);
            const int has_positive = row + distance < end ? 1 : 0;
            const int pivot = start + (-has_positive & (row + distance - start));
            found += has_positive;
            pivots_[list] = pivot;
            pivot_scores_[list] = scores[pivot];
            pivot_labels_[list] = labels[pivot];
        }
        for (int list = 0; exposure_ != nullptr && list < lists; ++list) {
            tops_[list] = exposure_[pivots_[list]];
        }
        for (int list = 0; list < lists; ++list) {
            sizes_[list] = static_cast<T>(starts_[list + 1] - starts_[list]);
        }
        store(pivot_scores_ + lists, V{});
        store(pivot_labels_ + lists, V{});
        store(tops_ + lists, V{});
        return found;
    }

    [[nodiscard]] T find_highest_label() const {
        V highest{};
        for (int at = 0; at < rows_; at += width) highest = max(highest, load(labels_ + at));
        return reduce(highest, larger);
    }

    [[nodiscard]] bool pivots_bear(T label) const {
        Word dwarfed = 0;
        for (int list = 0; list < lists_; list += width) {
            const V own = load(pivot_labels_ + list);
            dwarfed |= lanes_below(V{}, own) & lanes_below(own * widest_label_ratio, splat(label));
        }
        return dwarfed == 0;
    }

    /// Returns the most by which a score leads its pivot. A NaN shows in the sums instead.
    template <bool Several, bool Exposed>
    T make_terms() {
        const T* scores = scores_;
        const T* labels = labels_;
        const T* exposure = exposure_;
        const T* out = out_;
        const int rows = rows_;
        V lead{};
        const auto gap_at = [&](int at) {
            return load(scores + at) - look_up_nearby(pivot_scores_, list_of_ + at);
        };
        const auto visit = [&](int at, V gap) __attribute__((always_inline)) {
            lead = max(lead, gap);
            const V term = exp<ExpDomain::not_positive>(gap);
            store(terms_ + at, Exposed ? term * load(exposure + at) : term);
            if constexpr (Several) store(rewards_ + at, unless_zero(load(labels + at), gap));
        };
        constexpr int line = cache_line / sizeof(T);
        int at = 0;
        for (; at + line <= rows; at += line) {
            // The exponentials hide the wait for the next block's input and this block's output.
            const Index next = (rows + at) * Index{sizeof(T)};
            prefetch(scores, next);
            prefetch(labels, next);
            if constexpr (Exposed) prefetch(exposure, next);
            prefetch(out + at);
#pragma GCC unroll 4
            for (int i = at; i < at + line; i += width) visit(i, gap_at(i));
        }
        for (; at < rows; at += width) visit(at, keep_first(gap_at(at), rows - at));
        clear_slack(terms_ + rows);
        if constexpr (Several) clear_slack(rewards_ + rows);
        return reduce(lead, larger);
    }

    /// Each list's sum of the values.
    [[gnu::noinline]] void add_up(const T* values, T* sums) const {
        V lane;
        for (int at = 0; at < width; ++at) lane[at] = static_cast<T>(at);
        with_constant<most_unrolled>((longest_ + width - 1) / width, [&]<class Count>(Count most) {
            const auto sum_of = [&](int list) {
                const T* own = values + starts_[list];
                V sum{};
                if constexpr (std::is_integral_v<Count>) {
                    const int size = starts_[list + 1] - starts_[list];
                    int at = 0;
                    for (; at + width < size; at += width) sum += load(own + at);
                    return sum + keep_first(load(own + at), size - at);
                } else {
                    const V size = splat(sizes_[list]);
                    sum = lane < size ? load(own) : V{};
                    for (int at = width; at < most * width; at += width) {
                        const V more = load(own + at);
                        sum += lane + static_cast<T>(at) < size ? more : V{};
                    }
                    return sum;
                }
            };
            for (int first = 0; first < lists_; first += width) {
                V parts[width];
                const int count = min(width, lists_ - first);
                for (int at = 0; at < count; ++at) parts[at] = sum_of(first + at);
                for (int at = count; at < width; ++at) parts[at] = V{};
                store(sums + first, reduce_each(parts, plus));
            }
        });
    }

    /// With S = top + rest, the loss is v (Y log S - sum y gap), and the gradient v Y t / S - v y.
    /// False if a score is not finite where that matters, or if v Y / S leaves the normal range.
    bool finish_lists(bool several) {
        const T* weights = nullptr;
        if (problem_.list_weights) {
            weights = fetch_padded(problem_.list_weights.skip(first_), lists_, false, weights_);
        }
        Bits<V> good = V{} == V{};
        for (int list = 0; list < lists_; list += width) {
            V weight = splat(static_cast<T>(problem_.scale));
            if (weights != nullptr) weight *= load(weights + list);
            const V label = load(pivot_labels_ + list);
            const V total = several ? load(totals_ + list) : label;
            const V top =
                exposure_ != nullptr ? (label == 0 ? 1 : load(tops_ + list)) : splat(T{1});
            const V rest = load(rests_ + list);
            const V inverse = 1 / (top + rest);
            const V scale = weight * total * inverse;
            const V pivot = load(pivot_scores_ + list);
            good &= (pivot - pivot == 0) &
                    (scale <= largest<T>)&((scale >= smallest_normal<T>) | (weight * total == 0));

            V loss = total * log_of_sum(top, rest);
            if (several) loss -= load(list_rewards_ + list);
            store(losses_ + list, unless_zero(weight, loss));
            store(scales_ + list, scale);
            store(weights_ + list, weight);
            store(pivot_slopes_ + list,
                  weight * ((total - label) * (top * inverse) - label * (rest * inverse)));
        }
        return all_true(good);
    }

    template <bool Several>
    void emit() {
        const T* labels = labels_;
        T* out = out_;
        const int rows = rows_;
        const int lists = lists_;
        store(scales_ + (lists + width - 1) / width * width, V{});
        store(weights_ + (lists + width - 1) / width * width, V{});
        const auto slope_at = [&](int at) {
            const V share = load(terms_ + at) * look_up_nearby(scales_, list_of_ + at);
            if constexpr (!Several) return share;
            return share - load(labels + at) * look_up_nearby(weights_, list_of_ + at);
        };
        int at = 0;
        for (; at + width <= rows; at += width) store(out + at, slope_at(at));
        if (at < rows) store_first(out + at, slope_at(at), rows - at);
        for (int list = 0; list < lists; ++list) out[pivots_[list]] = pivot_slopes_[list];

        for (int list = 0; list < lists; list += width)
            total_ += widen_and_fold(load(losses_ + list));
        if (problem_.per_list != nullptr) {
            copy(static_cast<T*>(problem_.per_list) + first_, losses_, lists);
        }
    }

    const SegmentProblem& problem_;
    const Index* offsets_;
    Index last_;
    Doubles total_{};

    Index first_ = 0;
    int lists_ = 0;
    int rows_ = 0;
    int longest_ = 0;
    bool has_empty_list_ = false;
    const T* scores_ = nullptr;
    const T* labels_ = nullptr;
    const T* exposure_ = nullptr;
    T* out_ = nullptr;

    int starts_[block_lists + 1] = {0};
    int pivots_[block_lists];
    Word positives_[capacity / 64 + 1];
    alignas(cache_line) std::uint8_t list_of_[capacity + cache_line];
    alignas(cache_line) PerList sizes_, pivot_scores_, pivot_labels_, tops_, rests_, totals_,
        list_rewards_, weights_, losses_, scales_, pivot_slopes_;
    alignas(cache_line) PerRow terms_, rewards_, buffers_[3];
};

template <class T>
double add_losses(const SegmentProblem& problem, const Index* offsets, Index first, Index last) {
    PivotedLoss<T> block(problem, offsets, last);
    double careful_total = 0;
    // Each further failure in a row hands over more blocks, so that few attempts are wasted.
    int handed_over = 1;
    while (first < last) {
        const int lists = block.open(first);
        if (lists > 0 && block.evaluate()) {
            first += lists;
            handed_over = 1;
            continue;
        }
        Index end = min<Index>(first + lists * handed_over, last);
        while (end < last && offsets[end + 1] - offsets[end] > block.longest_list) ++end;
        careful_total += PARTIALMIN_ISA::segments.in_order(problem, offsets, first, end);
        if (lists > 0) handed_over = min(2 * handed_over, 32);
        first = end;
    }
    return block.total() + careful_total;
}

}  // namespace

double PARTIALMIN_ISA::loss_in_order(const SegmentProblem& problem, const Index* offsets,
                                     Index first, Index last) {
    return with_float_type(problem.scores.dtype, [&]<class T>(T) {
        return add_losses<T>(problem, offsets, first, last);
    });
}

}  // namespace partialmin::kernels
