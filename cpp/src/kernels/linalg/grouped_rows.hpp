// Walking the Rows of a least-squares problem beside their groups' centres.
#pragma once

#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/linalg/table.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

/// RowPasses::add_gram for grouped rows of 1 to `widest_narrow` columns, without column scales.
void add_narrow_grouped_gram(const Rows& rows, Tile scratch, Tile gram);

void add_scores(const Rows& rows, const Scoring& scoring, Tile scratch, Tile sums);
void add_windows(Tile cells, const Windows& windows, const Scoring& scoring, Tile scratch,
                 Tile sums);

/// Adds the tile, which is spent, to the lower triangle of a Gram matrix or to a QR triangle.
void add_squares(Tile tile, bool as_triangle, Tile sums);

}  // namespace PARTIALMIN_ISA

namespace {

constexpr Index most_tile_rows = 256;
constexpr Index longest_stretch = 1024;

/// Whether a table of centres is too large to stay in the first-level cache.
PARTIALMIN_INLINE bool outgrows_cache(Index doubles) {
    return doubles * Index{sizeof(double)} > (Index{32} << 10);
}

/// Up to `longest_stretch` grouped rows, as doubles in adjacent columns. Pass it by value, so
/// that no store can seem to change it.
struct Stretch {
    Index rows;
    const double* a;
    Index stride;
    const double* b;
    const double* weights;  ///< Null for ones.
    const Code* codes;
    Centres a_centres;
    Centres b_centres;
    bool is_far;  ///< Whether the centres outgrow the first-level cache.

    /// The same, with what is known of the shifts as constants, which shortens the loops.
    template <bool HasOneShift>
    [[nodiscard]] PARTIALMIN_INLINE Stretch assuming() const {
        Stretch known = *this;
        known.a_centres.shift_stride = HasOneShift ? 0 : a_centres.stride;
        known.b_centres.shift_stride = HasOneShift ? 0 : b_centres.stride;
        return known;
    }

    /// Starts to fetch a later row, and its centres.
    template <class Width>
    PARTIALMIN_INLINE void look_ahead(Index row, Width width) const {
        prefetch_stream(a + row * stride, stride, width);
        if (!is_far) return;
        prefetch(b + row, scan_lead);
        const Code later = codes[row + lookahead];
        if (a_centres.shift_stride != 0) {
            prefetch_values(a_centres.shift(later), 0, 2 * width);
        } else {
            prefetch_values(a_centres.offset(later), 0, width);
        }
        prefetch(b_centres.offset(later));
    }
};

/// Room for what a Stretch cannot read where it lies.
class StretchReader {  // NOLINT(*-member-init): the buffers are written before they are read.
public:
    /// The tile has the height of the rows. Its first columns may receive those of A.
    PARTIALMIN_INLINE Stretch read(const Rows& rows, Tile tile) {
        Matrix a = rows.a;
        if (!a.has_adjacent_columns() || a.dtype != Dtype::float64) {
            pack(a, tile);
            a = tile.matrix();
        }
        const Stretch stretch{tile.rows,
                              static_cast<const double*>(a.data),
                              a.row_stride,
                              fetch(rows.b.column(0), tile.rows, targets_),
                              rows.weights ? fetch(rows.weights, tile.rows, weights_) : nullptr,
                              rows.codes,
                              rows.a_centres,
                              rows.b_centres,
                              outgrows_cache(rows.groups * rows.a_centres.stride)};
        return stretch;
    }

private:
    double targets_[longest_stretch];
    double weights_[longest_stretch];
};

/// Calls visit(stretch, tile, first row) on stretches that cover the rows.
template <class Visitor>
PARTIALMIN_INLINE void for_each_stretch(const Rows& rows, Tile scratch, const Visitor& visit) {
    StretchReader reader;
    const Index height = min(scratch.rows, longest_stretch);
    for (Index first = 0; first < rows.a.rows; first += height) {
        const Tile tile = scratch.slice(0, min(height, rows.a.rows - first));
        visit(reader.read(rows.slice(first, tile.rows), tile), tile, first);
    }
}

/// Adds a row's shifted b to its group's tally, with its weight if it has one.
template <bool IsWeighted>
PARTIALMIN_INLINE void add_to_tally(double* tally, double shifted, double weight) {
    const Vec<double, 2> terms = {IsWeighted ? weight * shifted : shifted, IsWeighted ? weight : 1};
    store(tally, load<double, 2>(tally) + terms);
    if constexpr (IsWeighted) tally[weighted_rows] += weight > 0 ? 1 : weightless_row;
}

}  // namespace
}  // namespace partialmin::kernels
