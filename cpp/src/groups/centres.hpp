// Group means, each held as a shift (a row of the group) plus an offset from it.
//
// Sums about a shift keep the digits of timestamps and prices, and make a column that is constant
// within groups vanish exactly. The layout of the centres is that of kernels::Projection.
#pragma once

#include <algorithm>
#include <optional>

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "kernels/groups/table.hpp"

namespace partialmin {

/// Whether products with weights that have this total could leave the range of doubles.
inline bool is_extreme_total(double total) {
    return total > 0 && (total < 1e-20 || total > 1e20);
}

/// A partition with the weights of its rows.
struct WeightedGroups {
    const Partition* partition;
    Numbers weights;          ///< Absent for equal weights.
    Numbers totals;           ///< One per group.
    const Index* shift_rows;  ///< One of each group's heaviest rows, or -1 if it has no weight.
    bool rescaled;            ///< Whether extreme weights were divided by that of their shift row.

    /// Empty if a weight is negative or not finite.
    static std::optional<WeightedGroups> make(const Partition& partition, Numbers weights,
                                              Workspace& workspace);

    [[nodiscard]] Index count() const { return partition->groups(); }
};

/// Centres for each of several threads to add its own rows to.
class PartialCentres {
public:
    PartialCentres(const WeightedGroups& groups, Index columns, int parts, Workspace& workspace);

    /// How many of `wanted` threads have enough rows to pay for centres of their own.
    static int affordable_parts(Index rows, Index groups, int wanted);
    static int affordable_parts(const Partition& partition, int wanted) {
        return affordable_parts(partition.rows(), partition.groups(), wanted);
    }

    /// The same memory, for fewer columns.
    [[nodiscard]] PartialCentres narrowed(Index columns) const {
        PartialCentres fewer = *this;
        fewer.columns_ = columns;
        return fewer;
    }

    [[nodiscard]] int parts() const { return parts_; }
    [[nodiscard]] double* operator[](int part) const { return data_ + part * size_; }

    /// Leaves the centres of z in part 0. Requires a panel.
    void find(Matrix z) const;

private:
    /// Adds the other parts' sums to those of part 0.
    void merge() const;
    void repair(Matrix z) const;

    const WeightedGroups& groups_;
    Index columns_;
    int parts_;
    Index size_;
    double* data_;
    bool* spoiled_;
};

/// The centres of a matrix of any layout.
double* find_centres(Matrix z, const WeightedGroups& groups, Workspace& workspace);

/// How many columns of a matrix the kernels can take at once.
template <class Void>
Index panel_width(const BasicMatrix<Void>& matrix) {
    return matrix.has_adjacent_columns() ? matrix.columns
                                         : std::min(matrix.columns, kernels::widest_panel);
}

}  // namespace partialmin
