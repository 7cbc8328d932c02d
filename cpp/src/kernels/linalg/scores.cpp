// A row's score is its weight times its residual times its centred features.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

/// Leaves the centred features of `count` rows in the tile, and returns their weighted residuals.
template <class Vectors>
PARTIALMIN_INLINE Doubles centre_strip(const Stretch& rows, const Scoring& scoring, Index first,
                                       int count, Vectors vectors, Tile tile) {
    const Index last = (vectors - 1) * step;
    const auto in_last = static_cast<int>(tile.columns - last);
    Doubles products[step] = {};
#pragma GCC unroll 8
    for (int i = 0; i < step; ++i) {
        if (i >= count) break;
        const Index row = first + i;
        rows.look_ahead(row, vectors * step);
        const Code group = rows.codes[row];
        const double* values = rows.a + row * rows.stride;
        const double* shift = rows.a_centres.shift(group);
        const double* offset = rows.a_centres.offset(group);
        const double target =
            (rows.b[row] - *rows.b_centres.shift(group)) - *rows.b_centres.offset(group);
        products[i] = Doubles{target * scoring.of_target};
        for (Index at = 0; at <= last; at += step) {
            const int present = at < last ? step : in_last;
            const Doubles centred =
                (load_first(values + at, present) - load_first(shift + at, present)) -
                load_first(offset + at, present);
            store(tile[row] + at, centred);
            products[i] = mul_add(centred, load(scoring.coefficients + at), products[i]);
        }
    }
    const Doubles residuals = reduce_each(products, plus);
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
void score_stretch(const Stretch rows, const Scoring scoring, Vectors vectors, Tile tile,
                   Tile sums) {
    if (const Code* clusters = scoring.clusters) {
        const auto add = [=](Index row, Index at, Doubles scores) __attribute__((always_inline)) {
            if (at % padded(1) == 0) prefetch(sums[clusters[row + lookahead]] + at);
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

/// The code of every row, where there are no groups.
constexpr Code one_group[most_tile_rows + lookahead] = {};

}  // namespace

void PARTIALMIN_ISA::add_scores(const Rows& rows, const Scoring& scoring, Tile scratch, Tile sums) {
    const Index width = rows.a.columns;
    scratch = {scratch.data, scratch.rows, width, padded(width)};
    clear_padding(scratch);
    for_each_stretch(rows, scratch, [&](Stretch stretch, Tile tile, Index first) {
        if (stretch.codes == nullptr) stretch.codes = one_group;
        Scoring own = scoring;
        if (own.clusters != nullptr) own.clusters += first;
        with_constant<3>((width + step - 1) / step,
                         [&](auto vectors) { score_stretch(stretch, own, vectors, tile, sums); });
        if (scoring.clusters != nullptr) return;
        scoring.as_triangle ? fold_into_triangle(tile, sums) : add_tile_gram(tile, sums);
    });
}

}  // namespace partialmin::kernels
