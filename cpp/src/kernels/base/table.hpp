// The kernels that every family uses.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

struct Extent {
    Index lowest;
    Index highest;
};

/// Single passes over a vector.
struct Scans {
    /// False if a number is NaN, or is subnormal while `lowest` is positive.
    bool (*all_within)(Numbers, Index count, double lowest, double highest);

    /// Whether each exposure lies within the limits, or is 0 and has no positive label.
    bool (*exposures_within)(Numbers exposure, Numbers labels, Index count, double lowest,
                             double highest);

    /// Requires integers, and at least one.
    Extent (*integer_extent)(Numbers, Index count);

    /// Writes each row in [first, last) whose id exceeds that of the row before, and returns their
    /// number, or -1 if an id falls. Requires contiguous int32 or int64, first >= 1, and room for
    /// 8 more entries than rows.
    Index (*find_rises)(Numbers ids, Index first, Index last, Index* rises);

    bool (*never_falls)(const Code*, Index count);
    void (*to_doubles)(Numbers, Index count, double* out);
    void (*gather)(Numbers, const Index* positions, Index count, double* out);

    /// The elementary functions of all the kernels, over float32 or float64 of unit stride.
    void (*exp)(Numbers, Index count, void* out);
    void (*exp_not_positive)(Numbers, Index count, void* out);
    void (*log)(Numbers, Index count, void* out);
};

}  // namespace partialmin::kernels
