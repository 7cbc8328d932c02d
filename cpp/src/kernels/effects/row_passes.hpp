// Passes over the rows of a table of doubles, for several fixed effects.
#pragma once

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

/// N values may lie across two lines. The second-level cache can wait for more lines at once.
template <int N>
PARTIALMIN_INLINE void prefetch_piece(const double* base, Index at) {
    prefetch<2>(base, at * Index{sizeof(double)});
    if (N > 1) prefetch<2>(base, (at + N - 1) * Index{sizeof(double)});
}

template <int N, class T>
PARTIALMIN_INLINE T* entry_for(const LevelTable<T>* tables, Index k, Index row, Index column) {
    const LevelTable<T> table = tables[k];
    if (table.levels > cached_levels) {
        prefetch_piece<N>(table.values, table.codes[row + lookahead] * table.stride + column);
    }
    return table.values + table.codes[row] * table.stride + column;
}

inline void add_by_level(Matrix rows, Index first, Index last, const LevelTable<double>* sums,
                         Index tables, const double* weights, double* squares) {
    for_each_piece(rows.columns, [=]<int N>(Index at) {
        Vec<double, N> sum_of_squares{};
        for (Index row = first; row < last; ++row) {
            prefetch<2>(row_of(rows, row) + at, scan_lead);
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

inline void subtract_by_level(Matrix rows, Index first, Index last,
                              const LevelTable<const double>* effects, Index tables,
                              MutableMatrix out) {
    with_constant<4>(tables, [=](auto count) {
        for_each_piece(rows.columns, [=]<int N>(Index at) {
            for (Index row = first; row < last; ++row) {
                prefetch<2>(row_of(rows, row) + at, scan_lead);
                prefetch<2>(row_of(out, row) + at, scan_lead);
                auto values = load<double, N>(row_of(rows, row) + at);
                for (Index k = 0; k < count; ++k) {
                    values -= load<double, N>(entry_for<N>(effects, k, row, at));
                }
                store(row_of(out, row) + at, values);
            }
        });
    });
}

/// Terms take turns on a few rows at a time, so that each has a tight loop.
inline void pass_terms(const TermPass& pass, Index first, Index last, double* squares) {
    constexpr Index height = 64;
    for (; first < last; first += height) {
        const Index count = min(height, last - first);
        for_each_piece(pass.rows.columns, [&pass, first, count, squares]<int N>(Index at) {
            Vec<double, N> values[height];
            const Matrix rows = pass.rows;
            for (Index i = 0; i < count; ++i) {
                if (rows.data) prefetch<2>(row_of(rows, first + i) + at, scan_lead);
                values[i] =
                    rows.data ? load<double, N>(row_of(rows, first + i) + at) : Vec<double, N>{};
            }
            for (Index k = 0; k < pass.source_count; ++k) {
                const TermTable<const double> term = pass.sources[k];
                for (Index i = 0; i < count; ++i) {
                    const auto entry = load<double, N>(entry_for<N>(&term.table, 0, first + i, at));
                    values[i] -= term.multipliers ? term.multipliers[first + i] * entry : entry;
                }
            }
            const MutableMatrix out = pass.out;
            Vec<double, N> sum_of_squares{};
            for (Index i = 0; i < count; ++i) {
                const auto rest = values[i];
                if (out.data) {
                    prefetch<2>(row_of(out, first + i) + at, scan_lead);
                    store(row_of(out, first + i) + at, rest);
                }
                if (pass.weights) values[i] *= pass.weights[first + i];
                sum_of_squares += values[i] * rest;
            }
            store(squares + at, load<double, N>(squares + at) + sum_of_squares);
            for (Index k = 0; k < pass.target_count; ++k) {
                const TermTable<double> term = pass.targets[k];
                for (Index i = 0; i < count; ++i) {
                    double* sum = entry_for<N>(&term.table, 0, first + i, at);
                    const auto added =
                        term.multipliers ? term.multipliers[first + i] * values[i] : values[i];
                    store(sum, load<double, N>(sum) + added);
                }
            }
        });
    }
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
        return numbers ? numbers[at + sorted_lookahead] : at + sorted_lookahead;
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
inline void gather(const CellView& view, const SortedRows& sorted, Index first, Index last,
                   Matrix z, const double* weights, MutableMatrix centres, MutableMatrix sums,
                   double* squares) {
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

inline void add_products(Matrix a, Matrix b, double* products) {
    for_each_piece(a.columns, [=]<int N>(Index at) {
        Vec<double, N> sum{};
        for (Index row = 0; row < a.rows; ++row) {
            sum += load<double, N>(row_of(a, row) + at) * load<double, N>(row_of(b, row) + at);
        }
        store(products + at, load<double, N>(products + at) + sum);
    });
}

inline void mix(MutableMatrix a, const double* kept, Matrix b, const double* added) {
    for_each_piece(a.columns, [=]<int N>(Index at) {
        const auto of_a = load<double, N>(kept + at);
        const auto of_b = load<double, N>(added + at);
        for (Index row = 0; row < a.rows; ++row) {
            double* own = row_of(a, row) + at;
            store(own, of_a * load<double, N>(own) + of_b * load<double, N>(row_of(b, row) + at));
        }
    });
}

}  // namespace
}  // namespace partialmin::kernels
