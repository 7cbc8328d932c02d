// Gives each row of a block its list's entry of a table, in vectors that cross the ends of lists.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace {

/// For up to Capacity rows.
template <class T, int Capacity>
class Spreader {
public:
    /// Walks over the rows from the first on. The table must go on for a vector more.
    class Cursor {
    public:
        PARTIALMIN_INLINE Cursor(const Spreader& spreader, const T* table)
            : spreader_(spreader), entries_(table) {}

        /// `row` must advance by a vector with each call.
        PARTIALMIN_INLINE Vec<T> at(Index row) {
            const Vec<T> values = pick(entries_, spreader_.steps_ + row);
            const Index last = row + lanes<T> - 1;
            entries_ += Index{spreader_.steps_[last]} + spreader_.ends_[last];
            return values;
        }

    private:
        const Spreader& spreader_;
        const T* entries_;
    };

    PARTIALMIN_INLINE Cursor spread(const T* table) const { return {*this, table}; }

    /// The tables will have no entries for empty lists.
    void open(const int* starts, int lists) {
        const int rows = starts[lists];
        std::memset(ends_, 0, (rows + 63) / 64 * 64);
        int list = 1;
        while (list < lists && starts[list] == 0) ++list;
#pragma GCC unroll 4
        for (; list < lists; ++list) ends_[starts[list] - 1] = 1;
        for (int row = 0; row < rows; row += vector_bytes) {
            store(steps_ + row, count_before(load(ends_ + row)));
        }
    }

private:
    /// The sum of the marks before each, in its group of a vector's length. Shifting an integer
    /// moves a whole group at once.
    static Vec<std::uint8_t> count_before(Vec<std::uint8_t> marks) {
        using Group =
            std::conditional_t<lanes<T> == 2, std::uint16_t,
                               std::conditional_t<lanes<T> == 4, std::uint32_t, std::uint64_t>>;
        auto counts = __builtin_bit_cast(Vec<Group>, marks);
#pragma GCC unroll 4
        for (unsigned bits = 8; bits < 8 * sizeof(Group); bits *= 2) counts += counts << bits;
        auto before = counts << 8;
        if constexpr (lanes<T> == 16) {
            // A group takes two integers, and the second carries on from the first.
            const auto totals = __builtin_bit_cast(Doubles, (counts >> 56) * 0x0101010101010101);
            before += __builtin_bit_cast(Vec<Group>, unzip_within_blocks<0>(Doubles{}, totals));
        }
        return __builtin_bit_cast(Vec<std::uint8_t>, before);
    }

    alignas(cache_line) std::uint8_t ends_[Capacity];   ///< 1 at the last row of a list.
    alignas(cache_line) std::uint8_t steps_[Capacity];  ///< The ends before a row, in its vector.
};

}  // namespace
}  // namespace partialmin::kernels
