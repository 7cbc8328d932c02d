// A row's score is its weight times its residual times its centred features.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

/// Leaves the scaled scores in the tile, or adds them to their clusters' sums.
template <class Width>
[[gnu::noinline]] void score_stretch(const Stretch rows, const Scoring scoring, Width width,
                                     Tile tile, Tile sums) {
    const Index stride = padded(width);
    for (Index row = 0; row < rows.rows; ++row) {
        rows.look_ahead(row, width);
        const Code group = rows.codes[row];
        const double* values = rows.a + row * rows.stride;
        const double* shift = rows.a_centres.shift(group);
        const double* offset = rows.a_centres.offset(group);
        double* centred = tile.data + row * stride;
        Doubles products{};
        for (Index at = 0; at < width; at += step) {
            const auto present = static_cast<int>(min<Index>(width - at, step));
            const Doubles piece =
                (load_first(values + at, present) - load_first(shift + at, present)) -
                load_first(offset + at, present);
            products = mul_add(piece, load(scoring.coefficients + at), products);
            store(centred + at, piece);
        }
        const double target =
            (rows.b[row] - *rows.b_centres.shift(group)) - *rows.b_centres.offset(group);
        double residual = reduce(products, plus) + target * scoring.of_target;
        if (rows.weights != nullptr) residual *= rows.weights[row];

        if (scoring.clusters != nullptr) {
            prefetch_values(sums.data, scoring.clusters[row + lookahead] * stride, width);
            double* sum = sums.data + scoring.clusters[row] * stride;
            for (Index at = 0; at < width; at += step) {
                store(sum + at, mul_add(splat(residual), load(centred + at), load(sum + at)));
            }
        } else {
            for (Index at = 0; at < width; at += step) {
                store(centred + at, residual * load(centred + at) * load(scoring.scales + at));
            }
        }
    }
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
        with_constant<16>(width,
                          [&](auto count) { score_stretch(stretch, own, count, tile, sums); });
        if (scoring.clusters != nullptr) return;
        scoring.as_triangle ? fold_into_triangle(tile, sums) : add_tile_gram(tile, sums);
    });
}

}  // namespace partialmin::kernels
