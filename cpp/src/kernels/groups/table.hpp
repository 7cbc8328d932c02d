// The kernels of group means.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// So many contiguous columns are read side by side, and turned into rows in the registers.
constexpr Index widest_panel = 8;

/// Passes over the rows of a matrix, which has adjacent columns or at most `widest_panel`.
///
/// `centres` has 2 * columns doubles per group: a shift for each column, then an offset from it.
/// While the rows are being added, the offsets hold weighted sums.
struct Projection {
    /// Takes the shifts from the groups' shift rows, or 0 for row -1, and zeroes the sums.
    /// This one accepts any matrix.
    void (*start)(Matrix, const Index* shift_rows, Index groups, double* centres);
    void (*add)(Matrix, const Code*, Numbers weights, Index groups, double* centres);

    /// Divides the sums by the groups' total weights. False if an offset is not finite.
    bool (*finish)(Numbers totals, Index groups, Index columns, double* centres);

    /// out = (z - shift) - offset. `out` may be `z`. `past_caches` suits a huge output.
    void (*subtract)(Matrix z, const Code*, Index groups, const double* centres, MutableMatrix out,
                     bool past_caches);

    /// out = shift + offset. With null codes, row i is group i.
    void (*broadcast)(const Code*, Index groups, const double* centres, MutableMatrix out,
                      bool past_caches);

    /// For float32 in adjacent columns, whose sums in doubles need no shift: one double per column.
    void (*add_floats)(Matrix, const Code*, Index groups, double* sums);
    void (*divide_sums)(const Index* sizes, Index groups, Index columns, double* sums);
    decltype(subtract) subtract_from_floats;

    /// Each int32 or int64 label less `lowest`, but at most `highest_code`.
    void (*to_codes)(Numbers labels, Index count, Index lowest, Code highest_code, Code* out);
};

}  // namespace partialmin::kernels
