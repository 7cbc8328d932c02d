// The listwise loss of rows in list order, by an optimistic method.
//
// A list is shifted by the score of its pivot, which is its first positive, and not by its peak, so
// no maximum is taken: t = e exp(s - pivot). The pivot's term, `top`, stays apart from the sum of
// the `rest`, so a clear winner keeps its digits. With one positive per list, that is the only sum
// across lanes. In a block of short lists the terms fill whole vectors, across the ends of lists.
//
// Each block is checked before anything is written. One that fails goes to OrderedLists.
#include "kernels/lists/pivots.hpp"
#include "kernels/lists/segment_ops.hpp"
#include "kernels/lists/table.hpp"

namespace partialmin::kernels {
namespace {

/// No score may lead its pivot by more, since the rounding of a gap grows with it.
constexpr int widest_lead = 32;

/// No label may be more times a pivot's. If one were, its item could be a clear winner.
constexpr int widest_label_ratio = 32;

template <class T>
class PivotedLoss : public PivotBlock<T> {
public:
    using PivotBlock<T>::PivotBlock;

    /// Writes the open block's results, unless it fails a check.
    bool evaluate() {
        out_ = static_cast<T*>(problem_.per_item) + offsets_[first_];
        return this->find_pivots() ? pivots_bear_all_labels() && evaluate<true>()
                                   : evaluate<false>();
    }

    [[nodiscard]] double total() const { return reduce(total_, plus); }

private:
    using Base = PivotBlock<T>;
    using V = Vec<T>;
    using Base::block_lists, Base::capacity, Base::most_short_vectors, Base::slack, Base::width;
    using Base::clear_slack, Base::is_short, Base::list_of_, Base::sizes_, Base::starts_;
    using Base::exposure_, Base::labels_, Base::problem_, Base::scores_;
    using Base::first_, Base::lists_, Base::longest_, Base::offsets_, Base::rows_;
    using Base::pivot_exposures_, Base::pivot_labels_, Base::pivot_scores_, Base::pivots_;
    using typename Base::PerList;

    /// The block's arrays, as locals that no store can alias.
    struct Rows {
        const T* scores;
        const T* labels;
        const T* exposure;
        T* out;
        int count;

        /// The exponentials hide the wait for the next block's input and this block's output.
        template <bool Exposed>
        PARTIALMIN_INLINE void prefetch_at(int row) const {
            const Index next = (Index{count} + row) * Index{sizeof(T)};
            prefetch(scores, next);
            prefetch(labels, next);
            if constexpr (Exposed) prefetch(exposure, next);
            prefetch(out + row);
        }

        template <bool Exposed>
        [[nodiscard]] PARTIALMIN_INLINE V term_at(int row, V gap) const {
            const V term = exp<ExpDomain::not_positive>(gap);
            if constexpr (Exposed) return term * load(exposure + row);
            return term;
        }
    };

    [[nodiscard]] Rows rows() const {
        return {scores_, labels_ != nullptr ? labels_ : scores_, exposure_, out_, rows_};
    }

    static V lane_numbers() {
        V numbers{};
        for (int lane = 0; lane < width; ++lane) numbers[lane] = static_cast<T>(lane);
        return numbers;
    }

    /// `Several` says whether some list has more than one positive.
    template <bool Several>
    bool evaluate() {
        const V lead =
            exposure_ != nullptr ? add_terms<Several, true>() : add_terms<Several, false>();
        if (lanes_below(splat(T{widest_lead}), lead) != 0 || !finish_lists(Several)) return false;
        is_short() ? emit_short<Several>() : emit_long<Several>();
        for (int list = 0; list < lists_; list += width)
            total_ += widen_and_fold(load(losses_ + list));
        if (problem_.per_list != nullptr) {
            copy(static_cast<T*>(problem_.per_list) + first_, losses_, lists_);
        }
        return true;
    }

    [[nodiscard]] bool pivots_bear_all_labels() const {
        V highest{};
        for (int row = 0; row < rows_; row += width) highest = max(highest, load(labels_ + row));
        const V least = splat(reduce(highest, larger) / widest_label_ratio);
        std::uint64_t dwarfed = 0;
        for (int list = 0; list < lists_; list += width) {
            const V own = load(pivot_labels_ + list);
            dwarfed |= lanes_below(V{}, own) & lanes_below(own, least);
        }
        return dwarfed == 0;
    }

    /// Fills the terms and the lists' sums. Returns the most by which a score leads its pivot, in
    /// some lane. A NaN shows in the sums instead.
    template <bool Several, bool Exposed>
    V add_terms() {
        return is_short() ? add_short_terms<Several, Exposed>()
                          : add_long_terms<Several, Exposed>();
    }

    template <bool Several, bool Exposed>
    V add_short_terms() {
        const Rows block = rows();
        V lead{};
        const auto gap_at = [&](int row) {
            return load(block.scores + row) - look_up_nearby(pivot_scores_, list_of_ + row);
        };
        const auto visit = [&](int row, V gap) __attribute__((always_inline)) {
            lead = max(lead, gap);
            store(terms_ + row, block.template term_at<Exposed>(row, gap));
            if constexpr (Several)
                store(rewards_ + row, unless_zero(load(block.labels + row), gap));
        };
        constexpr int line = cache_line / sizeof(T);
        int row = 0;
        for (; row <= block.count - line; row += line) {
            block.template prefetch_at<Exposed>(row);
#pragma GCC unroll 4
            for (int at = row; at < row + line; at += width) visit(at, gap_at(at));
        }
        for (; row < block.count; row += width)
            visit(row, keep_first(gap_at(row), block.count - row));

        const int lists = lists_;
        volatile T* terms = terms_;  // Or else GCC uses a scatter, which is slower than stores.
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) terms[pivots_[list]] = 0;
        clear_slack(terms_ + block.count);
        add_up(terms_, rests_);
        if constexpr (Several) {
            clear_slack(rewards_ + block.count);
            add_up(rewards_, list_rewards_);
            add_up(block.labels, totals_);
        }
        return lead;
    }

    /// Each short list's sum of the values, with no branch on its length.
    template <int Vectors = 1>
    [[gnu::noinline]] void add_up(const T* values, T* sums) const {
        if constexpr (Vectors < most_short_vectors) {
            if (longest_ > Vectors * width) return add_up<Vectors + 1>(values, sums);
        }
        const V lane = lane_numbers();
        for (int first = 0; first < lists_; first += width) {
            V parts[width];
#pragma GCC unroll 16
            for (int at = 0; at < width; ++at) {
                const T* own = values + starts_[first + at];
                const V size = splat(sizes_[first + at]);
                V sum = lane < size ? load(own) : V{};
                for (int row = width; row < Vectors * width; row += width) {
                    const V more = load(own + row);
                    sum += lane + static_cast<T>(row) < size ? more : V{};
                }
                parts[at] = sum;
            }
            store(sums + first, reduce_each(parts, plus));
        }
    }

    /// A list at a time. Each list's terms start a new vector.
    template <bool Several, bool Exposed>
    V add_long_terms() {
        const Rows block = rows();
        T* terms = terms_;
        V lead{};
        for (int first = 0; first < lists_; first += width) {
            V parts[3][width];
            for (int at = 0; at < width; ++at) {
                const int list = first + at;
                const int end = starts_[list + 1];
                const V pivot = splat(pivot_scores_[list]);
                V past_pivot = lane_numbers() - static_cast<T>(pivots_[list] - starts_[list]);
                V rest{};
                V total{};
                V reward{};
                const auto visit = [&](int row, auto keep) __attribute__((always_inline)) {
                    block.template prefetch_at<Exposed>(row);
                    const V gap = keep(load(block.scores + row) - pivot);
                    const V term = keep(block.template term_at<Exposed>(row, gap));
                    lead = max(lead, gap);
                    store(terms, term);
                    terms += width;
                    rest += past_pivot == 0 ? V{} : term;
                    past_pivot += static_cast<T>(width);
                    if constexpr (Several) {
                        const V label = keep(load(block.labels + row));
                        total += label;
                        reward += unless_zero(label, gap);
                    }
                };
                int row = starts_[list];
                for (; row + width < end; row += width) visit(row, [](V all) { return all; });
                if (row < end) visit(row, [&](V some) { return keep_first(some, end - row); });
                parts[0][at] = rest;
                if constexpr (Several) {
                    parts[1][at] = total;
                    parts[2][at] = reward;
                }
            }
            store(rests_ + first, reduce_each(parts[0], plus));
            if constexpr (Several) {
                store(totals_ + first, reduce_each(parts[1], plus));
                store(list_rewards_ + first, reduce_each(parts[2], plus));
            }
        }
        return lead;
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
            const V top = exposure_ != nullptr ? load(pivot_exposures_ + list) : splat(T{1});
            const V rest = load(rests_ + list);
            const V sum = top + rest;
            const V inverse = 1 / sum;
            const V scale = weight * total * inverse;
            good &= (load(pivot_scores_ + list) * 0 == 0) &
                    (scale <= largest<T>)&((scale >= smallest_normal<T>) | (weight * total == 0));

            // As log_of_sum, with the division that is at hand.
            V loss = total * (log(sum) + ((top - sum) + rest) * inverse);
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
    void emit_short() {
        const Rows block = rows();
        const auto slope_at = [&](int row) {
            const V share = load(terms_ + row) * look_up_nearby(scales_, list_of_ + row);
            if constexpr (!Several) return share;
            return share - load(block.labels + row) * look_up_nearby(weights_, list_of_ + row);
        };
        int row = 0;
#pragma GCC unroll 2
        for (; row <= block.count - width; row += width) store(block.out + row, slope_at(row));
        if (row < block.count) store_first(block.out + row, slope_at(row), block.count - row);
        const int lists = lists_;
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) block.out[pivots_[list]] = pivot_slopes_[list];
    }

    /// What spills past a list is overwritten by the next.
    template <bool Several>
    void emit_long() {
        const Rows block = rows();
        const T* terms = terms_;
        const int lists = lists_;
        for (int list = 0; list < lists; ++list) {
            const int end = starts_[list + 1];
            int row = starts_[list];
            if (row == end) continue;
            const V scale = splat(scales_[list]);
            const V weight = splat(weights_[list]);
            const auto slope = [&] {
                const V share = load(terms) * scale;
                if constexpr (!Several) return share;
                return share - load(block.labels + row) * weight;
            };
            for (const int safe = min(end, block.count - width + 1); row < safe; row += width) {
                store(block.out + row, slope());
                terms += width;
            }
            if (row < end) {
                store_first(block.out + row, slope(), end - row);
                terms += width;
            }
            block.out[pivots_[list]] = pivot_slopes_[list];
        }
    }

    Doubles total_{};
    T* out_ = nullptr;
    alignas(cache_line) PerList rests_, totals_, list_rewards_, weights_, losses_, scales_,
        pivot_slopes_;
    alignas(cache_line) T terms_[capacity + block_lists * width];
    alignas(cache_line) T rewards_[capacity + slack];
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
