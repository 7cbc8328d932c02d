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

/// A table of more levels is unlikely to stay in the second-level cache.
constexpr Index cached_levels = 8192;

/// N values may lie across two lines.
template <int N>
PARTIALMIN_INLINE void prefetch_piece(const double* base, Index at) {
    prefetch(base, at * Index{sizeof(double)});
    if (N > 1) prefetch(base, (at + N - 1) * Index{sizeof(double)});
}

template <int N, class T>
PARTIALMIN_INLINE T* entry_for(const LevelTable<T>* tables, Index k, Index row, Index column) {
    const LevelTable<T> table = tables[k];
    if (table.levels > cached_levels) {
        prefetch_piece<N>(table.values, table.codes[row + lookahead] * table.stride + column);
    }
    return table.values + table.codes[row] * table.stride + column;
}

void add_by_level(Matrix rows, Index first, Index last, const LevelTable<double>* sums,
                  Index tables, const double* weights, double* squares) {
    for_each_piece(rows.columns, [=]<int N>(Index at) {
        Vec<double, N> sum_of_squares{};
        for (Index row = first; row < last; ++row) {
            prefetch(row_of(rows, row) + at, scan_lead);
            const auto values = load<double, N>(row_of(rows, row) + at);
            const auto weighted = weights ? weights[row] * values : values;
            sum_of_squares += weighted * values;
            for (Index k = 0; k < tables; ++k) {
                double* sum = entry_for<N>(sums, k, row, at);
                store(sum, load<double, N>(sum) + weighted);
            }
        }
        store(squares + at, load<double, N>(squares + at) + sum_of_squares);
    });
}

void subtract_by_level(Matrix rows, Index first, Index last,
                       const LevelTable<const double>* effects, Index tables, MutableMatrix out) {
    with_constant<4>(tables, [=](auto count) {
        for_each_piece(rows.columns, [=]<int N>(Index at) {
            for (Index row = first; row < last; ++row) {
                prefetch(row_of(rows, row) + at, scan_lead);
                prefetch(row_of(out, row) + at, scan_lead);
                auto values = load<double, N>(row_of(rows, row) + at);
                for (Index k = 0; k < count; ++k) {
                    values -= load<double, N>(entry_for<N>(effects, k, row, at));
                }
                store(row_of(out, row) + at, values);
            }
        });
    });
}

/// The rows of one group, in their sorted order.
struct GroupRows {
    Index first;
    Index last;
    const Index* numbers;
    const double* weights;

    [[nodiscard]] PARTIALMIN_INLINE Index number(Index at) const {
        return numbers ? numbers[at] : at;
    }
    [[nodiscard]] PARTIALMIN_INLINE Index coming(Index at) const {
        return numbers ? numbers[at + lookahead] : at + 3 * lookahead;
    }
    [[nodiscard]] PARTIALMIN_INLINE double weight(Index at) const {
        return weights ? weights[number(at)] : 1;
    }

    /// The heaviest row's number, and the weight of all.
    [[nodiscard]] PARTIALMIN_INLINE Index find_heaviest(double& total) const {
        Index heaviest = first;
        total = weights ? 0 : static_cast<double>(last - first);
        double most = 0;
        for (Index at = first; weights && at < last; ++at) {
            prefetch_piece<1>(weights, coming(at));
            heaviest = weight(at) > most ? at : heaviest;
            most = max(most, weight(at));
            total += weight(at);
        }
        return number(heaviest);
    }
};

/// A group is read twice, but the second time from the cache. A factor that is constant within it
/// would get a sum of 0, so that is left out.
void gather(const CellView& view, const SortedRows& sorted, Index first, Index last, Matrix z,
            const double* weights, MutableMatrix centres, MutableMatrix sums, double* squares) {
    const CellView cells = view;
    for (Index group = first; group < last; ++group) {
        const GroupRows rows{sorted.offsets[group], sorted.offsets[group + 1], sorted.numbers,
                             weights};
        double total = 0;
        const Index heaviest = rows.find_heaviest(total);
        const Code* places = sorted.places;
        const Code* levels = cells.cell_levels + cells.ranges[group].first * cells.factors;
        const Code* shared = cells.shared_levels + group * cells.factors;
        for_each_piece(z.columns, [=]<int N>(Index column) {
            const auto values_at = [=](Index row) {
                return load<double, N>(row_of(z, row) + column);
            };
            const auto shift = total > 0 ? values_at(heaviest) : Vec<double, N>{};
            Vec<double, N> offset{};
            for (Index at = rows.first; total > 0 && at < rows.last; ++at) {
                prefetch_piece<N>(row_of(z, 0), rows.coming(at) * z.row_stride + column);
                const auto rise = values_at(rows.number(at)) - shift;
                offset += weights ? rows.weight(at) / total * rise : rise;
            }
            if (!weights && total > 0) offset /= total;
            store(row_of(centres, group) + column, shift);
            store(row_of(centres, group) + z.columns + column, offset);

            auto sum_of_squares = load<double, N>(squares + column);
            for (Index at = rows.first; at < rows.last; ++at) {
                const auto rest = values_at(rows.number(at)) - shift - offset;
                const auto weighted = rows.weight(at) * rest;
                sum_of_squares += weighted * rest;
                for (Index k = 0; places[at] >= 0 && k < cells.factors; ++k) {
                    if (shared[k] != sums.rows) continue;
                    double* sum = row_of(sums, levels[places[at] * cells.factors + k]) + column;
                    store(sum, load<double, N>(sum) + weighted);
                }
            }
            store(squares + column, sum_of_squares);
        });
    }
}

void add_products(Matrix a, Matrix b, double* products) {
    for_each_piece(a.columns, [=]<int N>(Index at) {
        Vec<double, N> sum{};
        for (Index row = 0; row < a.rows; ++row) {
            sum += load<double, N>(row_of(a, row) + at) * load<double, N>(row_of(b, row) + at);
        }
        store(products + at, load<double, N>(products + at) + sum);
    });
}

void mix(MutableMatrix a, const double* kept, Matrix b, const double* added) {
    for_each_piece(a.columns, [=]<int N>(Index at) {
        const auto of_a = load<double, N>(kept + at);
        const auto of_b = load<double, N>(added + at);
        for (Index row = 0; row < a.rows; ++row) {
            double* own = row_of(a, row) + at;
            store(own, of_a * load<double, N>(own) + of_b * load<double, N>(row_of(b, row) + at));
        }
    });
}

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
        prefetch(table + Index{levels[lookahead * factors]} * Stride);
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
    add_by_level, subtract_by_level, add_products, mix, gather, multiply, subtract_means, solve};

}  // namespace partialmin::kernels
