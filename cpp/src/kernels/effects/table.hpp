// The kernels of several fixed effects.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

struct FactorView {
    const Code* codes;
    Index first_level;  ///< Among the levels of all the factors.
};

struct CellRange {
    Index first;
    Index last;
};

struct GroupWeight {
    Index heaviest;  ///< Of the group's cells.
    double inverse_total;
};

/// Weighted cells, sorted into groups, as in CellLayout.
struct CellView {
    Index factors;
    Index largest_group;
    const CellRange* ranges;
    const GroupWeight* group_weights;
    const Code* shared_levels;
    const Code* cell_levels;
    const double* weights;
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
    /// Adds each weighted row in [first, last) to the sums of its levels, and its squares to
    /// theirs.
    void (*add_by_level)(Matrix rows, Index first, Index last, const FactorView*, Index factors,
                         const double* weights, MutableMatrix sums, double* squares);
    void (*subtract_by_level)(MutableMatrix rows, Index first, Index last, const FactorView*,
                              Index factors, Matrix effects);

    /// As dot_columns and mix_columns.
    void (*add_products)(Matrix a, Matrix b, double* products);
    void (*mix)(MutableMatrix a, const double* kept, Matrix b, const double* added);

    /// Gives each cell of groups [first, last) its levels' sum of x, centres that within the group,
    /// and totals it by level.
    void (*multiply)(const CellView&, Index first, Index last, Matrix x, MutableMatrix out,
                     Workspace&);

    /// Sets the row of each of those groups to minus its mean of that sum.
    void (*centre)(const CellView&, Index first, Index last, Matrix x, MutableMatrix out,
                   Workspace&);

    void (*solve)(const CholeskyView&, Matrix b, MutableMatrix out, Workspace&);
};

}  // namespace partialmin::kernels
