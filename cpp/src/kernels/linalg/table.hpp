// The kernels that read the rows of a least-squares problem.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// Each group's mean, as a shift plus an offset. While rows are added, the offsets hold their sums.
struct Centres {
    double* shifts = nullptr;
    Index shift_stride = 0;  ///< 0 if all the groups share one shift.
    double* offsets = nullptr;
    Index stride = 0;

    /// In the layout of kernels::Projection.
    PARTIALMIN_INLINE static Centres side_by_side(double* data, Index columns) {
        return {data, 2 * columns, data + columns, 2 * columns};
    }

    [[nodiscard]] PARTIALMIN_INLINE double* shift(Index group) const {
        return shifts + group * shift_stride;
    }

    [[nodiscard]] PARTIALMIN_INLINE double* offset(Index group) const {
        return offsets + group * stride;
    }
};

/// Where `add_gram` keeps, from a group's offset of b on, its sum of b, its total weight and, if
/// there are weights, its number of rows.
enum Tally : std::uint8_t { sum_of_b, total_weight, weighted_rows };

/// What a row without weight adds to that number. The whole part then counts the rows that have
/// some, and only a group with no rows at all has 0.
constexpr double weightless_row = 0x1p-50;

/// The rows of [A b], each centred on its group if there are codes, times the root of its weight.
struct Rows {
    Matrix a;
    Matrix b;
    Numbers weights;
    const Code* codes = nullptr;
    Index groups = 0;
    Centres a_centres = {};
    Centres b_centres = {};
    double row_scale = 1;
    const double* column_scales = nullptr;  ///< Padded; null for none.
    Index first_row = 0;                    ///< Among all the rows, if this is a slice.

    [[nodiscard]] PARTIALMIN_INLINE Rows slice(Index first, Index count) const {
        Rows part = *this;
        part.a = a.block(first, 0, count, a.columns);
        part.b = b.block(first, 0, count, 1);
        part.weights = weights.skip(first);
        part.codes = codes != nullptr ? codes + first : nullptr;
        part.first_row += first;
        return part;
    }
};

/// What turns Rows into scores, as linalg/scores.hpp describes them.
struct Scoring {
    const double* coefficients;  ///< Of the columns of A, padded.
    double of_target;
    const double* scales;  ///< Padded. Not applied to the sums of clusters.
    const Code* clusters;  ///< Null to sum the scores' outer products.
    bool as_triangle;
};

/// Every run of `width` consecutive places, on an axis along which cells lie.
struct Windows {
    const std::int64_t*
        places;  ///< One per cell, non-decreasing. Adding `width` must not overflow.
    std::int64_t width;
};

/// Passes over Rows. Each goes through `scratch`, a tile of any height with the width of [A b].
struct RowPasses {
    /// Adds the lower triangle of the Gram matrix, and leaves the rest undefined. Grouped rows
    /// are only shifted, and are added to the sums in their centres and to their tallies.
    void (*add_gram)(const Rows&, Tile scratch, Tile gram);

    /// Fills the padded `border` with A'Wb and then b'Wb. `a` has a column fewer than `border`,
    /// and at least one.
    void (*find_border)(Tile a, Numbers b, const double* weights, double* border);

    /// Turns each group's sums S into offsets, copies out its total, and adds S S' / total to the
    /// lower triangle of `gram`. Groups without weight change no bit of that.
    void (*finish_centres)(const Rows&, Tile scratch, Tile gram, double* totals);

    /// Adds each group's total times its squared shifts to the padded `squares`.
    void (*add_squared_shifts)(const Rows&, const double* totals, double* squares);

    /// Each group's mean of b - A coefficients, or 0 if its total is. False if one is not finite.
    bool (*find_intercepts)(const Rows&, const double* totals, const double* coefficients,
                            double* intercepts);

    /// Raises the padded `peaks` to the columns' largest magnitudes. False if one is not finite.
    bool (*find_peaks)(const Rows&, Tile scratch, double* peaks);

    /// Adds the squares of as much of each entry as rounding its uncentred value could explain.
    void (*add_rounding)(const Rows&, Tile scratch, double* squares);

    /// Folds the rows into an upper triangle by Householder reflections.
    void (*add_to_triangle)(const Rows&, Tile scratch, Tile triangle);
    void (*merge_triangle)(Tile spent, Tile triangle);

    /// Copies the rows into a tile of their own height.
    void (*copy)(const Rows&, Tile out);

    /// The sum of the squared products of the rows with a padded vector.
    double (*squared_residual)(const Rows&, Tile scratch, const double* coefficients);

    /// Adds the scores to their clusters' rows of `sums`, or else to the lower triangle of a Gram
    /// matrix, or folds them into a triangle. Rows without codes count as group 0.
    void (*add_scores)(const Rows&, const Scoring&, Tile scratch, Tile sums);

    /// The same for each window's sum of `cells`, scaled and over the root of the width. Here
    /// `scratch` has the cells' columns, and at least two rows.
    void (*add_windows)(Tile cells, const Windows&, const Scoring&, Tile scratch, Tile sums);
};

/// Whether a sum of squares of this size has neither overflowed nor underflowed.
template <class V>
PARTIALMIN_INLINE auto is_safe_square(V square) {
    return square > 1e-140 && square < 1e140;
}

}  // namespace partialmin::kernels
