// A row's score is its weight times its residual times its centred features.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

template <int Distance = step / 2>
PARTIALMIN_INLINE Doubles total_in_each_lane(Doubles terms) {
    if constexpr (Distance == 0) {
        return terms;
    } else {
        const Doubles partner = shuffle(terms, terms, [](int lane) { return lane ^ Distance; });
        return total_in_each_lane<Distance / 2>(terms + partner);
    }
}

/// What is subtracted from the features.
enum class Centring : std::uint8_t { one_shift, one_shift_and_offsets, shifts_and_offsets };

/// Calls visit(row, residual, centred) for each row, with its weighted residual in every lane.
/// centred(at) is a vector of its centred features.
template <Centring How, class Width, class Visitor>
PARTIALMIN_INLINE void for_each_residual(const Stretch& given, const Scoring scoring, Width width,
                                         const Visitor& visit) {
    Stretch rows = given.assuming<How != Centring::shifts_and_offsets>();
    if constexpr (How == Centring::one_shift) rows.a_centres.stride = 0;
    for (Index row = 0; row < rows.rows; ++row) {
        rows.look_ahead(row, width);
        const Code group = rows.codes[row];
        const auto centred = [&](Index at) __attribute__((always_inline)) {
            const auto present = static_cast<int>(min<Index>(width - at, step));
            const Doubles shifted = load_first(rows.a + row * rows.stride + at, present) -
                                    load_first(rows.a_centres.shift(group) + at, present);
            if constexpr (How == Centring::one_shift) return shifted;
            return shifted - load_first(rows.a_centres.offset(group) + at, present);
        };
        const double target =
            (rows.b[row] - *rows.b_centres.shift(group)) - *rows.b_centres.offset(group);
        Doubles terms{target * scoring.of_target};
        for (Index at = 0; at < width; at += step) {
            terms = mul_add(centred(at), load(scoring.coefficients + at), terms);
        }
        const Doubles residual = total_in_each_lane(terms);
        visit(row, rows.weights != nullptr ? rows.weights[row] * residual : residual, centred);
    }
}

/// Leaves the scaled scores in the tile, which may hold the rows, or adds them to their clusters.
template <Centring How, class Width>
[[gnu::noinline]] void score_rows(const Stretch& rows, const Scoring scoring, Width width,
                                  double* tile, double* __restrict sums) {
    const Index stride = padded(width);
    const auto keep = [=](Index row, Doubles residual,
                          auto centred) __attribute__((always_inline)) {
        for (Index at = 0; at < width; at += step) {
            store(tile + row * stride + at, residual * centred(at) * load(scoring.scales + at));
        }
    };
    const auto add = [=](Index row, Doubles residual, auto centred) __attribute__((always_inline)) {
        prefetch_values(sums, scoring.clusters[row + lookahead] * stride, width);
        double* sum = sums + scoring.clusters[row] * stride;
        for (Index at = 0; at < width; at += step) {
            store(sum + at, mul_add(residual, centred(at), load(sum + at)));
        }
    };
    if (scoring.clusters == nullptr) return for_each_residual<How>(rows, scoring, width, keep);
    for_each_residual<How>(rows, scoring, width, add);
}

template <class Width>
PARTIALMIN_INLINE auto scorer_for(Centres centres) {
    if (centres.shift_stride != 0) return score_rows<Centring::shifts_and_offsets, Width>;
    return centres.stride != 0 ? score_rows<Centring::one_shift_and_offsets, Width>
                               : score_rows<Centring::one_shift, Width>;
}

/// The code of every row, where there are no groups.
constexpr Code one_group[longest_stretch + lookahead] = {};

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
        with_constant<16>(width, [&]<class Width>(Width count) {
            scorer_for<Width>(rows.a_centres)(stretch, own, count, tile.data, sums.data);
        });
        if (scoring.clusters == nullptr) add_squares(tile, scoring.as_triangle, sums);
    });
}

}  // namespace partialmin::kernels
