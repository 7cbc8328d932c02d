// A row's score is its weight times its residual times its centred features.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

/// Each step goes over so many rows before the next begins. Taking one row through all of them
/// would make a chain too long for the processor to overlap with the wait for memory.
constexpr Index batch = 32;

/// What is subtracted from the features.
enum class Centring : std::uint8_t { one_shift, one_shift_and_offsets, shifts_and_offsets };

/// Leaves the centred features of some rows in the tile. Each row's residual is the sum of the
/// lanes of its entry of `terms`.
template <Centring How, class Width>
[[gnu::noinline]] void centre_rows(const Stretch& given, const Scoring& scoring, Index first,
                                   Index count, Width width, double* __restrict centred,
                                   Doubles* __restrict terms) {
    Stretch rows = given.assuming<How != Centring::shifts_and_offsets>();
    if constexpr (How == Centring::one_shift) rows.a_centres.stride = 0;
    const double* coefficients = scoring.coefficients;
    const double of_target = scoring.of_target;
    for (Index row = first; row < first + count; ++row, centred += padded(width)) {
        rows.look_ahead(row, width);
        const Code group = rows.codes[row];
        const double* values = rows.a + row * rows.stride;
        const double target =
            (rows.b[row] - *rows.b_centres.shift(group)) - *rows.b_centres.offset(group);
        Doubles sum{target * of_target};
        for (Index at = 0; at < width; at += step) {
            const auto present = static_cast<int>(min<Index>(width - at, step));
            Doubles piece = load_first(values + at, present) -
                            load_first(rows.a_centres.shift(group) + at, present);
            if (How != Centring::one_shift)
                piece -= load_first(rows.a_centres.offset(group) + at, present);
            sum = mul_add(piece, load(coefficients + at), sum);
            store(centred + at, piece);
        }
        *terms++ = sum;
    }
}

template <class Width>
PARTIALMIN_INLINE auto centring_for(Centres centres) {
    if (centres.shift_stride != 0) return centre_rows<Centring::shifts_and_offsets, Width>;
    return centres.stride != 0 ? centre_rows<Centring::one_shift_and_offsets, Width>
                               : centre_rows<Centring::one_shift, Width>;
}

/// The weights may be null.
void find_residuals(Doubles* terms, const double* weights, Index count, double* residuals) {
    for (Index i = count; i % step != 0; ++i) terms[i] = Doubles{};
    for (Index i = 0; i < count; i += step) {
        Doubles sum = reduce_each(terms + i, plus);
        if (weights != nullptr) sum *= load_first(weights + i, static_cast<int>(count - i));
        store(residuals + i, sum);
    }
}

/// Leaves the scaled scores in the tile, or adds them to their clusters' sums.
template <class Width>
PARTIALMIN_INLINE void score_stretch(const Stretch& rows, const Scoring& scoring, Width width,
                                     Tile tile, double* sums) {
    const Index stride = padded(width);
    const auto centre = centring_for<Width>(rows.a_centres);
    Doubles terms[batch];
    double residuals[batch];
    for (Index first = 0; first < rows.rows; first += batch) {
        const Index count = min(batch, rows.rows - first);
        double* centred = tile.data + first * stride;
        centre(rows, scoring, first, count, width, centred, terms);
        find_residuals(terms, rows.weights != nullptr ? rows.weights + first : nullptr, count,
                       residuals);
        if (scoring.clusters == nullptr) {
            const double* scales = scoring.scales;
            for (Index i = 0; i < count; ++i, centred += stride) {
                for (Index at = 0; at < width; at += step) {
                    store(centred + at, residuals[i] * load(centred + at) * load(scales + at));
                }
            }
            continue;
        }
        const Code* clusters = scoring.clusters + first;
        for (Index i = 0; i < count; ++i, centred += stride) {
            prefetch_values(sums, clusters[i + lookahead] * stride, width);
            double* sum = sums + clusters[i] * stride;
            for (Index at = 0; at < width; at += step) {
                store(sum + at, mul_add(splat(residuals[i]), load(centred + at), load(sum + at)));
            }
        }
    }
}

/// The code of every row, where there are no groups.
constexpr Code one_group[most_tile_rows + lookahead] = {};

}  // namespace

void PARTIALMIN_ISA::add_squares(Tile tile, bool as_triangle, Tile sums) {
    if (as_triangle) return fold_into_triangle(tile, sums);
    tile.columns <= widest_narrow ? add_narrow_gram<false>(tile.matrix(), {}, sums)
                                  : add_lower_gram(tile, sums);
}

void PARTIALMIN_ISA::add_scores(const Rows& rows, const Scoring& scoring, Tile scratch, Tile sums) {
    const Index width = rows.a.columns;
    scratch = {scratch.data, scratch.rows, width, padded(width)};
    clear_padding(scratch);
    for_each_stretch(rows, scratch, [&](Stretch stretch, Tile tile, Index first) {
        if (stretch.codes == nullptr) stretch.codes = one_group;
        Scoring own = scoring;
        if (own.clusters != nullptr) own.clusters += first;
        with_constant<16>(width,
                          [&](auto count) { score_stretch(stretch, own, count, tile, sums.data); });
        if (scoring.clusters == nullptr) add_squares(tile, scoring.as_triangle, sums);
    });
}

}  // namespace partialmin::kernels
