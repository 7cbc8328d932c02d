// Lists whose rows are adjacent.
//
// Short lists go a block at a time. Each has a head, its first vector, and some have a tail. The
// loops over heads have no branch that depends on a length, and the sums across lanes are taken
// for a whole vector of lists at once. A long list goes on its own, a window at a time.
#pragma once

#include "kernels/lists/segment_window.hpp"

namespace partialmin::kernels {
namespace {

/// The part of the work that is the same for every op, and so is compiled once.
template <class T>
class ListBlocks {
protected:
    using V = Vec<T>;
    static constexpr int width = lanes<T>;
    static constexpr int capacity = Window<T>::capacity;
    static constexpr int block_lists = 48;
    using Word = std::uint64_t;

    /// No lane adds more floats than this before they move into a double.
    static constexpr int longest_short_list = 32 * width;

    template <class Op>
    ListBlocks(const SegmentProblem& problem, const Index* offsets, Index last, Op op)
        : window_(problem, offsets[last], op), offsets_(offsets) {}

    /// Takes as many short lists as fit, finds their peaks, and returns their number.
    [[gnu::noinline]] int open_block(Index first, Index last) {
        const Index* offsets = offsets_ + first;
        const Index first_row = offsets[0];
        int lists = static_cast<int>(min<Index>(block_lists, last - first));
        if (offsets[lists] - first_row > capacity) {
            for (lists = 0; offsets[lists + 1] - first_row <= capacity;) ++lists;
        }
        for (int list = 1; list <= lists; ++list) {
            starts_[list] = static_cast<int>(offsets[list] - first_row);
        }
        for (int list = 0; list < block_lists; ++list)
            sizes_[list] = starts_[list + 1] - starts_[list];
        lists =
            min(lists, __builtin_ctzll(longer_than(longest_short_list) | Word{1} << block_lists));
        int tails = 0;
        for (Word left = longer_than(width) & ((Word{1} << lists) - 1); left != 0;
             left &= left - 1) {
            tailed_[tails++] = __builtin_ctzll(left);
        }
        tails_ = tails;
        window_.move_to(offsets[0], starts_[lists]);
        window_.is_exposed() ? find_peaks(lists, true) : find_peaks(lists, false);
        return lists;
    }

    [[nodiscard]] PARTIALMIN_INLINE int size(int list) const { return sizes_[list]; }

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

    [[gnu::noinline]] T peak_of_long_list(Index list) {
        V peak = splat(-largest<T>);
        for_each_stretch(list, [&](Index, int count) {
            for (int at = 0; at < count; at += width) {
                peak = max(peak, window_.scores(at, count - at, window_.is_exposed()));
            }
        });
        return reduce(peak, larger);
    }

    Window<T> window_;
    const Index* offsets_;
    int starts_[block_lists + 1] = {0};
    alignas(cache_line) int sizes_[block_lists];
    int tailed_[block_lists];
    int tails_ = 0;
    alignas(cache_line) T peaks_[block_lists];

private:
    /// A bit for each list. Those beyond the block's last mean nothing.
    [[nodiscard]] PARTIALMIN_INLINE Word longer_than(int size) const {
        Word bits = 0;
        for (int list = 0; list < block_lists; list += lanes<int>) {
            bits |= lanes_below(splat(size), load(sizes_ + list)) << list;
        }
        return bits;
    }

    PARTIALMIN_INLINE void find_peaks(int lists, bool is_exposed) {
        V peaks[block_lists];
        for (int list = 0; list < lists; ++list) {
            peaks[list] = window_.scores(starts_[list], size(list), is_exposed);
        }
        for (int list = lists; list % width != 0; ++list) peaks[list] = V{};
        for (int tail = 0; tail < tails_; ++tail) {
            const int list = tailed_[tail];
            // The last vector overlaps the one before, which a maximum does not mind.
            const int last = starts_[list + 1] - width;
            V peak = max(peaks[list], window_.scores(last, is_exposed));
            for (int at = starts_[list] + width; at < last; at += width) {
                peak = max(peak, window_.scores(at, is_exposed));
            }
            peaks[list] = peak;
        }
        for (int list = 0; list < lists; list += width) {
            store(peaks_ + list, max(splat(-largest<T>), reduce_each(peaks + list, larger)));
        }
    }
};

template <class T, class Op>
class OrderedLists : ListBlocks<T> {
public:
    OrderedLists(const SegmentProblem& problem, const Index* offsets, Index last)
        : Base(problem, offsets, last, Op{}),
          finisher_(problem),
          out_(static_cast<T*>(problem.per_item)) {}

    double run(Index first, Index last) {
        while (first < last) {
            const int lists = open_block(first, min<Index>(last, first + block_lists));
            if (lists == 0) {
                run_long_list(first++);
                continue;
            }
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
    using Base = ListBlocks<T>;
    using Base::capacity, Base::width;
    using Base::for_each_stretch, Base::open_block, Base::peak_of_long_list, Base::size;
    using Base::offsets_, Base::peaks_, Base::starts_, Base::tailed_, Base::tails_, Base::window_;

    /// Fewer lists where each has many sums, so that those stay in the L1 cache.
    static constexpr int block_lists = Op::sums <= 2 ? Base::block_lists : 32;

    void add_terms(Index first, int lists) {
        if constexpr (Op::reads_exposure) {
            if (window_.is_exposed()) return add_terms<true>(first, lists);
        }
        add_terms<false>(first, lists);
    }

    template <bool Exposed>
    void add_terms(Index first, int lists) {
        const int span = starts_[lists];
        const T* out = Op::emits ? out_ + offsets_[first] : nullptr;
        // The exponentials hide the wait for the next block's input and this block's output.
        const auto visit = [&](int at, int count, V peak, V& kept) __attribute__((always_inline)) {
            const Item<V> item = window_.template read<Op>(at, count, Exposed);
            window_.template prefetch_at<Op>(span + at, Exposed);
            if constexpr (Op::emits) prefetch(out + at);
            const Term<V> term = term_of(item, peak, Exposed);
            if constexpr (Op::emits) kept = Op::keep(term);
            return Op::contribute(item, term);
        };
        for (int list = 0; list < lists; ++list) {
            const Sums sums = visit(starts_[list], size(list), splat(peaks_[list]), kept_[list]);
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
                sums += visit(at, end - at, peak, *kept++);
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
                store(results_ + at, Op::emit(*kept++, window_.template read<Op>(at), constants));
            }
        }
        for (int list = 0; list < lists; ++list) {
            const int at = starts_[list];
            store(results_ + at,
                  Op::emit(kept_[list], window_.template read<Op>(at), constants_of(list)));
        }
        copy(out_ + offsets_[first], results_, starts_[lists]);
    }

    void run_long_list(Index list) {
        const bool is_exposed = Op::reads_exposure && window_.is_exposed();
        const V peak = splat(peak_of_long_list(list));
        Array<Doubles, Op::sums> wide_sums{};
        for_each_stretch(list, [&](Index row, int count) {
            Sums sums{};
            for (int at = 0; at < count; at += width) {
                const Item<V> item = window_.template read<Op>(at, count - at, is_exposed);
                const Term<V> term = term_of(item, peak, is_exposed);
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
                    const V result = Op::emit(load_first(out, count - at),
                                              window_.template read<Op>(at), constants);
                    store_first(out, result, count - at);
                }
            });
        }
    }

    ListFinisher<T, Op> finisher_;
    T* out_;

    alignas(cache_line) T constants_[Op::constants][block_lists];
    V sums_[Op::sums][block_lists];
    V kept_[block_lists + capacity / width];  ///< The heads, then the tails.
    alignas(cache_line) T results_[capacity + width];
};

}  // namespace
}  // namespace partialmin::kernels
