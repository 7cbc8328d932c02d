// What is left of several fixed effects once one factor, whose levels are "groups", is eliminated.
//
// With H the indicators of the other factors and Q the projection on the groups, that is the Schur
// complement S = H'W(I - Q)H. Its rows and columns are those factors' levels, one after another.
#pragma once

#include <optional>

#include "effects/cell_layout.hpp"
#include "effects/sparse_matrix.hpp"

namespace partialmin {

/// A layout of cells with their weights.
///
/// A product centres sums that exist only while a group is visited, so it needs no stored centres.
class Cells {
public:
    /// Requires non-negative weights that the layout serves, or null.
    Cells(std::shared_ptr<const CellLayout> layout, const double* weights);

    [[nodiscard]] const CellLayout& layout() const { return *layout_; }
    [[nodiscard]] Index levels() const { return layout_->levels(); }
    [[nodiscard]] Index groups() const { return layout_->groups(); }
    [[nodiscard]] Index count() const { return layout_->count(); }
    [[nodiscard]] double weight_of(Index cell) const { return weights_[cell]; }

    /// levels() + 1 entries, of which the last is spare. Exactly 0 for a level that S ignores.
    [[nodiscard]] const double* diagonal() const { return diagonal_.data(); }

    /// For a pass over the cells in which each part keeps a table of the levels.
    [[nodiscard]] int affordable_parts() const;

    /// out = S x.
    void multiply(Matrix x, MutableMatrix out, Workspace& workspace) const;

    /// Finds what the groups leave of z, and sets `sums` and `squares` to its weighted sums by
    /// level and of squares. A group's row of `centres` gets its heaviest row of z, and then how
    /// far its mean lies above that: two terms keep the digits of a large level. With no weight it
    /// gets 0.
    void gather(Matrix z, const double* weights, MutableMatrix centres, MutableMatrix sums,
                double* squares, Workspace& workspace) const;

    /// Sets `out`, which may be z, to (I - Q)(z - H x). The `centres` of z become those of z - H x.
    /// The factors must be those of the layout.
    void subtract(Matrix z, Factors factors, MutableMatrix centres, Matrix x, MutableMatrix out,
                  Workspace& workspace) const;

    /// S, in which groups of over `widest` cells count on the diagonal alone. Empty if that has
    /// more than `most` entries.
    [[nodiscard]] std::optional<SparseMatrix> form(Index widest, Index most) const;

    /// About how many steps form() takes.
    [[nodiscard]] Index cost_to_form(Index widest) const;

private:
    void weigh_group(Index group, double* diagonal, double* tallies);
    void add_column_of_group(Code level, Index factor, Index group, SparseSum& column) const;

    [[nodiscard]] kernels::CellView view() const;

    std::shared_ptr<const CellLayout> layout_;
    Room<double> weights_;
    Room<kernels::GroupWeight> group_weights_;
    std::vector<double> diagonal_;
};

}  // namespace partialmin
