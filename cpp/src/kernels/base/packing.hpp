// Copying between tiles and matrices of any layout and float type.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

/// These may zero the padding, and leave it alone otherwise. `b` is one more column.
void pack(Matrix a, Tile tile);
void pack(Matrix a, Matrix b, Tile tile);

void unpack(Tile tile, MutableMatrix out);

}  // namespace PARTIALMIN_ISA

using PARTIALMIN_ISA::pack;
using PARTIALMIN_ISA::unpack;

namespace {

/// How many bytes ahead to prefetch each of several columns that are read side by side.
constexpr Index column_lead = 2048;

/// The even (Parity 0) or odd runs of Run lanes of a and of b, in alternation.
template <int Parity, int Run, int N>
PARTIALMIN_INLINE Vec<double, N> trade_runs(Vec<double, N> a, Vec<double, N> b) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
#ifdef __clang__
        return __builtin_shufflevector(a, b,
                                       (Lane & Run ? N : 0) + (Lane & ~Run) + Parity * Run...);
#else
        return __builtin_shuffle(
            a, b, Bits<Vec<double, N> >{(Lane & Run ? N : 0) + (Lane & ~Run) + Parity * Run...});
#endif
    }(std::make_integer_sequence<int, N>{});
}

/// Transposes a square of one vector per row.
template <int N, int Run = 1>
PARTIALMIN_INLINE void transpose(Array<Vec<double, N>, N>& square) {
    if constexpr (Run < N) {
#pragma GCC unroll 8
        for (int at = 0; at < N; ++at) {
            if ((at & Run) != 0) continue;
            const Vec<double, N> upper = square[at];
            square[at] = trade_runs<0, Run, N>(upper, square[at + Run]);
            square[at + Run] = trade_runs<1, Run, N>(upper, square[at + Run]);
        }
        transpose<N, 2 * Run>(square);
    }
}

inline void clear_padding(Tile tile) {
    constexpr Index last = padded(1);
    for (Index row = 0; row < tile.rows; ++row) {
        for (Index at = tile.stride - last; at < tile.stride; at += step) {
            store(tile[row] + at, Doubles{});
        }
    }
}

}  // namespace
}  // namespace partialmin::kernels
