#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/huge_pages.hpp"
#include "base/thread_pool.hpp"
#include "groups/partition.hpp"
#include "kernels/effects/table.hpp"

namespace partialmin {

using Factors = std::span<const Partition* const>;

/// Unlike a vector it is not zeroed first, so each page is first touched by its own thread.
template <class T>
using Room = std::unique_ptr<T[]>;  // NOLINT(*-avoid-c-arrays)

template <class T>
Room<T> make_room(Index count) {
    return Room<T>(with_huge_pages(new T[count], count));
}

/// The rows sorted by the first factor, whose levels are "groups", with those that have the same
/// levels of the other factors merged into cells. Those are numbered one factor after another.
///
/// A factor that is constant within a group drops out when the group is centred, so there the cells
/// name the spare level `levels()` instead. A group of one cell keeps none.
class CellLayout {
public:
    /// Requires two factors and fewer than 2^31 - 1 levels. Rows of weight 0 are in no cell, and
    /// the layout serves any weights with the same zeros.
    CellLayout(Factors factors, const double* weights);

    [[nodiscard]] Index rows() const { return row_offsets_[groups_]; }
    [[nodiscard]] Index groups() const { return groups_; }
    [[nodiscard]] Index factors() const { return factors_; }
    [[nodiscard]] Index levels() const { return first_levels_.back(); }
    [[nodiscard]] Index count() const { return count_; }
    [[nodiscard]] Index largest_group() const { return largest_group_; }

    [[nodiscard]] Range levels_of_factor(Index factor) const {
        return {first_levels_[factor], first_levels_[factor + 1]};
    }

    /// Cells are numbered below rows(), with gaps. Any has `lookahead` readable ones after it.
    [[nodiscard]] const kernels::CellRange& cells_of(Index group) const { return cells_[group]; }
    [[nodiscard]] Index count_of(Index group) const {
        return cells_[group].last - cells_[group].first;
    }
    [[nodiscard]] const Code* levels_of(Index cell) const { return &levels_[cell * factors_]; }

    /// For each factor, the level that all of the group's rows have, or else the spare one.
    [[nodiscard]] const Code* shared_levels(Index group) const {
        return &shared_levels_[group * factors_];
    }

    [[nodiscard]] kernels::SortedRows sorted_rows() const {
        return {row_offsets_.get(), sorted_rows_.get(), places_.get()};
    }

    /// The groups that fall to a part, so that all parts have about as many rows.
    [[nodiscard]] Range share_of_groups(int part, int parts) const;

    /// Sets the entries of the group's cells to the total weight of their rows.
    void weigh_cells(Index group, const double* weights, double* totals) const;

private:
    class Buckets;
    class Merger;

    Index groups_;
    Index factors_;
    Index count_ = 0;
    Index largest_group_ = 0;
    std::vector<Index> first_levels_{0};
    Room<Index> row_offsets_;  ///< Where each group starts among the sorted rows.
    Room<Index> sorted_rows_;  ///< Null if the rows came sorted.
    Room<Code> places_;        ///< Each sorted row's cell within its group, or -1.
    Room<kernels::CellRange> cells_;
    Room<Code> levels_;
    Room<Code> shared_levels_;
};

}  // namespace partialmin
