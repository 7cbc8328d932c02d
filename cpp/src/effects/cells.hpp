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

    /// The effects of all the factors: those of the groups that centre H x, and then x.
    /// A group with no weight gets 0.
    void extend(Matrix x, MutableMatrix out, Workspace& workspace) const;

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
