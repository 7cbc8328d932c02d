// The kernels of several fixed effects.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"

namespace partialmin::kernels {

/// A row of doubles for each level of a factor, and each row's level.
template <class T>
struct LevelTable {
    const Code* codes;
    T* values;
    Index stride;
    Index levels;
};

/// Each row takes its level's entry of the table so many times.
template <class T>
struct TermTable {
    LevelTable<T> table;
    const double* multipliers;  ///< Null stands for 1.
};

/// Rows less some terms, to be kept or summed into other terms.
struct TermPass {
    Matrix rows;  ///< Zeros if there is no data.
    const TermTable<const double>* sources;
    Index source_count;
    const TermTable<double>* targets;
    Index target_count;
    const double* weights;
    MutableMatrix out;  ///< May be the rows, or have no data.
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

/// The numbers of sorted rows go on for so many more.
constexpr Index sorted_lookahead = 64;

/// The rows behind some cells, sorted by group.
struct SortedRows {
    const Index* offsets;
    const Index* numbers;  ///< Null if the rows came sorted.
    const Code* places;    ///< Each one's cell within its group, or -1.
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
    /// Adds each weighted row in [first, last) to the sums of its levels, and totals squares.
    void (*add_by_level)(Matrix rows, Index first, Index last, const LevelTable<double>* sums,
                         Index tables, const double* weights, double* squares);
    void (*subtract_by_level)(Matrix rows, Index first, Index last,
                              const LevelTable<const double>* effects, Index tables,
                              MutableMatrix out);

    /// As pass_through_terms for rows [first, last), but adds to the sums and squares.
    void (*pass_terms)(const TermPass&, Index first, Index last, double* squares);

    /// As dot_columns and mix_columns.
    void (*add_products)(Matrix a, Matrix b, double* products);
    void (*mix)(MutableMatrix a, const double* kept, Matrix b, const double* added);

    /// As Cells::gather for groups [first, last), but adds to the sums and squares.
    void (*gather)(const CellView&, const SortedRows&, Index first, Index last, Matrix z,
                   const double* weights, MutableMatrix centres, MutableMatrix sums,
                   double* squares);

    /// Gives each cell of groups [first, last) its levels' sum of x, centres that within the group,
    /// and totals it by level.
    void (*multiply)(const CellView&, Index first, Index last, Matrix x, MutableMatrix out,
                     Workspace&);

    /// Takes from the row of each of those groups its mean of that sum.
    void (*subtract_means)(const CellView&, Index first, Index last, Matrix x, MutableMatrix out,
                           Workspace&);

    void (*solve)(const CholeskyView&, Matrix b, MutableMatrix out, Workspace&);
};

}  // namespace partialmin::kernels
