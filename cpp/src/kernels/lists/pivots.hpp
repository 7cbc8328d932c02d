// A block of adjacent lists, and the pivot of each: its first positive.
#pragma once

#include "kernels/base/numbers.hpp"
#include "lists/problems.hpp"

namespace partialmin::kernels {
namespace {

template <class T>
class PivotBlock {
public:
    /// No lane adds more than 32 floats.
    static constexpr int longest_list = sizeof(T) == 4 ? 32 * lanes<T> : 1024;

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
        measure(lists);
        if (longest_ > longest_list) {
            for (lists = 0; sizes_[lists] <= longest_list;) ++lists;
            measure(lists);
        }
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
    static constexpr int capacity = 8192 / sizeof(T);
    static constexpr int block_lists = 128;

    /// How far past a block's rows the loops may read.
    static constexpr int slack = 64;

    /// A block is short if its lists have from one row up to so many vectors.
    static constexpr int most_short_vectors = width == 16 ? 3 : 5;
    static_assert(most_short_vectors * width <= slack);

    using PerList = T[block_lists + width];

    static void clear_slack(T* end) {
        for (int at = 0; at < slack; at += width) store(end + at, V{});
    }

    [[nodiscard]] bool is_short() const {
        return !has_empty_list_ && longest_ <= most_short_vectors * width;
    }

    /// Reads the block's rows and finds the pivots. Returns whether a list has several positives.
    ///
    /// A list without a positive has its first row as pivot, and is shifted by the largest finite
    /// number, so that its terms vanish.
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
        if (is_short()) number_rows();
        for (int list = 0; list < lists_; list += width) {
            store(pivots_ + list, load<int, width>(starts_ + list));
            store(pivot_labels_ + list, V{});
            store(pivot_scores_ + list, V{});
        }
        bool several = false;
        if (problem_.lone_positives != nullptr) {
            take_known_positives(row);
        } else {
            labels_ = read(problem_.labels, buffers_[2]);
            const int positives = mark_positives();
            if (!is_short() || positives > lists_ || !take_lone_positives(positives)) {
                several = take_first_positives() != positives;
            }
        }
        replace_unless_positive(pivot_scores_, largest<T>);
        if (exposure_ != nullptr) {
            for (int list = 0; list < lists_; ++list)
                pivot_exposures_[list] = exposure_[pivots_[list]];
            store(pivot_exposures_ + lists_, V{});
            replace_unless_positive(pivot_exposures_, 1);
        }
        return several;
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
    alignas(cache_line) int pivots_[block_lists];
    alignas(cache_line) PerList sizes_, pivot_scores_, pivot_labels_, pivot_exposures_;
    alignas(cache_line) std::uint8_t list_of_[capacity + slack];  ///< Only in a short block.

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

    /// Marks the first row of each later list, and counts the marks, eight rows to a product. A
    /// wide store for each list would straddle the cache's words, which costs twice as much.
    void number_rows() {
        constexpr Word each_byte = 0x0101010101010101;
        const int lists = lists_;
        const int end = rows_ + vector_bytes / 2;
        for (int row = 0; row < end; row += vector_bytes) {
            store(list_of_ + row, Vec<std::uint8_t, vector_bytes>{});
        }
#pragma GCC unroll 4
        for (int list = 1; list < lists; ++list) list_of_[starts_[list]] = 1;
        Word before = 0;
#pragma GCC unroll 4
        for (int row = 0; row < end; row += sizeof(Word)) {
            Word counts = 0;
            std::memcpy(&counts, list_of_ + row, sizeof counts);
            counts *= each_byte;
            const Word numbers = before + counts;
            std::memcpy(list_of_ + row, &numbers, sizeof numbers);
            before += (counts >> 56) * each_byte;
        }
    }

    void take_known_positives(Index first_row) {
        const Index* rows = problem_.lone_positives + first_;
        const int lists = lists_;
        const T* scores = scores_;
        for (int list = 0; list < lists; ++list) {
            pivots_[list] = static_cast<int>(rows[list] - first_row);
        }
#pragma GCC unroll 4
        for (int list = 0; list < lists; ++list) pivot_scores_[list] = scores[pivots_[list]];
        convert(problem_.lone_labels.skip(first_), lists, pivot_labels_);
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

    /// Makes each positive the pivot of its list. False if two of them share one.
    bool take_lone_positives(int positives) {
        const T* scores = scores_;
        const T* labels = labels_;
        const Index rows = rows_;
        for (Index first = 0; first < rows; first += 64) {
            for (Word bits = positives_[first / 64]; bits != 0; bits &= bits - 1) {
                const Index row = first + static_cast<unsigned>(__builtin_ctzll(bits));
                const Index list = list_of_[row];
                pivots_[list] = static_cast<int>(row);
                pivot_scores_[list] = scores[row];
                pivot_labels_[list] = labels[row];
            }
        }
        return count_pivots() == positives;
    }

    /// Returns their number.
    int take_first_positives() {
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
        for (int list = 0; list < lists; ++list) {
            const int start = starts_[list];
            const int end = starts_[list + 1];
            int row = start;
            int distance = distance_from(row);
            while (row + reach < end && distance == reach) distance = distance_from(row += reach);
            // Arithmetic, since a branch would be random.
            const int pivot = start + (-int{row + distance < end} & (row + distance - start));
            pivots_[list] = pivot;
            pivot_scores_[list] = scores[pivot];
            pivot_labels_[list] = start < end ? labels[pivot] : 0;
        }
        return count_pivots();
    }

    [[nodiscard]] int count_pivots() const {
        int count = 0;
        for (int list = 0; list < lists_; list += width) {
            count += __builtin_popcountll(lanes_below(V{}, load(pivot_labels_ + list)));
        }
        return count;
    }

    void replace_unless_positive(T* at_pivots, T otherwise) const {
        for (int list = 0; list < lists_; list += width) {
            const V found = load(at_pivots + list);
            store(at_pivots + list, load(pivot_labels_ + list) == 0 ? splat(otherwise) : found);
        }
    }

    Index last_;
    bool has_empty_list_ = false;
    Word positives_[capacity / 64 + 1];
    alignas(cache_line) T buffers_[3][capacity + slack];
};

}  // namespace
}  // namespace partialmin::kernels
