#include "kernels/base/packing.hpp"

namespace partialmin::kernels {
namespace {

/// Copies as many whole squares of rows as there are, and returns the number of rows copied.
template <class T>
Index pack_by_columns(const T* data, Matrix a, Tile tile) {
    const Index rows = vector_start(a.rows);
    for (Index column = 0; column < a.columns; column += step) {
        const Index present = a.columns - column;
        for (Index row = 0; row < rows; row += step) {
            Array<Doubles, step> square;
#pragma GCC unroll 8
            for (int at = 0; at < step; ++at) {
                const T* values = data + (column + at) * a.column_stride + row;
                square[at] = at < present ? load_doubles<step>(values) : Doubles{};
                if (at < present) prefetch<2>(values, column_lead);
            }
            transpose<step>(square);
#pragma GCC unroll 8
            for (int at = 0; at < step; ++at) store(tile[row + at] + column, square[at]);
        }
    }
    return rows;
}

template <class T>
void pack_columns(const T* data, Matrix a, Tile tile) {
    if (a.column_stride == 1) {
        with_constant<8>(a.columns, [=](auto width) {
            for (Index row = 0; row < a.rows; ++row) {
                prefetch_stream(data + row * a.row_stride, a.row_stride, width);
                for_each_piece(width, [&]<int N>(Index at) {
                    store(tile[row] + at, load_doubles<N>(data + row * a.row_stride + at));
                });
            }
        });
        return;
    }
    for (Index row = a.row_stride == 1 ? pack_by_columns(data, a, tile) : 0; row < a.rows; ++row) {
        for (Index column = 0; column < a.columns; ++column) {
            tile[row][column] = data[row * a.row_stride + column * a.column_stride];
        }
    }
}

/// The reverse of pack_by_columns.
template <class T>
Index unpack_by_columns(Tile tile, T* data, MutableMatrix out) {
    const Index rows = vector_start(out.rows);
    for (Index column = 0; column < out.columns; column += step) {
        const Index present = out.columns - column;
        for (Index row = 0; row < rows; row += step) {
            Array<Doubles, step> square;
#pragma GCC unroll 8
            for (int at = 0; at < step; ++at) square[at] = load(tile[row + at] + column);
            transpose<step>(square);
#pragma GCC unroll 8
            for (int at = 0; at < step; ++at) {
                if (at >= present) break;
                T* values = data + (column + at) * out.column_stride + row;
                prefetch<2>(values, column_lead);
                store_doubles<step>(values, square[at]);
            }
        }
    }
    return rows;
}

}  // namespace

void PARTIALMIN_ISA::pack(Matrix a, Tile tile) {
    with_float_type(a.dtype,
                    [&]<class T>(T) { pack_columns(static_cast<const T*>(a.data), a, tile); });
}

void PARTIALMIN_ISA::pack(Matrix a, Matrix b, Tile tile) {
    pack(a, tile);
    with_float_type(b.dtype, [=]<class T>(T) {
        const auto* data = static_cast<const T*>(b.data);
        for (Index row = 0; row < a.rows; ++row) tile[row][a.columns] = data[row * b.row_stride];
    });
}

void PARTIALMIN_ISA::unpack(Tile tile, MutableMatrix out) {
    with_float_type(out.dtype, [=]<class T>(T) {
        T* data = static_cast<T*>(out.data);
        Index row = out.row_stride == 1 ? unpack_by_columns(tile, data, out) : 0;
        for (; row < out.rows; ++row) {
            for (Index column = 0; column < out.columns; ++column) {
                data[row * out.row_stride + column * out.column_stride] =
                    static_cast<T>(tile[row][column]);
            }
        }
    });
}

}  // namespace partialmin::kernels
