// Passes over cells and a sparse triangle, for several fixed effects.
#include "kernels/base/simd.hpp"
#include "kernels/effects/row_passes.hpp"
#include "kernels/effects/table.hpp"

namespace partialmin::kernels {
namespace {

/// Calls body(table, column) for each panel of x. The table has Slots vectors for each row, and for
/// a spare one: the row's values, then zeros. Whole, aligned vectors cost the same whatever the
/// number of columns in them.
template <int Slots = 1, int N = lanes<double>, class Body>
void for_each_panel(Matrix x, Workspace& workspace, const Body& body, Index column = 0) {
    for (; x.columns - column > N / 2; column += N) {
        const Workspace::Scope scope(workspace);
        auto* table = workspace.take<double>((x.rows + 1) * Slots * N);
        const Index count = min<Index>(N, x.columns - column);
        for (Index row = 0; row <= x.rows; ++row) {
            double* entry = table + row * Slots * N;
            for (Index slot = 0; slot < Slots; ++slot) store(entry + slot * N, Vec<double, N>{});
            if (row == x.rows) break;
            if (count == N) {
                store(entry, load<double, N>(row_of(x, row) + column));
            } else {
                for (Index at = 0; at < min<Index>(count, N); ++at) {
                    entry[at] = row_of(x, row)[column + at];
                }
            }
        }
        body.template operator()<N>(table, column);
    }
    if constexpr (N > 1) for_each_panel<Slots, N / 2>(x, workspace, body, column);
}

template <int N>
PARTIALMIN_INLINE void put(MutableMatrix out, Index row, Index column, Vec<double, N> values) {
    if (column + N <= out.columns) return store(row_of(out, row) + column, values);
    double buffer[N];
    store(buffer, values);
    for (Index at = 0; at < min<Index>(out.columns - column, N); ++at) {
        row_of(out, row)[column + at] = buffer[at];
    }
}

/// The sum of the table's entries, which are Stride apart, for a level of each factor.
template <int N, int Stride, class Factors>
PARTIALMIN_INLINE Vec<double, N> sum_at(const double* table, const Code* levels, Factors factors) {
    auto sum = load<double, N>(table + Index{levels[0]} * Stride);
    for (Index k = 1; k < factors; ++k) sum += load<double, N>(table + Index{levels[k]} * Stride);
    return sum;
}

/// Notes how far each cell's sum lies above `base`, and returns the mean of that. With the sum of
/// the heaviest cell for a base, that cell's weight multiplies no rounding error.
template <int N, int Stride, class Factors>
PARTIALMIN_INLINE Vec<double, N> find_rises(const CellView& cells, Factors factors, Index group,
                                            const double* table, Vec<double, N> base,
                                            double* rises) {
    const CellRange range = cells.ranges[group];
    Vec<double, N> total{};
    for (Index cell = range.first; cell < range.last; ++cell, rises += N) {
        const Code* levels = cells.cell_levels + cell * factors;
        prefetch<2>(table + Index{levels[lookahead * factors]} * Stride);
        const auto rise = sum_at<N, Stride>(table, levels, factors) - base;
        store(rises, rise);
        total += cells.weights[cell] * rise;
    }
    return total * cells.group_weights[group].inverse_total;
}

/// A level's total lies beside its x, so that one miss of the cache serves both.
void multiply(const CellView& view, Index first, Index last, Matrix x, MutableMatrix out,
              Workspace& workspace) {
    for_each_panel<2>(x, workspace, [&]<int N>(double* table, Index column) {
        const CellView cells = view;
        double* sums = table + N;
        auto* rises = workspace.take<double>(cells.largest_group * N);
        with_constant<3>(cells.factors, [=](auto factors) {
            for (Index group = first; group < last; ++group) {
                const CellRange range = cells.ranges[group];
                if (range.first == range.last) continue;
                prefetch_values(cells.weights, range.first + 256, 16);
                prefetch_values(cells.cell_levels, (range.first + 256) * factors, 16 * factors);
                const Index heaviest = cells.group_weights[group].heaviest;
                const auto base =
                    sum_at<N, 2 * N>(table, cells.cell_levels + heaviest * factors, factors);
                const auto mean = find_rises<N, 2 * N>(cells, factors, group, table, base, rises);
                // Additions to the spare level would each wait for the one before.
                const bool skips_first = cells.shared_levels[group * factors] != x.rows;
                const double* rise = rises;
                for (Index cell = range.first; cell < range.last; ++cell, rise += N) {
                    const auto term = cells.weights[cell] * (load<double, N>(rise) - mean);
                    for (Index k = 0; k < factors; ++k) {
                        if (k == 0 && skips_first) continue;
                        double* sum = sums + Index{cells.cell_levels[cell * factors + k]} * 2 * N;
                        store(sum, load<double, N>(sum) + term);
                    }
                }
            }
        });
        for (Index row = 0; row < x.rows; ++row) {
            put<N>(out, row, column, load<double, N>(sums + row * 2 * N));
        }
    });
}

void subtract_means(const CellView& view, Index first, Index last, Matrix x, MutableMatrix out,
                    Workspace& workspace) {
    for_each_panel(x, workspace, [&]<int N>(const double* table, Index column) {
        const CellView cells = view;
        auto* rises = workspace.take<double>(cells.largest_group * N);
        with_constant<2>(cells.factors, [=](auto factors) {
            for (Index group = first; group < last; ++group) {
                auto mean = sum_at<N, N>(table, cells.shared_levels + group * factors, factors);
                if (cells.ranges[group].first < cells.ranges[group].last) {
                    const Index heaviest = cells.group_weights[group].heaviest;
                    const auto base =
                        sum_at<N, N>(table, cells.cell_levels + heaviest * factors, factors);
                    mean += base + find_rises<N, N>(cells, factors, group, table, base, rises);
                }
                double means[N];
                store(means, mean);
                for (Index at = 0; at < min<Index>(out.columns - column, N); ++at) {
                    row_of(out, group)[column + at] -= means[at];
                }
            }
        });
    });
}

void solve(const CholeskyView& view, Matrix b, MutableMatrix out, Workspace& workspace) {
    for_each_panel(b, workspace, [=]<int N>(double* x, Index column) {
        const CholeskyView cholesky = view;
        for (Index k = 0; k < cholesky.columns; ++k) {
            const auto known = load<double, N>(x + Index{cholesky.pivots[k]} * N);
            for (Index at = cholesky.offsets[k]; at < cholesky.offsets[k + 1]; ++at) {
                double* later = x + Index{cholesky.rows[at]} * N;
                store(later, load<double, N>(later) - cholesky.values[at] * known);
            }
        }
        for (Index row = 0; row < b.rows; ++row) {
            store(x + row * N, load<double, N>(x + row * N) * cholesky.inverse_diagonal[row]);
        }
        for (Index k = cholesky.columns - 1; k >= 0; --k) {
            auto unknown = load<double, N>(x + Index{cholesky.pivots[k]} * N);
            for (Index at = cholesky.offsets[k]; at < cholesky.offsets[k + 1]; ++at) {
                unknown -= cholesky.values[at] * load<double, N>(x + Index{cholesky.rows[at]} * N);
            }
            store(x + Index{cholesky.pivots[k]} * N, unknown);
        }
        for (Index row = 0; row < b.rows; ++row) {
            put<N>(out, row, column, load<double, N>(x + row * N));
        }
    });
}

}  // namespace

constinit const Effects PARTIALMIN_ISA::effects = {
    add_by_level, subtract_by_level, pass_terms,     add_products, mix,
    gather,       multiply,          subtract_means, solve};

}  // namespace partialmin::kernels
