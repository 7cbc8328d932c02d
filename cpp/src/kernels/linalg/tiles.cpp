#include "kernels/linalg/tiles.hpp"

namespace partialmin::kernels {
namespace {

/// Memory of which a line is fetched for each row of a block, until its end.
struct Upcoming {
    const void* start;
    Index bytes;
    Index fetched = 0;
};

/// Adds a block of tile' tile to `gram`: Count rows from `first`, and Vectors from `column`.
template <int Count, int Vectors>
void add_products(Tile tile, Index first, Index column, Tile gram, Upcoming& upcoming) {
    Doubles sums[Count][Vectors] = {};
    const Upcoming next = upcoming;
    upcoming.fetched += tile.rows * cache_line;
    for (Index row = 0; row < tile.rows; ++row) {
        const Index ahead = next.fetched + row * cache_line;
        if (ahead < next.bytes) prefetch<2>(next.start, ahead);
        Doubles values[Vectors];
#pragma GCC unroll 3
        for (int v = 0; v < Vectors; ++v) values[v] = load(tile[row] + column + v * step);
#pragma GCC unroll 8
        for (int j = 0; j < Count; ++j) {
            const Doubles multiplier = splat(tile[row][first + j]);
#pragma GCC unroll 3
            for (int v = 0; v < Vectors; ++v)
                sums[j][v] = mul_add(multiplier, values[v], sums[j][v]);
        }
    }
#pragma GCC unroll 8
    for (int j = 0; j < Count; ++j) {
#pragma GCC unroll 3
        for (int v = 0; v < Vectors; ++v) {
            double* entry = gram[first + j] + column + v * step;
            store(entry, load(entry) + sums[j][v]);
        }
    }
}

/// As add_products, for all the vectors up to the diagonal.
template <int Count>
PARTIALMIN_INLINE void add_strip(Tile tile, Index first, Tile gram, Upcoming& upcoming) {
    constexpr Index most = 3;  // With its operands, such a block fills the 16 registers of AVX2.
    for (Index column = 0; column <= first;) {
        const Index left = (first - column) / step + 1;
        const Index vectors = left == most + 1 ? 2 : min(left, most);
        with_constant<most>(vectors, [&]<class Vectors>(Vectors) {
            if constexpr (!std::is_integral_v<Vectors>) {
                add_products<Count, Vectors::value>(tile, first, column, gram, upcoming);
            }
        });
        column += vectors * step;
    }
}

}  // namespace

void PARTIALMIN_ISA::add_lower_gram(Tile tile, Tile gram) {
    add_lower_gram(tile, gram, nullptr, 0);
}

void PARTIALMIN_ISA::add_lower_gram(Tile tile, Tile gram, const void* next, Index bytes) {
    Upcoming upcoming{next, bytes};
    for (Index first = 0; first < tile.columns; first += step) {
        with_constant<step>(min<Index>(tile.columns - first, step), [&]<class Count>(Count) {
            if constexpr (!std::is_integral_v<Count>)
                add_strip<Count::value>(tile, first, gram, upcoming);
        });
    }
}

void PARTIALMIN_ISA::fold_into_triangle(Tile tile, Tile triangle) {
    constexpr Index most_rows = 256;
    alignas(cache_line) double scratch[most_rows + step];
    for (Index first = 0; first < tile.rows; first += most_rows) {
        const Tile part = tile.slice(first, min(most_rows, tile.rows - first));
        for (Index column = 0; column < tile.columns; ++column) {
            reflect(triangle[column], part, column, column, scratch);
        }
    }
}

}  // namespace partialmin::kernels
