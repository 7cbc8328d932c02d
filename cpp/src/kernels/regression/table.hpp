// The kernels of streams.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// How a point that comes or goes moves its group's mean. Both have high and low parts.
struct MeanStep {
    double* mean;  ///< The high parts, then the low parts.
    const double* high;
    const double* low;
    bool starts_at_point;  ///< Whether the mean moves from the point, and not from where it is.
    double rate;           ///< It moves by this times the deviation: the point less the mean.
    double root;           ///< The scatter changes by the square of this times the deviation.
};

/// Sums of the outer products of vectors of n entries, each sum held as two doubles.
///
/// A tile has n rows of high parts, n of low parts, and a row of squared rounding errors. Entries
/// above the diagonal are kept too, except perhaps in the last column.
struct Moments {
    /// Moves the mean, and fills in what `add` takes.
    void (*take_step)(const MeanStep&, Index size, double* vector, double* errors);

    /// `vector` and `errors` are padded.
    void (*add)(Tile sums, const double* vector, const double* errors);
    void (*scale)(Tile sums, double multiplier);

    /// Rounds added - removed into `gram`.
    void (*subtract)(Tile added, Tile removed, Tile gram);
};

}  // namespace partialmin::kernels
