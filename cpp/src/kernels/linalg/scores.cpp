// A row's score is its weight times its residual times its centred features.
#include "kernels/linalg/scores.hpp"

#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index most_tile_rows = 128;

/// The code of every row, where there are no groups.
constexpr Code one_group[most_tile_rows + lookahead] = {};

/// A stretch of rows as doubles, with adjacent columns.
struct Stretch {
    Matrix a;
    const double* b;
    const double* weights;  ///< Null for ones.
    const Code* codes;
};

/// Leaves the centred features of `count` rows in the tile, and returns their weighted residuals.
template <class Vectors>
PARTIALMIN_INLINE Doubles centre_strip(const Stretch& rows, const Scoring& scoring, Index first,
                                       int count, Vectors vectors, Tile tile) {
    const Index last = (vectors - 1) * step;
    const auto in_last = static_cast<int>(rows.a.columns - last);
    Doubles products[step] = {};
    Doubles targets{};
#pragma GCC unroll 8
    for (int i = 0; i < step; ++i) {
        if (i >= count) break;
        const Index row = first + i;
        const double* values = static_cast<const double*>(rows.a.data) + row * rows.a.row_stride;
        const Code group = rows.codes[row];
        const Code later = rows.codes[row + lookahead];
        const double* shift = scoring.shifts[group];
        const double* offset = scoring.offsets[group];
        prefetch_values(values, 2 * lookahead * rows.a.row_stride, vectors * step);
        prefetch_values(scoring.offsets[later], 0, vectors * step + 1);
        if (scoring.shifts.stride != 0)
            prefetch_values(scoring.shifts[later], 0, vectors * step + 1);
        for (Index at = 0; at <= last; at += step) {
            const int present = at < last ? step : in_last;
            const Doubles centred =
                (load_first(values + at, present) - load_first(shift + at, present)) -
                load_first(offset + at, present);
            store(tile[row] + at, centred);
            products[i] = mul_add(centred, load(scoring.coefficients + at), products[i]);
        }
        targets[i] = (rows.b[row] - shift[rows.a.columns]) - offset[rows.a.columns];
    }
    prefetch(rows.b + first, 8 * cache_line);
    const Doubles residuals =
        mul_add(targets, splat(scoring.of_target), reduce_each(products, plus));
    return rows.weights != nullptr ? residuals * load_first(rows.weights + first, count)
                                   : residuals;
}

/// Calls use(row, column, vector of scores) for all of the stretch.
template <class Vectors, class Use>
PARTIALMIN_INLINE void for_each_score(const Stretch& rows, const Scoring& scoring, Vectors vectors,
                                      Tile tile, const Use& use) {
    const auto do_strip = [&](Index first, int count) __attribute__((always_inline)) {
        double residuals[step];
        store(residuals, centre_strip(rows, scoring, first, count, vectors, tile));
        for (int i = 0; i < count; ++i) {
            for (Index at = 0; at < vectors * step; at += step) {
                use(first + i, at, residuals[i] * load(tile[first + i] + at));
            }
        }
    };
    Index first = 0;
    for (; first + step <= tile.rows; first += step) do_strip(first, step);
    if (first < tile.rows) do_strip(first, static_cast<int>(tile.rows - first));
}

template <class Vectors>
void add_stretch(const Stretch rows, const Scoring scoring, Vectors vectors, Tile tile, Tile sums) {
    if (const Code* clusters = scoring.clusters) {
        const auto add = [=](Index row, Index at, Doubles scores) __attribute__((always_inline)) {
            prefetch(sums[clusters[row + lookahead]] + at);
            double* sum = sums[clusters[row]] + at;
            store(sum, load(sum) + scores);
        };
        return for_each_score(rows, scoring, vectors, tile, add);
    }
    const auto keep = [=](Index row, Index at, Doubles scores) __attribute__((always_inline)) {
        store(tile[row] + at, scores * load(scoring.scales + at));
    };
    for_each_score(rows, scoring, vectors, tile, keep);
}

}  // namespace

void PARTIALMIN_ISA::add_scores(const Rows& rows, const Scoring& scoring, Tile scratch, Tile sums) {
    const Index width = rows.a.columns;
    const Index height = min(scratch.rows, most_tile_rows);
    scratch = {scratch.data, height, width, padded(width)};
    clear_padding(scratch);
    for (Index first = 0; first < rows.a.rows; first += height) {
        const Tile tile = scratch.slice(0, min(height, rows.a.rows - first));
        const Rows part = rows.slice(first, tile.rows);
        double targets[most_tile_rows];
        double weights[most_tile_rows];
        Stretch stretch{part.a, fetch(part.b.column(0), tile.rows, targets),
                        part.weights ? fetch(part.weights, tile.rows, weights) : nullptr,
                        part.codes != nullptr ? part.codes : one_group};
        if (!part.a.has_adjacent_columns() || part.a.dtype != Dtype::float64) {
            pack(part.a, tile);
            stretch.a = tile.matrix();
        }
        Scoring own = scoring;
        if (own.clusters != nullptr) own.clusters += first;
        with_constant<3>((width + step - 1) / step,
                         [&](auto vectors) { add_stretch(stretch, own, vectors, tile, sums); });
        if (scoring.clusters != nullptr) continue;
        scoring.as_triangle ? fold_into_triangle(tile, sums) : add_tile_gram(tile, sums);
    }
}

}  // namespace partialmin::kernels
