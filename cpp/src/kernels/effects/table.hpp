// The kernels of several fixed effects.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// Weighted cells, sorted into groups. Each cell has a level of each of `factors` factors.
struct CellView {
    Index levels;  ///< Of all the factors together. A cell may also name the spare level `levels`.
    Index factors;
    Index largest_group;
    const Index* offsets;
    const Code* cell_levels;
    const double* weights;
    const double* inverse_totals;  ///< Of each group's weight.
};

/// L D L', where column k of L has a 1 in row pivots[k], and rows that are no pivot have no column.
struct CholeskyView {
    Index columns;
    const Code* pivots;
    const Index* offsets;
    const Code* rows;
    const double* values;
    const double* inverse_diagonal;
};

/// Every matrix here holds doubles, and has adjacent columns.
struct Effects {
    /// Adds each weighted row to the sums of its level.
    void (*add_by_level)(Matrix rows, const Code*, const double* weights, MutableMatrix sums);
    void (*add_squares)(Matrix rows, const double* weights, double* squares);
    void (*subtract_by_level)(MutableMatrix rows, const Code*, Matrix effects);

    /// Gives each cell of groups [first, last) its levels' sum of x, centres that within the group,
    /// and totals it by level.
    void (*multiply)(const CellView&, Index first, Index last, Matrix x, MutableMatrix out,
                     Workspace&);

    /// How far each group's mean of that sum lies above its first cell's.
    void (*find_drifts)(const CellView&, Matrix x, MutableMatrix out, Workspace&);

    void (*solve)(const CholeskyView&, Matrix b, MutableMatrix out, Workspace&);
};

}  // namespace partialmin::kernels
