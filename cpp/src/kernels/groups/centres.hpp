// Walking the rows of a matrix beside their groups' centres.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace {

/// Whether a table of centres is too large to stay in the L1 cache.
PARTIALMIN_INLINE bool outgrows_cache(Index doubles) {
    return doubles * Index{sizeof(double)} > (Index{32} << 10);
}

/// Whether rows in the cache get a loop of their own. Only short ones notice the branch that it
/// saves, and for a width that is no constant the copy is cheap.
template <class Width>
constexpr bool has_near_loop = true;

template <Index Width>
constexpr bool has_near_loop<std::integral_constant<Index, Width>> = Width <= 4;

/// Calls visit(row, centre) for each row, with the centres of later rows on their way.
/// Mark `visit` always_inline, or GCC may call it for each row.
template <int Terms = 2, class Centre, class Width, class Visitor>
PARTIALMIN_INLINE void for_each_centre(const Code* codes, Index rows, Centre* centres, Index groups,
                                       Width width, const Visitor& visit) {
    const Index size = Terms * width;
    const bool are_far = outgrows_cache(groups * size);
    if constexpr (has_near_loop<Width>) {
        if (!are_far) {
            for (Index row = 0; row < rows; ++row) visit(row, centres + codes[row] * size);
            return;
        }
    }
    for (Index row = 0; row < rows; ++row) {
        if (are_far) prefetch_values(centres, codes[row + lookahead] * size, size);
        visit(row, centres + codes[row] * size);
    }
}

/// Calls body(T{}, width), with narrow widths as compile-time constants.
template <class Void, class Body>
PARTIALMIN_INLINE void with_row_type(const BasicMatrix<Void>& matrix, const Body& body) {
    with_float_type(matrix.dtype, [&](auto zero) {
        with_constant<16>(matrix.columns, [&](auto width) { body(zero, width); });
    });
}

}  // namespace
}  // namespace partialmin::kernels
