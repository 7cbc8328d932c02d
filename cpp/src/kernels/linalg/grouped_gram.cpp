// The Gram matrix of narrow shifted rows and their groups' sums, with no row leaving the registers.
#include "kernels/linalg/grouped_rows.hpp"
#include "kernels/linalg/narrow_gram.hpp"

namespace partialmin::kernels {
namespace {

template <Index Width, bool IsWeighted, bool HasOneShift>
[[gnu::noinline]] void add_stretch(const Stretch& given, Tile gram) {
    const Stretch rows = given.assuming<HasOneShift>();
    constexpr std::integral_constant<Index, Width> width;
    NarrowGram<Width> squares;
    for (Index row = 0; row < rows.rows; ++row) {
        rows.look_ahead(row, width);
        const Code group = rows.codes[row];
        const double* values = rows.a + row * rows.stride;
        const double* shift = rows.a_centres.shift(group);
        const double weight = IsWeighted ? rows.weights[row] : 1;
        const auto weigh = [=](auto value) { return IsWeighted ? weight * value : value; };
        const auto shifted_from = [=](int at) __attribute__((always_inline)) {
            return load_first(values + at, Width - at) - load_first(shift + at, Width - at);
        };
        const Doubles head = shifted_from(0);
        const Doubles tail = Width > step ? shifted_from(step) : Doubles{};
        const double target = rows.b[row] - *rows.b_centres.shift(group);

        double* sums = rows.a_centres.offset(group);
        for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
            if constexpr (N == step) {
                store(sums + at, load(sums + at) + weigh(at == 0 ? head : tail));
            } else {
                const auto shifted = load<double, N>(values + at) - load<double, N>(shift + at);
                store(sums + at, load<double, N>(sums + at) + weigh(shifted));
            }
        });
        add_to_tally<IsWeighted>(rows.b_centres.offset(group), target, weight);
        // Last, when the registers that the sums needed are free again.
        squares.add(head, tail, target, weigh);
    }
    squares.add_to(gram);
}

template <Index Width, bool IsWeighted>
PARTIALMIN_INLINE void add_either(const Stretch& rows, Tile gram) {
    rows.a_centres.shift_stride == 0 ? add_stretch<Width, IsWeighted, true>(rows, gram)
                                     : add_stretch<Width, IsWeighted, false>(rows, gram);
}

}  // namespace

void PARTIALMIN_ISA::add_narrow_grouped_gram(const Rows& rows, Tile scratch, Tile gram) {
    // Rows that need no copy are limited by the reader alone, and longer stretches cost less.
    if (rows.a.has_adjacent_columns() && rows.a.dtype == Dtype::float64)
        scratch.rows = longest_stretch;
    for_each_stretch(rows, scratch, [&](const Stretch& stretch, Tile, Index) {
        with_constant<widest_narrow>(rows.a.columns, [&]<class Width>(Width) {
            if constexpr (!std::is_integral_v<Width>) {
                rows.weights ? add_either<Width::value, true>(stretch, gram)
                             : add_either<Width::value, false>(stretch, gram);
            }
        });
    });
}

}  // namespace partialmin::kernels
