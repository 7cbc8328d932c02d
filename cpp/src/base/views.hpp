// Plain views of memory that someone else owns. Strides count elements, and may be negative or 0.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

/// Forbids an out-of-line copy, which the linker could share between instruction sets.
#define PARTIALMIN_INLINE [[gnu::always_inline]] inline

namespace partialmin {

using Index = std::int64_t;

/// A group's number. 32 bits halve the traffic of every pass over the rows.
using Code = std::int32_t;

/// How many rows ahead kernels prefetch. An array of codes goes on for as many more, all valid.
constexpr Index lookahead = 24;

enum class Dtype : std::uint8_t { float32, float64, int32, int64, uint8 };

PARTIALMIN_INLINE constexpr Index item_size(Dtype dtype) {
    if (dtype == Dtype::uint8) return 1;
    return dtype == Dtype::float32 || dtype == Dtype::int32 ? 4 : 8;
}

/// A vector of any Dtype, which kernels convert a block at a time. Absent if `data` is null.
struct Numbers {
    const void* data = nullptr;
    Dtype dtype = Dtype::float64;
    Index stride = 1;

    PARTIALMIN_INLINE explicit operator bool() const { return data != nullptr; }

    [[nodiscard]] PARTIALMIN_INLINE bool are_ids() const {
        return dtype == Dtype::int32 || dtype == Dtype::int64;
    }

    /// The same vector without its first `count` entries.
    [[nodiscard]] PARTIALMIN_INLINE Numbers skip(Index count) const {
        if (data == nullptr) return *this;
        return {static_cast<const char*>(data) + count * stride * item_size(dtype), dtype, stride};
    }
};

/// A matrix of float32 or float64.
template <class Void>
struct BasicMatrix {
    Void* data = nullptr;
    Dtype dtype = Dtype::float64;
    Index rows = 0;
    Index columns = 0;
    Index row_stride = 0;
    Index column_stride = 1;

    [[nodiscard]] PARTIALMIN_INLINE Numbers row(Index at) const {
        return {block(at, 0, 1, columns).data, dtype, column_stride};
    }

    [[nodiscard]] PARTIALMIN_INLINE Numbers column(Index at) const {
        return {block(0, at, rows, 1).data, dtype, row_stride};
    }

    [[nodiscard]] PARTIALMIN_INLINE bool has_adjacent_columns() const {
        return column_stride == 1 || columns <= 1;
    }

    [[nodiscard]] PARTIALMIN_INLINE BasicMatrix block(Index row, Index column, Index n_rows,
                                                      Index n_columns) const {
        const Index offset = (row * row_stride + column * column_stride) * item_size(dtype);
        using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
        Void* start = static_cast<Byte*>(data) + offset;
        return {start, dtype, n_rows, n_columns, row_stride, column_stride};
    }
};

using Matrix = BasicMatrix<const void>;
using MutableMatrix = BasicMatrix<void>;

PARTIALMIN_INLINE Matrix as_column(Numbers numbers, Index rows) {
    return {numbers.data, numbers.dtype, rows, 1, numbers.stride, 1};
}

/// The same numbers in each of the rows.
PARTIALMIN_INLINE Matrix as_row(Numbers numbers, Index columns, Index rows = 1) {
    return {numbers.data, numbers.dtype, rows, columns, 0, numbers.stride};
}

/// Matrices of one shape, `stride` elements apart. A stride of 0 repeats the first.
struct MatrixStack {
    Matrix first;
    Index stride = 0;

    PARTIALMIN_INLINE Matrix operator[](Index at) const {
        Matrix matrix = first;
        matrix.data = Numbers{first.data, first.dtype, stride}.skip(at).data;
        return matrix;
    }
};

/// The alignment of all scratch memory: a cache line, and the widest vector.
constexpr Index cache_line = 64;

/// The stride of a scratch row of `columns` doubles, so that it holds whole vectors.
PARTIALMIN_INLINE constexpr Index padded(Index columns) {
    return (columns + 7) & ~Index{7};
}

/// Aligned row-major scratch whose stride is padded(columns). The padding holds zeros.
struct Tile {
    double* data = nullptr;
    Index rows = 0;
    Index columns = 0;
    Index stride = 0;

    PARTIALMIN_INLINE double* operator[](Index row) const { return data + row * stride; }

    [[nodiscard]] PARTIALMIN_INLINE Tile slice(Index first, Index count) const {
        return {data + first * stride, count, columns, stride};
    }

    template <class Void = const void>
    [[nodiscard]] PARTIALMIN_INLINE BasicMatrix<Void> matrix() const {
        return {data, Dtype::float64, rows, columns, stride, 1};
    }
};

}  // namespace partialmin
