// Lists whose rows are adjacent.
//
// Short lists go a block at a time. Each has a head, its first vector, and some have a tail. The
// loops over heads have no branch that depends on a length, and the sums across lanes are taken
// for a whole vector of lists at once. A long list goes on its own, a window at a time.
#pragma once

#include "kernels/lists/segment_window.hpp"

namespace partialmin::kernels {
namespace {

template <class T, class Op, bool Exposed>
class OrderedLists {
public:
    OrderedLists(const SegmentProblem& problem, const Index* offsets, Index last)
        : window_(problem, offsets[last]),
          finisher_(problem),
          offsets_(offsets),
          out_(static_cast<T*>(problem.per_item)) {}

    double run(Index first, Index last) {
        while (first < last) {
            const int lists = open_block(first, last);
            if (lists == 0) {
                run_long_list(first++);
                continue;
            }
            find_peaks(lists);
            add_terms(first, lists);
            finish_lists(first, lists);
            if constexpr (Op::emits) emit(first, lists);
            first += lists;
        }
        return finisher_.total();
    }

private:
    using V = Vec<T>;
    using Sums = Array<V, Op::sums>;
    using Constants = Array<V, Op::constants>;
    static constexpr int width = lanes<T>;
    static constexpr int capacity = Window<T, Op, Exposed>::capacity;
    static constexpr int block_lists = 32;

    /// No lane adds more floats than this before they move into a double.
    static constexpr int longest_short_list = 32 * width;

    /// Takes as many short lists as fit, and returns their number.
    int open_block(Index first, Index last) {
        const Index* offsets = offsets_ + first;
        const int most = static_cast<int>(min<Index>(block_lists, last - first));
        int lists = 0;
        int tails = 0;
        for (; lists < most; ++lists) {
            const Index size = offsets[lists + 1] - offsets[lists];
            const Index end = offsets[lists + 1] - offsets[0];
            if (size > longest_short_list || end > capacity) break;
            starts_[lists + 1] = static_cast<int>(end);
            tailed_[tails] = lists;
            tails += size > width ? 1 : 0;
        }
        tails_ = tails;
        window_.move_to(offsets[0], starts_[lists]);
        return lists;
    }

    [[nodiscard]] PARTIALMIN_INLINE Item<V> head(int list) const {
        return window_.read(starts_[list], starts_[list + 1] - starts_[list]);
    }

    void find_peaks(int lists) {
        V peaks[block_lists];
        for (int list = 0; list < lists; ++list) peaks[list] = head(list).score;
        for (int list = lists; list % width != 0; ++list) peaks[list] = V{};
        for (int tail = 0; tail < tails_; ++tail) {
            const int list = tailed_[tail];
            // The last vector overlaps the one before, which a maximum does not mind.
            const int last = starts_[list + 1] - width;
            V peak = max(peaks[list], window_.read(last).score);
            for (int at = starts_[list] + width; at < last; at += width) {
                peak = max(peak, window_.read(at).score);
            }
            peaks[list] = peak;
        }
        for (int list = 0; list < lists; list += width) {
            store(peaks_ + list, max(splat(-largest<T>), reduce_each(peaks + list, larger)));
        }
    }

    void add_terms(Index first, int lists) {
        const int span = starts_[lists];
        const T* out = Op::emits ? out_ + offsets_[first] : nullptr;
        // The exponentials hide the wait for the next block's input and this block's output.
        const auto visit = [&](const Item<V>& item, int at, V peak, V& kept) {
            window_.prefetch_at(span + at);
            if constexpr (Op::emits) prefetch(out + at);
            const Term<V> term = term_of<Exposed>(item, peak);
            if constexpr (Op::emits) kept = Op::keep(term);
            return Op::contribute(item, term);
        };
        for (int list = 0; list < lists; ++list) {
            const Sums sums = visit(head(list), starts_[list], splat(peaks_[list]), kept_[list]);
            for (int k = 0; k < Op::sums; ++k) sums_[k][list] = sums[k];
        }
        V* kept = kept_ + lists;
        for (int tail = 0; tail < tails_; ++tail) {
            const int list = tailed_[tail];
            const int end = starts_[list + 1];
            const V peak = splat(peaks_[list]);
            Sums sums;
            for (int k = 0; k < Op::sums; ++k) sums[k] = sums_[k][list];
            for (int at = starts_[list] + width; at < end; at += width) {
                sums += visit(window_.read(at, end - at), at, peak, *kept++);
            }
            for (int k = 0; k < Op::sums; ++k) sums_[k][list] = sums[k];
        }
    }

    void finish_lists(Index first, int lists) {
        for (int list = lists; list % width != 0; ++list) {
            for (int k = 0; k < Op::sums; ++k) sums_[k][list] = V{};
        }
        for (int list = 0; list < lists; list += width) {
            Sums sums;
            for (int k = 0; k < Op::sums; ++k) sums[k] = reduce_each(sums_[k] + list, plus);
            const Constants constants =
                finisher_.finish(first + list, min(width, lists - list), load(peaks_ + list), sums);
            for (int k = 0; k < Op::constants; ++k) store(constants_[k] + list, constants[k]);
        }
    }

    [[nodiscard]] PARTIALMIN_INLINE Constants constants_of(int list) const {
        Constants constants;
        for (int k = 0; k < Op::constants; ++k) constants[k] = splat(constants_[k][list]);
        return constants;
    }

    /// Whole vectors are stored. What spills past a list lands on later heads, so those come last.
    void emit(Index first, int lists) {
        const V* kept = kept_ + lists;
        for (int tail = 0; tail < tails_; ++tail) {
            const int list = tailed_[tail];
            const Constants constants = constants_of(list);
            for (int at = starts_[list] + width; at < starts_[list + 1]; at += width) {
                store(results_ + at, Op::emit(*kept++, window_.read(at), constants));
            }
        }
        for (int list = 0; list < lists; ++list) {
            const int at = starts_[list];
            store(results_ + at, Op::emit(kept_[list], window_.read(at), constants_of(list)));
        }
        copy(out_ + offsets_[first], results_, starts_[lists]);
    }

    /// Calls visit(first row, count) with the window on each stretch of the list in turn.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_stretch(Index list, const Visitor& visit) {
        const Index end = offsets_[list + 1];
        for (Index row = offsets_[list]; row < end; row += longest_short_list) {
            const auto count = static_cast<int>(min<Index>(longest_short_list, end - row));
            window_.move_to(row, count);
            visit(row, count);
        }
    }

    void run_long_list(Index list) {
        V peak = splat(-largest<T>);
        for_each_stretch(list, [&](Index, int count) {
            for (int at = 0; at < count; at += width) {
                peak = max(peak, window_.read(at, count - at).score);
            }
        });
        peak = splat(reduce(peak, larger));

        Array<Doubles, Op::sums> wide_sums{};
        for_each_stretch(list, [&](Index row, int count) {
            Sums sums{};
            for (int at = 0; at < count; at += width) {
                const Item<V> item = window_.read(at, count - at);
                const Term<V> term = term_of<Exposed>(item, peak);
                sums += Op::contribute(item, term);
                if constexpr (Op::emits) store(results_ + at, Op::keep(term));
            }
            for (int k = 0; k < Op::sums; ++k) wide_sums[k] += widen_and_fold(sums[k]);
            if constexpr (Op::emits) copy(out_ + row, results_, count);
        });

        Sums sums;
        for (int k = 0; k < Op::sums; ++k) {
            sums[k] = splat(static_cast<T>(reduce(wide_sums[k], plus)));
        }
        Constants constants = finisher_.finish(list, 1, peak, sums);
        if constexpr (Op::emits) {
            for (int k = 0; k < Op::constants; ++k) constants[k] = splat<T>(constants[k][0]);
            for_each_stretch(list, [&](Index row, int count) {
                for (int at = 0; at < count; at += width) {
                    T* out = out_ + row + at;
                    const V result =
                        Op::emit(load_first(out, count - at), window_.read(at), constants);
                    store_first(out, result, count - at);
                }
            });
        }
    }

    Window<T, Op, Exposed> window_;
    ListFinisher<T, Op> finisher_;
    const Index* offsets_;
    T* out_;

    int starts_[block_lists + 1] = {0};
    int tailed_[block_lists];
    int tails_ = 0;
    alignas(cache_line) T peaks_[block_lists];
    alignas(cache_line) T constants_[Op::constants][block_lists];
    V sums_[Op::sums][block_lists];
    V kept_[block_lists + capacity / width];  ///< The heads, then the tails.
    alignas(cache_line) T results_[capacity + width];
};

}  // namespace
}  // namespace partialmin::kernels
