// A block of adjacent lists, and the pivot of each: its first positive.
#pragma once

#include "kernels/base/numbers.hpp"
#include "kernels/lists/strides.hpp"
#include "lists/problems.hpp"

namespace partialmin::kernels {
namespace {

template <class T>
class PivotBlock {
public:
    /// The most rows in a block.
    static constexpr int capacity = 8192 / sizeof(T);

    /// Rows from offsets[last] on are never touched, since another thread may be writing them.
    PivotBlock(const SegmentProblem& problem, const Index* offsets, Index last)
        : problem_(problem), offsets_(offsets), last_(last) {}

    /// Takes as many lists as fit, and returns their number.
    int open(Index first) {
        const Index* offsets = offsets_ + first;
        const Index first_row = offsets[0];
        int lists = static_cast<int>(min<Index>(block_lists, last_ - first));
        if (offsets[lists] - first_row > capacity) {
            int fitting = 0;
            for (int stride = block_lists / 2; stride > 0; stride /= 2) {
                const bool fits = offsets[min(fitting + stride, lists)] - first_row <= capacity;
                fitting += fits ? stride : 0;
            }
            lists = fitting;
        }
        for (int list = 0; list < lists; ++list) {
            starts_[list] = static_cast<int>(offsets[list] - first_row);
        }
        starts_[lists] = static_cast<int>(offsets[lists] - first_row);
        prefetch_values(offsets, lists, lists);
        measure(lists);
        first_ = first;
        rows_ = starts_[lists];
        // Empty lists fill the last vector.
        store(sizes_ + lists, V{});
        store(starts_ + lists + 1, Vec<int, width>{} + rows_);
        return lists_ = lists;
    }

protected:
    using V = Vec<T>;
    using Word = std::uint64_t;
    static constexpr int width = lanes<T>;
    static constexpr int block_lists = 128;

    /// How far past a block's rows the loops may read.
    static constexpr int slack = 64;

    using PerList = T[block_lists + width];

    static void clear_slack(T* end) {
#pragma GCC unroll 32
        for (int at = 0; at < slack; at += width) store(end + at, V{});
    }

    /// Reads the block's rows and finds the pivots. Returns whether a list has several positives.
    ///
    /// A list without a positive has its first row as pivot, or if it is empty, a row of the slack.
    bool find_pivots() {
        const Index row = offsets_[first_];
        const auto read = [&](Numbers numbers, T* buffer) {
            const bool inside = row + rows_ + slack <= offsets_[last_];
            const T* values = fetch_padded(numbers.skip(row), rows_, inside, buffer);
            if (values == buffer) clear_slack(buffer + rows_);
            return values;
        };
        scores_ = read(problem_.scores, buffers_[0]);
        if (problem_.exposure) exposure_ = read(problem_.exposure, buffers_[1]);
        if (problem_.lone_positives != nullptr) {
            take_known_positives(row);
            park_empty_lists();
            return false;
        }
        labels_ = read(problem_.labels, buffers_[2]);
        const int positives = mark_positives();
        take_first_positives();
        take_at_pivots(labels_, pivot_labels_);
        park_empty_lists();
        return count_pivots() != positives;
    }

    /// Each list's value at its pivot.
    void take_at_pivots(const T* values, T* taken) const {
        const int lists = lists_;
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) taken[list] = values[pivots_[list]];
        store(taken + lists, V{});
    }

    /// Closes the gaps that empty lists leave in a table.
    void drop_empty_lists(T* table) const {
        for (int list = 0, kept = 0; has_empty_list_ && list < lists_; ++list) {
            table[kept] = table[list];
            kept += int{sizes_[list] != 0};
        }
    }

    const SegmentProblem& problem_;
    const Index* offsets_;
    Index first_ = 0;
    int lists_ = 0;
    int rows_ = 0;
    int longest_ = 0;
    const T* scores_ = nullptr;
    const T* labels_ = nullptr;  ///< Null if the problem has `lone_positives`.
    const T* exposure_ = nullptr;

    // Rows are counted from the block's first.
    alignas(cache_line) int starts_[block_lists + 1 + width];
    alignas(cache_line) int pivots_[block_lists + width];
    alignas(cache_line) PerList sizes_, pivot_labels_;

private:
    void measure(int lists) {
        int longest = 0;
        int shortest = 1;
        for (int list = 0; list < lists; ++list) {
            const int size = starts_[list + 1] - starts_[list];
            longest = max(longest, size);
            shortest = min(shortest, size);
            sizes_[list] = static_cast<T>(size);
        }
        longest_ = longest;
        has_empty_list_ = shortest == 0;
    }

    void take_known_positives(Index first_row) {
        const Index* rows = problem_.lone_positives + first_;
        const int lists = lists_;
        for (int list = 0; list < lists; ++list) {
            pivots_[list] = static_cast<int>(rows[list] - first_row);
        }
        prefetch_values(rows, lists, lists);
        convert(problem_.lone_labels.skip(first_), lists, pivot_labels_);
        store(pivot_labels_ + lists, V{});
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

    void take_first_positives() {
        longest_ <= longest_short<T> ? find_near_positives() : find_far_positives();
        store(pivots_ + lists_, Vec<int, width>{});
        for (int list = 0; list < lists_; list += width) {
            const auto found = load<int, width>(pivots_ + list);
            const auto start = load<int, width>(starts_ + list);
            store(pivots_ + list, found < load<int, width>(starts_ + list + 1) ? found : start);
        }
    }

    /// 63 if there is none.
    static int lowest_bit(Word bits) { return __builtin_ctzll(bits | Word{1} << 63); }

    /// Sets each pivot to the first positive of its short list, or else to a row beyond the list.
    void find_near_positives() {
        // Eight bytes hold at least so many bits from any bit of the first on.
        static_assert(longest_short<T> <= 56);
        const auto* bytes = reinterpret_cast<const unsigned char*>(positives_);
        const int lists = lists_;
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) {
            const unsigned start = starts_[list];
            Word bits = 0;
            std::memcpy(&bits, bytes + start / 8, sizeof bits);
            pivots_[list] = static_cast<int>(start) + lowest_bit(bits >> start % 8);
        }
    }

    /// The same for lists of any length, still with no branch that would be random.
    void find_far_positives() {
        int first_after[capacity / 64 + 1];
        const auto first_from = [&](int word, Word bits) {
            const int beyond_if_none = int{bits == 0} * capacity;
            return min(first_after[word], 64 * word + lowest_bit(bits) + beyond_if_none);
        };
        first_after[rows_ / 64] = rows_;
        for (int word = rows_ / 64; word > 0; --word) {
            first_after[word - 1] = first_from(word, positives_[word]);
        }
        const int lists = lists_;
        for (int list = 0; list < lists; ++list) {
            const int start = starts_[list];
            pivots_[list] = first_from(start / 64, positives_[start / 64] & ~Word{0} << start % 64);
        }
    }

    /// An empty list starts at a row of another, which it must leave alone.
    void park_empty_lists() {
        for (int list = 0; has_empty_list_ && list < lists_; ++list) {
            if (sizes_[list] != 0) continue;
            pivots_[list] = rows_;
            pivot_labels_[list] = 0;
        }
    }

    [[nodiscard]] int count_pivots() const {
        int count = 0;
        for (int list = 0; list < lists_; list += width) {
            count += __builtin_popcountll(lanes_below(V{}, load(pivot_labels_ + list)));
        }
        return count;
    }

    Index last_;
    bool has_empty_list_ = false;
    Word positives_[capacity / 64 + 1];
    alignas(cache_line) T buffers_[3][capacity + slack];
};

}  // namespace
}  // namespace partialmin::kernels
