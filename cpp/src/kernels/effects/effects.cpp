// Passes over rows, cells and a sparse triangle, for several fixed effects.
#include "kernels/base/simd.hpp"
#include "kernels/effects/table.hpp"

namespace partialmin::kernels {
namespace {

PARTIALMIN_INLINE const double* row_of(Matrix matrix, Index row) {
    return static_cast<const double*>(matrix.data) + row * matrix.row_stride;
}

PARTIALMIN_INLINE double* row_of(MutableMatrix matrix, Index row) {
    return static_cast<double*>(matrix.data) + row * matrix.row_stride;
}

void add_by_level(Matrix rows, const Code* codes, const double* weights, MutableMatrix sums) {
    for_each_piece(rows.columns, [=]<int N>(Index at) {
        for (Index row = 0; row < rows.rows; ++row) {
            const auto values = load<double, N>(row_of(rows, row) + at);
            double* sum = row_of(sums, codes[row]) + at;
            store(sum, load<double, N>(sum) + (weights ? weights[row] * values : values));
        }
    });
}

void add_squares(Matrix rows, const double* weights, double* squares) {
    for_each_piece(rows.columns, [=]<int N>(Index at) {
        Vec<double, N> sum{};
        for (Index row = 0; row < rows.rows; ++row) {
            prefetch(row_of(rows, row) + at, scan_lead);
            const auto values = load<double, N>(row_of(rows, row) + at);
            sum += (weights ? weights[row] * values : values) * values;
        }
        store(squares + at, load<double, N>(squares + at) + sum);
    });
}

void subtract_by_level(MutableMatrix rows, const Code* codes, Matrix effects) {
    for_each_piece(rows.columns, [=]<int N>(Index at) {
        for (Index row = 0; row < rows.rows; ++row) {
            double* values = row_of(rows, row) + at;
            prefetch(values, scan_lead);
            const auto effect = load<double, N>(row_of(effects, codes[row]) + at);
            store(values, load<double, N>(values) - effect);
        }
    });
}

/// Calls body(table, column) for each panel of x. The table has a vector for each row, and a spare
/// one of zeros. Whole, aligned vectors cost the same whatever the number of columns in them.
template <int N = lanes<double>, class Body>
void for_each_panel(Matrix x, Workspace& workspace, const Body& body, Index column = 0) {
    for (; x.columns - column > N / 2; column += N) {
        const Workspace::Scope scope(workspace);
        auto* table = workspace.zeros<double>((x.rows + 1) * N);
        const Index count = min<Index>(N, x.columns - column);
        for (Index row = 0; row < x.rows; ++row) {
            if (count == N) {
                store(table + row * N, load<double, N>(row_of(x, row) + column));
            } else {
                copy(table + row * N, row_of(x, row) + column, count);
            }
        }
        body.template operator()<N>(table, column);
    }
    if constexpr (N > 1) for_each_panel<N / 2>(x, workspace, body, column);
}

template <int N>
PARTIALMIN_INLINE void put(MutableMatrix out, Index row, Index column, Vec<double, N> values) {
    if (column + N <= out.columns) return store(row_of(out, row) + column, values);
    double buffer[N];
    store(buffer, values);
    copy(row_of(out, row) + column, buffer, out.columns - column);
}

/// Notes how far each cell's sum lies above the first cell's, and returns the mean of that.
/// The first cell is the heaviest, and so its weight multiplies no rounding error.
template <int N, class Factors>
PARTIALMIN_INLINE Vec<double, N> find_rises(const CellView& cells, Factors factors, Index group,
                                            const double* x, double* rises) {
    const auto sum_at = [&](Index cell) {
        const Code* levels = cells.cell_levels + cell * factors;
        auto sum = load<double, N>(x + Index{levels[0]} * N);
        for (Index k = 1; k < factors; ++k) sum += load<double, N>(x + Index{levels[k]} * N);
        return sum;
    };
    const Index first = cells.offsets[group];
    const Index count = cells.offsets[group + 1] - first;
    Vec<double, N> total{};
    if (count == 0) return total;
    const auto heaviest = sum_at(first);
    store(rises, total);
    for (Index at = 1; at < count; ++at) {
        const auto rise = sum_at(first + at) - heaviest;
        store(rises + at * N, rise);
        total += cells.weights[first + at] * rise;
    }
    return total * cells.inverse_totals[group];
}

void multiply(const CellView& view, Index first, Index last, Matrix x, MutableMatrix out,
              Workspace& workspace) {
    for_each_panel(x, workspace, [&]<int N>(const double* table, Index column) {
        const CellView cells = view;
        auto* sums = workspace.zeros<double>((x.rows + 1) * N);
        auto* rises = workspace.take<double>(cells.largest_group * N);
        with_constant<3>(cells.factors, [=](auto factors) {
            for (Index group = first; group < last; ++group) {
                const auto mean = find_rises<N>(cells, factors, group, table, rises);
                const double* rise = rises;
                for (Index cell = cells.offsets[group]; cell < cells.offsets[group + 1]; ++cell) {
                    const auto term = cells.weights[cell] * (load<double, N>(rise) - mean);
                    rise += N;
                    for (Index k = 0; k < factors; ++k) {
                        double* sum = sums + Index{cells.cell_levels[cell * factors + k]} * N;
                        store(sum, load<double, N>(sum) + term);
                    }
                }
            }
        });
        for (Index row = 0; row < x.rows; ++row) {
            put<N>(out, row, column, load<double, N>(sums + row * N));
        }
    });
}

void find_drifts(const CellView& cells, Matrix x, MutableMatrix out, Workspace& workspace) {
    for_each_panel(x, workspace, [&]<int N>(const double* table, Index column) {
        auto* rises = workspace.take<double>(cells.largest_group * N);
        with_constant<3>(cells.factors, [=](auto factors) {
            for (Index group = 0; group < out.rows; ++group) {
                put<N>(out, group, column, find_rises<N>(cells, factors, group, table, rises));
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

constinit const Effects PARTIALMIN_ISA::effects = {add_by_level, add_squares, subtract_by_level,
                                                   multiply,     find_drifts, solve};

}  // namespace partialmin::kernels
