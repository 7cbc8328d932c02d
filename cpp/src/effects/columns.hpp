// Arithmetic on tall tables of doubles in C order, where NumPy is slow if the columns are few.
#pragma once

#include <algorithm>

#include "base/thread_pool.hpp"
#include "base/workspace.hpp"

namespace partialmin {

/// Calls visit(first row, count) for stretches that stay in the cache while each column has a turn.
template <class Visitor>
void for_each_stretch(Range rows, Index columns, const Visitor& visit) {
    const Index height = std::max<Index>(16, 1024 / (columns + 1));
    for (Index first = rows.begin; first < rows.end; first += height) {
        visit(first, std::min(height, rows.end - first));
    }
}

/// The product of each column of `a` with the same column of `b`.
void dot_columns(Matrix a, Matrix b, double* products, Workspace& workspace);

/// Column j of `a` becomes kept[j] times itself, plus added[j] times column j of `b`.
void mix_columns(MutableMatrix a, const double* kept, Matrix b, const double* added);

/// Adds to `total` each of `count` vectors of its size, which start `stride` apart.
void add_up(double* total, const double* vectors, Index size, Index stride, int count);

/// Calls add(part, sums, squares) in parallel, each time on zeros of its own, and totals those.
/// There is a square for each column.
template <class Add>
void sum_in_parts(int parts, MutableMatrix sums, double* squares, Workspace& workspace,
                  const Add& add) {
    const Index size = sums.rows * sums.columns;
    const Tile other_sums = workspace.tile(parts - 1, size);
    // Each part's squares change with every group, so they lie well apart.
    const Tile all_squares = workspace.zero_tile(parts, sums.columns + 16);
    parallel_for(parts, [&](int part) {
        MutableMatrix own = sums;
        if (part > 0) own.data = other_sums[part - 1];
        std::fill_n(static_cast<double*>(own.data), size, 0.0);
        add(part, own, all_squares[part]);
    });
    add_up(static_cast<double*>(sums.data), other_sums.data, size, other_sums.stride, parts - 1);
    std::fill_n(squares, sums.columns, 0.0);
    add_up(squares, all_squares.data, sums.columns, all_squares.stride, parts);
}

}  // namespace partialmin
