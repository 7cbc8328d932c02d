// The listwise loss of rows in list order, by an optimistic method.
//
// A list is shifted by the score of its pivot, which is its first positive, and not by its peak, so
// no maximum is taken: t = e exp(s - pivot). The pivot's term, `top`, stays apart from the sum of
// the `rest`, so a clear winner keeps its digits. With one positive per list, that is the only sum
// across lanes. The terms fill whole vectors, across the ends of lists.
//
// Each block is checked before anything is written. One that fails goes to OrderedLists.
#include "kernels/lists/pivots.hpp"
#include "kernels/lists/segment_ops.hpp"
#include "kernels/lists/spreader.hpp"
#include "kernels/lists/strides.hpp"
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
    using PivotBlock<T>::PivotBlock, PivotBlock<T>::capacity;

    /// Writes the open block's results, unless it fails a check.
    bool evaluate() {
        out_ = static_cast<T*>(problem_.per_item) + offsets_[first_];
        const bool several = this->find_pivots();
        if (several && !pivots_bear_all_labels()) return false;
        if (!take_pivot_scores()) return false;
        if (several) add_up_labels();
        spreader_.open(starts_, lists_);
        if (!find_terms()) return false;
        add_up_rests();
        if (!find_slopes(several)) return false;
        add_losses(several);
        several ? emit<true>() : emit<false>();
        return true;
    }

    [[nodiscard]] double total() const { return reduce(total_, plus); }

private:
    using Base = PivotBlock<T>;
    using V = Vec<T>;
    using Base::clear_slack, Base::sizes_, Base::slack, Base::starts_, Base::width;
    using Base::exposure_, Base::labels_, Base::problem_, Base::scores_;
    using Base::first_, Base::lists_, Base::longest_, Base::offsets_, Base::rows_;
    using Base::pivot_labels_, Base::pivots_, Base::drop_empty_lists, Base::take_at_pivots;
    using typename Base::PerList;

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

    /// A list that is masked throughout is to have gaps of -inf, and not of NaN. False if any other
    /// pivot's score is not finite.
    bool take_pivot_scores() {
        Bits<V> finite = V{} == V{};
        take_at_pivots(scores_, pivot_scores_);
        for (int list = 0; list < lists_; list += width) {
            const V score = load(pivot_scores_ + list);
            const auto is_idle = (load(pivot_labels_ + list) == 0) & (score == -infinity<T>);
            const V shift = is_idle ? splat(largest<T>) : score;
            store(pivot_scores_ + list, shift);
            finite &= shift * 0 == 0;
        }
        return all_true(finite);
    }

    /// Each list's Y, and its reward: the sum of y gap, where a gap is a score less the pivot's.
    void add_up_labels() {
        const T* scores = scores_;
        const T* labels = labels_;
        with_stride<T>(longest_, [&](auto stride) {
            for (int first = 0; first < lists_; first += width) {
                V totals[lanes<T>];
                V rewards[lanes<T>];
#pragma GCC unroll 1
                for (int list = first; list < first + width; ++list) {
                    const V pivot = splat(pivot_scores_[list]);
                    const auto sums =
                        stride.add_up(starts_[list], sizes_[list], [&](Index row, auto keep) {
                            const V label = keep(load(labels + row));
                            return Array<V, 2>{label,
                                               unless_zero(label, load(scores + row) - pivot)};
                        });
                    totals[list - first] = sums[0];
                    rewards[list - first] = sums[1];
                }
                store(totals_ + first, reduce_each(totals, plus));
                store(rewards_ + first, reduce_each(rewards, plus));
            }
        });
    }

    /// Fills the terms, with 0 at the pivots. False if a score leads its pivot by too much; a NaN
    /// shows in the sums instead.
    bool find_terms() {
        if (find_gaps()) {
            exponentiate<ExpDomain::moderate>();
        } else if (exponentiate<ExpDomain::not_positive>() > widest_lead) {
            return false;
        }
        if (const T* exposure = exposure_) {
            const Index rows = rows_;
#pragma GCC unroll 4
            for (Index row = 0; row < rows; row += width) {
                store(terms_ + row, load(terms_ + row) * load(exposure + row));
            }
        }
        const int lists = lists_;
        volatile T* terms = terms_;  // Or else GCC uses a scatter, which is slower than stores.
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) terms[pivots_[list]] = 0;
        clear_slack(terms_ + rows_);
        return true;
    }

    /// Puts them in place of the terms. Returns whether all are small, in either direction.
    bool find_gaps() {
        drop_empty_lists(pivot_scores_);
        auto pivots = spreader_.spread(pivot_scores_);
        const T* scores = scores_;
        const Index rows = rows_;
        // Sizes are compared by their leading bits, in which a NaN is the largest.
        using Words = Vec<std::int32_t>;
        Words widest{};
        const auto keep = [&](Index row, V gap) {
            widest = max(widest, __builtin_bit_cast(Words, bits_of(gap) & ~bits_of(-V{})));
            store(terms_ + row, gap);
        };
        Index row = 0;
#pragma GCC unroll 4
        for (; row + width <= rows; row += width) keep(row, load(scores + row) - pivots.at(row));
        if (row < rows) {
            keep(row,
                 keep_first(load(scores + row) - pivots.at(row), static_cast<int>(rows - row)));
        }
        clear_slack(terms_ + rows);
        return all_true(__builtin_bit_cast(V, widest) < T{widest_lead});
    }

    /// Returns the highest gap, unless the domain is one that needs no such check.
    template <ExpDomain Domain>
    T exponentiate() {
        constexpr int line = cache_line / sizeof(T);
        const T* scores = scores_;
        const T* labels = labels_ != nullptr ? labels_ : scores_;
        const T* exposure = exposure_ != nullptr ? exposure_ : scores_;
        const T* out = out_;
        const Index rows = rows_;
        const Index next = rows * Index{sizeof(T)};
        V lead{};
        for (Index row = 0; row < rows; row += line) {
            // The arithmetic hides the wait for the next block's input and this block's output.
            prefetch(scores + row, next);
            prefetch(labels + row, next);
            prefetch(exposure + row, next);
            prefetch(out + row);
#pragma GCC unroll 4
            for (int at = 0; at < line; at += width) {
                const V gap = load(terms_ + row + at);
                if constexpr (Domain != ExpDomain::moderate) lead = max(lead, gap);
                store(terms_ + row + at, exp<Domain>(gap));
            }
        }
        return reduce(lead, larger);
    }

    void add_up_rests() {
        const auto term_at = [&](Index row, auto keep) {
            return Array<V, 1>{keep(load(terms_ + row))};
        };
        with_stride<T>(longest_, [&](auto stride) {
            for (int first = 0; first < lists_; first += width) {
                V rests[lanes<T>];
#pragma GCC unroll 16
                for (int at = 0; at < width; ++at) {
                    rests[at] = stride.add_up(starts_[first + at], sizes_[first + at], term_at)[0];
                }
                store(rests_ + first, reduce_each(rests, plus));
            }
        });
    }

    /// With S = top + rest, the gradient is v Y t / S - v y. False if a score is not finite where
    /// that matters, or if v Y / S leaves the normal range.
    bool find_slopes(bool several) {
        const T* weights = nullptr;
        if (problem_.list_weights) {
            weights = fetch_padded(problem_.list_weights.skip(first_), lists_, false, weights_);
        }
        const bool is_exposed = exposure_ != nullptr;
        if (is_exposed) take_at_pivots(exposure_, tops_);
        const V common = splat(static_cast<T>(problem_.scale));
        const int lists = lists_;
        Bits<V> good = V{} == V{};
        for (int list = 0; list < lists; list += width) {
            const V weight = weights != nullptr ? common * load(weights + list) : common;
            const V label = load(pivot_labels_ + list);
            const V total = several ? load(totals_ + list) : label;
            V top = splat(T{1});
            if (is_exposed) top = label == 0 ? top : load(tops_ + list);
            const V rest = load(rests_ + list);
            const V inverse = 1 / (top + rest);
            const V scale = weight * total * inverse;
            good &= (scale <= largest<T>)&((scale >= smallest_normal<T>) | (weight * total == 0));
            store(tops_ + list, top);
            store(totals_ + list, total);
            store(scales_ + list, scale);
            store(weights_ + list, weight);
            store(pivot_slopes_ + list,
                  weight * ((total - label) * (top * inverse) - label * (rest * inverse)));
        }
        return all_true(good);
    }

    template <bool Several>
    void emit() {
        drop_empty_lists(scales_);
        if constexpr (Several) drop_empty_lists(weights_);
        auto scales = spreader_.spread(scales_);
        auto weights = spreader_.spread(weights_);
        const T* labels = labels_;
        T* out = out_;
        const Index rows = rows_;
        const auto slope_at = [&](Index row) __attribute__((always_inline)) {
            const V share = load(terms_ + row) * scales.at(row);
            return Several ? share - load(labels + row) * weights.at(row) : share;
        };
        Index row = 0;
#pragma GCC unroll 4
        for (; row + width <= rows; row += width) store(out + row, slope_at(row));
        if (row < rows) store_first(out + row, slope_at(row), static_cast<int>(rows - row));
        const int lists = lists_;
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) {
            if (pivots_[list] < rows) out[pivots_[list]] = pivot_slopes_[list];
        }
    }

    /// A list's loss is v (Y log S - reward).
    void add_losses(bool several) {
        const int lists = lists_;
        Doubles total = total_;
        for (int list = 0; list < lists; list += width) {
            const V top = load(tops_ + list);
            const V rest = load(rests_ + list);
            const V sum = top + rest;
            // As log_of_sum, for a sum that is known to be normal.
            V loss = load(totals_ + list) * (log_of_normal(sum) + ((top - sum) + rest) / sum);
            if (several) loss -= load(rewards_ + list);
            loss = unless_zero(load(weights_ + list), loss);
            store(losses_ + list, loss);
            total += widen_and_fold(loss);
        }
        total_ = total;
        if (problem_.per_list != nullptr) {
            copy(static_cast<T*>(problem_.per_list) + first_, losses_, lists);
        }
    }

    Doubles total_{};
    T* out_ = nullptr;
    Spreader<T, capacity> spreader_;
    alignas(cache_line) PerList pivot_scores_, pivot_slopes_, tops_, rests_, totals_;
    alignas(cache_line) PerList rewards_, weights_, scales_, losses_;
    alignas(cache_line) T terms_[capacity + slack];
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
        while (end < last && offsets[end + 1] - offsets[end] > block.capacity) ++end;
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
