// Moving values between rows of a matrix and their segments' rows of a table.
//
// These are the only loops of a segment operation that depend on the number of columns.
#pragma once

#include "kernels/base/simd.hpp"
#include "kernels/lists/columns_table.hpp"

namespace partialmin::kernels {
namespace {

/// Calls body(width), with the commonest numbers of heads as constants.
template <class Body>
PARTIALMIN_INLINE void with_heads(Index width, const Body& body) {
    with_one_of(std::integer_sequence<Index, 0, 1, 2, 3, 7>{}, width, body);
}

/// The larger value, or NaN if either is.
struct Highest {
    template <int N, class T>
    PARTIALMIN_INLINE static Vec<T, N> read(const T* from) {
        return load<T, N>(from);
    }

    template <class V>
    PARTIALMIN_INLINE static V combine(V peak, V value) {
        const V higher = max(peak, value);
        return value != value ? value : higher;  // NOLINT(*-redundant-expression)
    }
};

/// The sum, in doubles.
struct Total {
    template <int N, class T>
    PARTIALMIN_INLINE static Vec<double, N> read(const T* from) {
        return load_doubles<N>(from);
    }

    template <class V>
    PARTIALMIN_INLINE static V combine(V sum, V value) {
        return sum + value;
    }
};

/// Calls visit(i, table row of the segment of row first + i), with later table rows on their way.
template <class Entry, class Width, class Visitor>
PARTIALMIN_INLINE void for_each_table_row(const ColumnPass& pass, Index first, Index rows,
                                          Entry* table, Width width, const Visitor& visit) {
    constexpr Index near_bytes = Index{32} << 10;
    const Code* codes = pass.codes + first;
    const Index base = pass.first_segment;
    const bool is_far =
        pass.offsets == nullptr && pass.segments * width * Index{sizeof(Entry)} > near_bytes;
    for (Index row = 0; row < rows; ++row) {
        if (is_far) prefetch_values(table, codes[row + lookahead] * width, width);
        visit(row, table + (codes[row] - base) * width);
    }
}

/// Folds rows of one segment in registers, where a row need not wait for the one before.
template <class Fold, class T, class Width, class Entry>
PARTIALMIN_INLINE void fold_run(const T* values, Index rows, Width width, Entry* entries) {
    for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
        const auto read = [&](Index row) {
            return Fold::template read<N>(values + row * width + at);
        };
        auto result = load<Entry, N>(entries + at);
        Index row = 0;
        for (; row + 4 <= rows; row += 4) {
            result =
                Fold::combine(result, Fold::combine(Fold::combine(read(row), read(row + 1)),
                                                    Fold::combine(read(row + 2), read(row + 3))));
        }
        for (; row < rows; ++row) result = Fold::combine(result, read(row));
        store(entries + at, result);
    });
}

/// Folds the values of the pass's rows from `first` on into their segments' rows of the table.
template <class Fold, class T, class Entry>
[[gnu::noinline]] void fold(const ColumnPass& pass, Index first, Index rows, const T* values,
                            Entry* table) {
    // The end of a run is a branch that cannot be predicted, and costs as much as so many rows.
    constexpr Index shortest_run = 12;
    const Code* codes = pass.codes + first;
    const bool has_runs =
        pass.offsets != nullptr && rows >= shortest_run * (codes[rows - 1] - codes[0] + Index{1});
    with_heads(pass.problem.x.columns, [&](auto width) {
        if (has_runs) {
            for (Index row = 0; row < rows;) {
                const Index end = min(pass.offsets[codes[row] + 1] - first, rows);
                fold_run<Fold>(values + row * width, end - row, width,
                               table + (codes[row] - pass.first_segment) * width);
                row = end;
            }
            return;
        }
        const auto visit = [=](Index row, Entry* entries) __attribute__((always_inline)) {
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                const auto value = Fold::template read<N>(values + row * width + at);
                store(entries + at, Fold::combine(load<Entry, N>(entries + at), value));
            });
        };
        for_each_table_row(pass, first, rows, table, width, visit);
    });
}

/// Gives each of the pass's rows from `first` on a copy of its segment's levels.
template <class T>
[[gnu::noinline]] void spread_levels(const ColumnPass& pass, Index first, Index rows, T* values) {
    with_heads(pass.problem.x.columns, [&](auto width) {
        const auto visit = [=](Index row, const T* levels) __attribute__((always_inline)) {
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                store(values + row * width + at, load<T, N>(levels + at));
            });
        };
        for_each_table_row(pass, first, rows, static_cast<const T*>(pass.levels), width, visit);
    });
}

}  // namespace
}  // namespace partialmin::kernels
