// What is left of several fixed effects once one factor, whose levels are "groups", is eliminated.
//
// With H the indicators of the other factors and Q the projection on the groups, that is the Schur
// complement S = H'W(I - Q)H. Its rows and columns are those factors' levels, one after another.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "effects/sparse_matrix.hpp"
#include "groups/partition.hpp"
#include "kernels/effects/table.hpp"

namespace partialmin {

using Factors = std::span<const Partition* const>;

/// The rows sorted by group, with those that have the same levels merged into cells.
///
/// A group's heaviest cell comes first. A factor that is constant within a group adds nothing to
/// S, so there the cells name a spare level instead, and a group of one cell keeps none.
///
/// A product centres sums that exist only while a group is visited, so it needs no stored centres.
class Cells {
public:
    /// Requires a factor, fewer than 2^31 - 1 levels, and weights that are null or non-negative.
    Cells(const Partition& groups, Factors factors, const double* weights);

    [[nodiscard]] Index levels() const { return levels_; }
    [[nodiscard]] Index groups() const { return std::ssize(inverse_totals_); }
    [[nodiscard]] Index count() const { return offsets_.back(); }

    /// levels() + 1 entries, of which the last is spare. Exactly 0 for a level that S ignores.
    [[nodiscard]] const double* diagonal() const { return diagonal_.data(); }

    /// out = S x.
    void multiply(Matrix x, MutableMatrix out, Workspace& workspace) const;

    /// Each group's mean of H x, or 0 if it has no weight.
    void find_means(Matrix x, MutableMatrix out, Workspace& workspace) const;

    /// S, in which groups of over `widest` cells count on the diagonal alone. Empty if that has
    /// more than `most` entries.
    [[nodiscard]] std::optional<SparseMatrix> form(Index widest, Index most) const;

    /// About how many steps form() takes.
    [[nodiscard]] Index cost_to_form(Index widest) const;

private:
    struct Scratch;

    void sort_rows(const Partition& groups, Factors factors, const double* weights);
    Index merge_group(Index first, Index last, Index to, Scratch& scratch);
    void finish_group(Index group, Index first, Index last, Scratch& scratch);
    void add_column_of_group(Code level, Index factor, Index group, SparseSum& column) const;

    [[nodiscard]] kernels::CellView view() const;
    [[nodiscard]] Code* levels_of(Index cell) const { return cell_levels_.get() + cell * factors_; }

    Index factors_;
    Index levels_ = 0;
    Index largest_group_ = 0;
    std::vector<Index> offsets_;
    // NOLINTBEGIN(*-avoid-c-arrays): a vector would zero them first.
    std::unique_ptr<Code[]> cell_levels_;
    std::unique_ptr<double[]> weights_;
    // NOLINTEND(*-avoid-c-arrays)
    std::vector<Code> heaviest_levels_;  ///< The true levels of each group's heaviest cell.
    std::vector<double> inverse_totals_;
    std::vector<double> diagonal_;
};

}  // namespace partialmin
