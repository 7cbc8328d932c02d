// A row's score is its weight times its residual times its centred features.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

/// Leaves a row's centred features in the tile. Its residual is the sum of the lanes returned.
template <class Width>
PARTIALMIN_INLINE Doubles centre_row(const Stretch& rows, const Scoring& scoring, Index row,
                                     Width width, double* centred) {
    rows.look_ahead(row, width);
    const Code group = rows.codes[row];
    const double* values = rows.a + row * rows.stride;
    const double* shift = rows.a_centres.shift(group);
    const double* offset = rows.a_centres.offset(group);
    const double target =
        (rows.b[row] - *rows.b_centres.shift(group)) - *rows.b_centres.offset(group);
    Doubles terms{target * scoring.of_target};
    for (Index at = 0; at < width; at += step) {
        const auto present = static_cast<int>(min<Index>(width - at, step));
        const Doubles piece = (load_first(values + at, present) - load_first(shift + at, present)) -
                              load_first(offset + at, present);
        terms = mul_add(piece, load(scoring.coefficients + at), terms);
        store(centred + at, piece);
    }
    return terms;
}

/// Leaves the scaled scores in the tile, or adds them to their clusters' sums.
///
/// Each step goes over a few rows before the next begins. Taking one row through all of them would
/// make a chain too long for the processor to overlap with the wait for memory.
template <class Width>
[[gnu::noinline]] void score_stretch(const Stretch rows, const Scoring scoring, Width width,
                                     Tile tile, Tile sums) {
    constexpr Index batch = 32;
    const Index stride = padded(width);
    const Code* clusters = scoring.clusters;
    Doubles terms[batch] = {};
    double residuals[batch];
    for (Index first = 0; first < rows.rows; first += batch) {
        const Index count = min(batch, rows.rows - first);
        double* centred = tile.data + first * stride;
        for (Index i = 0; i < count; ++i) {
            terms[i] = centre_row(rows, scoring, first + i, width, centred + i * stride);
            if (clusters != nullptr)
                prefetch_values(sums.data, clusters[first + i] * stride, width);
        }
        for (Index i = 0; i < count; i += step) {
            Doubles sum = reduce_each(terms + i, plus);
            if (rows.weights != nullptr)
                sum *= load_first(rows.weights + first + i, static_cast<int>(count - i));
            store(residuals + i, sum);
        }
        for (Index i = 0; i < count; ++i, centred += stride) {
            double* sum = clusters != nullptr ? sums.data + clusters[first + i] * stride : nullptr;
            for (Index at = 0; at < width; at += step) {
                const Doubles score = residuals[i] * load(centred + at);
                if (clusters != nullptr) {
                    store(sum + at, load(sum + at) + score);
                } else {
                    store(centred + at, score * load(scoring.scales + at));
                }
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
        if (scoring.as_triangle) return fold_into_triangle(tile, sums);
        width <= widest_narrow ? add_narrow_gram<false>(tile.matrix(), {}, sums)
                               : add_lower_gram(tile, sums);
    });
}

}  // namespace partialmin::kernels
