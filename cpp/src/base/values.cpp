#include "base/values.hpp"

#include <cmath>
#include <limits>

namespace partialmin {

constexpr double largest_double = std::numeric_limits<double>::max();

double column_norm(Tile tile, Index column) {
    double squares = 0;
    for (Index i = 0; i < tile.rows; ++i) squares += tile[i][column] * tile[i][column];
    return std::sqrt(squares);
}

bool all_finite(Numbers numbers, Index count) {
    return active_kernels().scans->all_within(numbers, count, -largest_double, largest_double);
}

bool all_finite(Matrix matrix) {
    const bool by_rows = matrix.has_adjacent_columns() && matrix.columns >= padded(1);
    for (Index at = 0; at < (by_rows ? matrix.rows : matrix.columns); ++at) {
        const Numbers line = by_rows ? matrix.row(at) : matrix.column(at);
        if (!all_finite(line, by_rows ? matrix.columns : matrix.rows)) return false;
    }
    return true;
}

bool all_non_negative(Numbers numbers, Index count) {
    return !numbers || active_kernels().scans->all_within(numbers, count, 0, largest_double);
}

}  // namespace partialmin
