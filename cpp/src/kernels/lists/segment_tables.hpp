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
    template <class T>
    static constexpr T nothing = -infinity<T>;

    template <class V>
    PARTIALMIN_INLINE static V widen(V values) {
        return values;
    }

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
    template <class T>
    static constexpr T nothing = 0;

    template <class V>
    PARTIALMIN_INLINE static Doubles widen(V values) {
        return widen_and_fold(values);
    }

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
    constexpr Index near_bytes = Index{256} << 10;
    const Code* codes = pass.codes + first;
    if (pass.offsets != nullptr || pass.segments * width * Index{sizeof(Entry)} <= near_bytes) {
        const Index base = pass.first_segment;
        for (Index row = 0; row < rows; ++row) visit(row, table + (codes[row] - base) * width);
        return;
    }
    const bool may_straddle = (width & (width - 1)) != 0;
    for (Index row = 0; row < rows; ++row) {
        const Index ahead = codes[row + lookahead] * width;
        prefetch_values(table, ahead, width);
        if (may_straddle) prefetch(table + ahead + width - 1);
        visit(row, table + codes[row] * width);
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

/// The same for one column, whose values fill the lanes. It reads whole strides, out of the
/// `readable` values, so that the lengths of most runs make no difference to the branches.
template <class Fold, class T, class Entry>
PARTIALMIN_INLINE void fold_column(const T* values, Index rows, Index readable, Entry* entry) {
    constexpr int stride = 16;
    constexpr auto combine = [](auto a, auto b) { return Fold::combine(a, b); };
    const Vec<T> nothing = splat(Fold::template nothing<T>);
    const auto read_stride = [=](Index row, int count) __attribute__((always_inline)) {
        auto folded = Fold::widen(keep_first(load(values + row), count, nothing));
#pragma GCC unroll 8
        for (int at = lanes<T>; at < stride; at += lanes<T>) {
            const Vec<T> more = keep_first(load(values + row + at), count - at, nothing);
            folded = combine(folded, Fold::widen(more));
        }
        return folded;
    };
    auto folded = Fold::widen(nothing);
    Index row = 0;
    for (; row + stride < rows; row += stride) {
        prefetch(values + row, scan_lead);
        folded = combine(folded, read_stride(row, stride));
    }
    if (row + stride <= readable) {
        prefetch(values + row, scan_lead);
        folded = combine(folded, read_stride(row, static_cast<int>(rows - row)));
        row = rows;
    }
    Entry result = combine(*entry, reduce(folded, combine));
    for (; row < rows; ++row) result = combine(result, Entry{values[row]});
    *entry = result;
}

/// Folds the values of the pass's rows from `first` on into their segments' rows of the table.
template <class Fold, class T, class Entry>
[[gnu::noinline]] void fold(const ColumnPass& pass, Index first, Index rows, const T* values,
                            Entry* table) {
    const Index columns = pass.problem.x.columns;
    const Index lowest = pass.codes[first];
    const Index highest = pass.codes[first + rows - 1];
    // Ending a run costs as much as so many rows.
    const Index shortest_run = columns == 1 ? 4 : 12;
    const bool has_runs = pass.offsets != nullptr && rows >= shortest_run * (highest - lowest + 1);
    with_heads(columns, [&]<class Width>(Width width) {
        if (has_runs) {
            const Index* ends = pass.offsets + 1;
            Entry* entries = table + (lowest - pass.first_segment) * width;
            for (Index segment = lowest, row = 0; segment <= highest; ++segment, entries += width) {
                const Index end = min(ends[segment] - first, rows);
                if constexpr (std::is_same_v<Width, std::integral_constant<Index, 1>>) {
                    fold_column<Fold>(values + row, end - row, rows - row, entries);
                } else {
                    fold_run<Fold>(values + row * width, end - row, width, entries);
                }
                row = end;
            }
            return;
        }
        const auto visit = [=](Index row, Entry* entries) __attribute__((always_inline)) {
            if (width >= 4) prefetch_values(values, row * width + column_block, width);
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
