// The kernels of streams.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// Sums of the outer products of vectors of n entries, each sum held as two doubles.
///
/// A tile has n rows of high parts, n of low parts, and a row of squared rounding errors. Entries
/// above the diagonal are kept too, except perhaps in the last column.
struct Moments {
    /// `vector` and `errors` are padded.
    void (*add)(Tile sums, const double* vector, const double* errors);
    void (*scale)(Tile sums, double multiplier);

    /// Rounds added - removed into `gram`.
    void (*subtract)(Tile added, Tile removed, Tile gram);
};

}  // namespace partialmin::kernels
