// The kernels of group means.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// So many contiguous columns are read side by side, and turned into rows in the registers.
constexpr Index widest_panel = 8;

/// The group of each of some rows, and how a pass over them should meet the memory.
struct Walk {
    const Code* codes;
    bool prefetches = false;   ///< Whether to ask for later rows and their groups' centres.
    bool past_caches = false;  ///< Whether to write past the caches, which suits a huge output.

    [[nodiscard]] PARTIALMIN_INLINE Walk skip(Index rows) const {
        return {codes + rows, prefetches, past_caches};
    }
};

/// A bit for each column of a group.
using ColumnSet = std::uint32_t;

/// A plain sum errs in proportion to its group's mean, and a shifted one to the deviations from it.
/// So a mean of at most this many deviations has cost at most 4 bits.
constexpr double most_level_per_deviation = 16;

/// Passes over the rows of a matrix, which has adjacent columns or at most `widest_panel`.
///
/// `centres` has 2 * columns doubles per group: a shift for each column, then an offset from it.
/// While the rows are being added, the offsets hold weighted sums.
struct Projection {
    /// Takes the shifts from the groups' shift rows, or 0 for row -1, and zeroes the sums.
    /// This one accepts any matrix.
    void (*start)(Matrix, const Index* shift_rows, Index groups, double* centres);
    void (*add)(Matrix, Walk, Numbers weights, double* centres);

    /// Divides the sums by the groups' total weights. False if an offset is not finite.
    bool (*finish)(Numbers totals, Index groups, Index columns, double* centres);

    /// out = (z - shift) - offset. `out` may be `z`.
    void (*subtract)(Matrix z, Walk, const double* centres, MutableMatrix out);

    /// out = shift + offset. With null codes, row i is group i.
    void (*broadcast)(Walk, const double* centres, MutableMatrix out);

    /// The same steps without shifts or weights, on a table of one double per column.
    void (*add_plainly)(Matrix, Walk, double* sums);
    void (*divide_sums)(const Index* sizes, Index groups, Index columns, double* sums);
    decltype(subtract) subtract_plainly;

    /// For float64. Finds the means that exceed `most_level_per_deviation` times their distance
    /// from their group's first row. Returns how many groups have any, or -1 for NaN or infinity.
    Index (*find_doubts)(Matrix, const Index* first_rows, Index groups, const double* means,
                         ColumnSet* doubts);

    /// Each int32 or int64 label less `lowest`, but at most `highest_code`.
    void (*to_codes)(Numbers labels, Index count, Index lowest, Code highest_code, Code* out);
};

}  // namespace partialmin::kernels
