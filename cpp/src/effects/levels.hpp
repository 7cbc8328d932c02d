// Rows against the levels of several factors, which are numbered one factor after another.
#pragma once

#include "effects/cell_layout.hpp"

namespace partialmin {

/// Each level's weighted sum of the rows, and each column's weighted sum of squares.
void sum_by_level(Matrix rows, Factors factors, const double* weights, MutableMatrix sums,
                  double* squares, Workspace& workspace);

/// Each factor's part of a table that has a row for every level.
template <class T>
std::vector<kernels::LevelTable<T>> split_by_factor(Factors factors, T* values, Index stride) {
    std::vector<kernels::LevelTable<T>> tables;
    for (const Partition* factor : factors) {
        tables.push_back({factor->codes(), values, stride, factor->groups()});
        values += factor->groups() * stride;
    }
    return tables;
}

/// Sets `out`, which may be `rows`, to each row less its entry of one table after another.
void subtract_by_level(Matrix rows, std::span<const kernels::LevelTable<const double>> tables,
                       MutableMatrix out);

/// Numbers the sets of levels that rows of some weight connect, in the order of their first levels.
void find_connected_sets(Factors factors, const double* weights, Code* sets);

/// The rows of some weight that are alone in a level, or are so once other such rows have gone, in
/// rising order. The cost is linear, however long the chain of them.
std::vector<Index> find_singletons(Factors factors, const double* weights);

Index count_levels(Factors factors);

}  // namespace partialmin
