// Walking the rows of a matrix beside their groups' centres.
#pragma once

#include "simd.hpp"

namespace partialmin::kernels {
namespace {

/// How many rows ahead to prefetch.
constexpr Index lookahead = 24;

/// Whether a table of centres is too large to stay in the first-level cache.
PARTIALMIN_INLINE bool outgrows_cache(Index groups, Index width) {
    return groups * width * 2 * Index{sizeof(double)} > (Index{32} << 10);
}

template <class T>
PARTIALMIN_INLINE void prefetch_values(const T* base, Index first, Index count) {
    constexpr Index size = sizeof(T);
    for (Index at = 0; at < count * size; at += cache_line) prefetch(base, first * size + at);
}

/// Calls visit(row, centre) for each row, with the centres of later rows on their way.
template <class Centre, class Width, class Visitor>
PARTIALMIN_INLINE void for_each_centre(const Code* codes, Index rows, Centre* centres, Index groups,
                                       Width width, const Visitor& visit) {
    Index row = 0;
    if (outgrows_cache(groups, width)) {
        for (; row + lookahead < rows; ++row) {
            prefetch_values(centres, codes[row + lookahead] * 2 * width, 2 * width);
            visit(row, centres + codes[row] * 2 * width);
        }
    }
    for (; row < rows; ++row) visit(row, centres + codes[row] * 2 * width);
}

}  // namespace
}  // namespace partialmin::kernels
