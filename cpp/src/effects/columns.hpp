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

}  // namespace partialmin
