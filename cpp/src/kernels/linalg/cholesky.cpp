#include "kernels/linalg/cholesky.hpp"

#include "base/interrupt.hpp"

namespace partialmin::kernels::PARTIALMIN_ISA {
namespace {

constexpr Index panel_rows = 32;

/// An odd number of cache lines, so that a column spreads over all the cache's sets.
Index odd_stride(Index columns) {
    return padded(columns) | padded(1);
}

}  // namespace

Cholesky::Cholesky(Index most_rows, Workspace& workspace)
    : rows_{workspace.take<double>(most_rows * odd_stride(most_rows))},
      inverse_pivots_(workspace.take<double>(most_rows)) {}

Tile Cholesky::start(Index size) {
    rows_ = {rows_.data, size, size, odd_stride(size)};
    for (Index row = 0; row < size; ++row) store(rows_[row] + vector_start(row), Doubles{});
    return rows_;
}

bool Cholesky::factorise(double least_share) {
    // Until its row is eliminated, each entry holds the least pivot that will do.
    for (Index row = 0; row < rows_.rows; ++row) {
        inverse_pivots_[row] = max(-least_share * rows_[row][row], 0.0);
    }
    for (Index end = rows_.rows; end > 0;) {
        if (end >= 128) check_interrupt();
        const Index first = (end - 1) / panel_rows * panel_rows;
        for (Index row = end - 1; row >= first; --row) {
            if (!eliminate(row, rows_.slice(row + 1, end - row - 1))) return false;
        }
        add_lower_gram({rows_[first], end - first, first, rows_.stride}, rows_);
        end = first;
    }
    return true;
}

bool Cholesky::eliminate(Index row, Tile later_rows) {
    double components[panel_rows];
    for (Index i = 0; i < later_rows.rows; ++i) components[i] = later_rows[i][row];
    double* entries = rows_[row];
    const Index last = vector_start(row);
    const auto own = static_cast<int>(row - last);
    const Doubles corner = load(entries + last) + combine_rows(later_rows, components, last);
    const double pivot = -corner[own];
    if (!(pivot > inverse_pivots_[row])) return false;
    const double inverse = inverse_pivots_[row] = 1 / sqrt(pivot);
    store(entries + last, keep_first(corner * -inverse, own));

    constexpr int ways = 4;
    Index at = 0;
    for (; at + ways * step <= last; at += ways * step) {
        Doubles sums[ways];
        for (int way = 0; way < ways; ++way) sums[way] = load(entries + at + way * step);
        for (Index i = 0; i < later_rows.rows; ++i) {
            for (int way = 0; way < ways; ++way) {
                sums[way] =
                    mul_add(splat(components[i]), load(later_rows[i] + at + way * step), sums[way]);
            }
        }
        for (int way = 0; way < ways; ++way) store(entries + at + way * step, sums[way] * -inverse);
    }
    for (; at < last; at += step) {
        const Doubles sum = load(entries + at) + combine_rows(later_rows, components, at);
        store(entries + at, sum * -inverse);
    }
    return true;
}

void Cholesky::solve(double* values) const {
    const Tile rows = rows_;
    // Each entry is left undivided by its pivot, which the second pass makes up for.
    for (Index row = rows.rows - 1; row > 0; --row) {
        add_multiple(values, -values[row] * inverse_pivots_[row], rows[row], row);
    }
    for (Index row = 0; row < rows.rows; ++row) {
        const double inverse = inverse_pivots_[row];
        values[row] = (values[row] * inverse - dot(rows[row], values, row)) * inverse;
    }
}

}  // namespace partialmin::kernels::PARTIALMIN_ISA
