// Dense linear algebra on tiles. Rows are whole vectors, so no loop has a remainder.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

/// Adds the lower triangle of tile' tile to `gram`. Entries near it get their share too.
void add_lower_gram(Tile tile, Tile gram);

/// The same, while it fetches so many bytes that the caller will read next. They need not be valid.
void add_lower_gram(Tile tile, Tile gram, const void* next, Index bytes);

/// Replaces `triangle` by the QR triangle of itself stacked on `tile`, which is spent.
void fold_into_triangle(Tile tile, Tile triangle);

}  // namespace PARTIALMIN_ISA

using PARTIALMIN_ISA::add_lower_gram;
using PARTIALMIN_ISA::fold_into_triangle;

namespace {

PARTIALMIN_INLINE double dot(const double* a, const double* b, Index count) {
    Doubles sum{};
    for (Index at = 0; at < count; at += step) sum = mul_add(load(a + at), load(b + at), sum);
    return reduce(sum, plus);
}

/// The size of the terms in dot(a, b).
PARTIALMIN_INLINE double absolute_dot(const double* a, const double* b, Index count) {
    Doubles sum{};
    for (Index at = 0; at < count; at += step) sum += abs(load(a + at) * load(b + at));
    return reduce(sum, plus);
}

/// sum += factor * vector.
inline void add_multiple(double* sum, double factor, const double* vector, Index count) {
    for (Index at = 0; at < count; at += step) {
        store(sum + at, mul_add(splat(factor), load(vector + at), load(sum + at)));
    }
}

/// The sum over the rows of weights[i] * tile[i][column ...], for so many vectors.
template <int Vectors>
PARTIALMIN_INLINE Array<Doubles, Vectors> combine_rows(Tile tile, const double* weights,
                                                       Index column) {
    constexpr int ways = 4;
    Array<Doubles, Vectors> sums[ways] = {};
    const auto add = [&](Index row, int way) __attribute__((always_inline)) {
        for (int v = 0; v < Vectors; ++v) {
            sums[way][v] =
                mul_add(splat(weights[row]), load(tile[row] + column + v * step), sums[way][v]);
        }
    };
    Index row = 0;
    for (; row + ways <= tile.rows; row += ways) {
#pragma GCC unroll 4
        for (int way = 0; way < ways; ++way) add(row + way, way);
    }
    for (Index left = tile.rows % ways; left > 0; --left) add(row++, 0);
    sums[0] += sums[1];
    sums[2] += sums[3];
    sums[0] += sums[2];
    return sums[0];
}

PARTIALMIN_INLINE Doubles combine_rows(Tile tile, const double* weights, Index column) {
    return combine_rows<1>(tile, weights, column)[0];
}

/// Going down a column of a wider tile meets a new page, or the same cache set, at every row.
constexpr Index widest_by_columns = 128;

/// Calls visit(band, its first row) on bands that cover the tile, and once if it has no rows.
template <class Visitor>
PARTIALMIN_INLINE void for_each_band(Tile tile, const Visitor& visit) {
    const Index height = tile.columns > widest_by_columns ? 8 : tile.rows;
    Index first = 0;
    do {
        visit(tile.slice(first, min(height, tile.rows - first)), first);
        first += height;
    } while (first < tile.rows);
}

/// The Householder reflection that moves all of rest's `column` into top[column].
///
/// Columns before `from` must be zero. Entries must be of order 1 at most, and what is too small
/// to square counts as zero. `scratch` holds one double per row of `rest`, padded.
inline void reflect(double* top, Tile rest, Index column, Index from, double* scratch) {
    store(scratch + vector_start(rest.rows), Doubles{});
    for (Index row = 0; row < rest.rows; ++row) scratch[row] = rest[row][column];
    const double below = dot(scratch, scratch, rest.rows);
    if (below > 0x1p-960) {
        const double pivot = top[column];
        const double length = sqrt(pivot * pivot + below);
        const double diagonal = pivot > 0 ? -length : length;
        const double lead = pivot - diagonal;
        const double multiplier = 1 / (diagonal * lead);
        const auto reflect_strip = [=]<int Vectors>(Index at) __attribute__((always_inline)) {
            auto change = combine_rows<Vectors>(rest, scratch, at);
            for (int v = 0; v < Vectors; ++v) {
                double* entries = top + at + v * step;
                change[v] = (lead * load(entries) + change[v]) * multiplier;
                store(entries, load(entries) + lead * change[v]);
            }
            for (Index row = 0; row < rest.rows; ++row) {
                const Doubles share = splat(scratch[row]);
                for (int v = 0; v < Vectors; ++v) {
                    double* entries = rest[row] + at + v * step;
                    store(entries, mul_add(share, change[v], load(entries)));
                }
            }
        };
        Index at = vector_start(from);
        for (; at + step < rest.columns; at += 2 * step) reflect_strip.template operator()<2>(at);
        if (at < rest.columns) reflect_strip.template operator()<1>(at);
        top[column] = diagonal;
    }
    for (Index row = 0; row < rest.rows; ++row) rest[row][column] = 0;
}

}  // namespace
}  // namespace partialmin::kernels
