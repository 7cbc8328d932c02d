// Sums over the rows of one list, with few branches on its length, since those would be random.
//
// They advance by a stride of whole vectors. If all the lists of a block are short, one stride
// covers each of them. So a sum may read up to a stride beyond its list.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace {

/// A list is short if it has at most so many rows.
template <class T>
constexpr int longest_short = (lanes<T> == 16 ? 3 : 5) * lanes<T>;

/// Unless it `Repeats`, it is as long as any list that it meets.
template <class T, int Vectors, bool Repeats>
struct Stride {
    using V = Vec<T>;
    static constexpr int rows = Vectors * lanes<T>;

    /// The sums in each lane of read(row, keep) over a list's vectors. `read` returns an Array of
    /// vectors, and `keep` clears the lanes of a vector that lie beyond the list.
    template <class Reader>
    PARTIALMIN_INLINE static auto add_up(Index row, T size, const Reader& read) {
        if constexpr (!Repeats) {
            return add_up_first(row, size, read);
        } else {
            const int whole = static_cast<int>(size) / rows * rows;
            const Index end = row + whole;
            auto sums = add_up_first(end, size - static_cast<T>(whole), read);
            // In tiers, so that no value goes through many more than 32 additions.
            while (row < end) {
                decltype(sums) tier{};
                for (const Index stop = min<Index>(row + 16 * rows, end); row < stop; row += rows) {
                    tier += add_up_all(row, read);
                }
                sums += tier;
            }
            return sums;
        }
    }

private:
    template <class Reader>
    PARTIALMIN_INLINE static auto add_up_first(Index row, T count, const Reader& read) {
        const auto read_at = [&](int at) __attribute__((always_inline)) {
            V positions{};
            for (int lane = 0; lane < lanes<T>; ++lane) positions[lane] = static_cast<T>(at + lane);
            return read(row + at, [&](V values) { return positions < count ? values : V{}; });
        };
        auto sums = read_at(0);
#pragma GCC unroll 8
        for (int at = lanes<T>; at < rows; at += lanes<T>) sums += read_at(at);
        return sums;
    }

    template <class Reader>
    PARTIALMIN_INLINE static auto add_up_all(Index row, const Reader& read) {
        constexpr auto keep = [](V values) { return values; };
        auto sums = read(row, keep);
#pragma GCC unroll 8
        for (int at = lanes<T>; at < rows; at += lanes<T>) sums += read(row + at, keep);
        return sums;
    }
};

/// Calls body(stride) with the one for lists of up to `longest` rows. None has more than 64.
template <class T, class Body>
PARTIALMIN_INLINE void with_stride(int longest, const Body& body) {
    const int vectors = (longest + lanes<T> - 1) / lanes<T>;
    with_constant<longest_short<T> / lanes<T>>(vectors, [&]<class Count>(Count) {
        if constexpr (std::is_integral_v<Count>) {
            body(Stride<T, 4, true>{});
        } else {
            body(Stride<T, Count::value, false>{});
        }
    });
}

}  // namespace
}  // namespace partialmin::kernels
