// Group means in two passes over the rows: one adds them up, and one applies the result.
#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/groups/centres.hpp"
#include "kernels/groups/table.hpp"

namespace partialmin::kernels {
namespace {

/// Calls visit(first row, tile) for each stretch of rows, with a tile on the stack to stage it in.
template <class Visitor>
PARTIALMIN_INLINE void for_each_stage(Index rows, Index columns, const Visitor& visit) {
    constexpr Index height = 32;
    alignas(cache_line) double stage[height * widest_panel] = {};
    for (Index first = 0; first < rows; first += height) {
        visit(first, Tile{stage, min(height, rows - first), columns, padded(columns)});
    }
}

/// N values that lie `stride` apart, as doubles.
template <int N, class T>
PARTIALMIN_INLINE Vec<double, N> load_apart(const T* from, Index stride) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return Vec<double, N>{static_cast<double>(from[Lane * stride])...};
    }(std::make_integer_sequence<int, N>{});
}

template <int N, class T>
PARTIALMIN_INLINE void store_apart(T* to, Index stride, Vec<double, N> values) {
    if constexpr (N == 1) {
        *to = static_cast<T>(values);
    } else {
#pragma GCC unroll 8
        for (int lane = 0; lane < N; ++lane) to[lane * stride] = static_cast<T>(values[lane]);
    }
}

/// Calls visit<N, T>(row, column, values less their shifts, offsets) for each piece of each row.
/// So few columns are quicker to pick up where they lie than to stage.
template <class Centre, class Visitor>
PARTIALMIN_INLINE void for_each_narrow_piece(Matrix z, const Code* codes, Centre* centres,
                                             Index groups, const Visitor& visit) {
    with_float_type(z.dtype, [&]<class T>(T) {
        with_constant<narrow_panel>(z.columns, [&]<class Width>(Width width) {
            if constexpr (!std::is_integral_v<Width>) {
                const auto visit_row = [=](Index row, Centre* of) __attribute__((always_inline)) {
                    const T* values = static_cast<const T*>(z.data) + row * z.row_stride;
                    prefetch(values + (row & 3) % width * z.column_stride, scan_lead / 4);
                    for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                        const auto shifted =
                            load_apart<N>(values + at * z.column_stride, z.column_stride) -
                            load<double, N>(of + at);
                        visit.template operator()<N, T>(row, at, shifted, of + width + at);
                    });
                };
                for_each_centre(codes, z.rows, centres, groups, width, visit_row);
            }
        });
    });
}

/// read<N>(row, column) gives N values as doubles.
template <class T, class Width, class Read>
PARTIALMIN_INLINE void take_shifts(Matrix z, Width width, const Index* shift_rows, Index groups,
                                   double* centres, const Read& read) {
    for (Index group = 0; group < groups; ++group) {
        double* centre = centres + group * 2 * width;
        const bool empty = shift_rows[group] < 0;
        const T* row =
            static_cast<const T*>(z.data) + (empty ? 0 : shift_rows[group] * z.row_stride);
        for_each_piece(width, [&]<int N>(Index at) {
            store(centre + at, empty ? Vec<double, N>{} : read.template operator()<N>(row, at));
            store(centre + width + at, Vec<double, N>{});
        });
    }
}

void start(Matrix z, const Index* shift_rows, Index groups, double* centres) {
    if (z.has_adjacent_columns()) {
        const auto read = []<int N>(const auto* row, Index at) {
            return load_doubles<N>(row + at);
        };
        return with_row_type(z, [&]<class T>(T, auto width) {
            take_shifts<T>(z, width, shift_rows, groups, centres, read);
        });
    }
    const auto read = [stride = z.column_stride]<int N>(const auto* row, Index at) {
        return load_apart<N>(row + at * stride, stride);
    };
    with_float_type(z.dtype, [&]<class T>(T) {
        with_constant<narrow_panel>(z.columns, [&](auto width) {
            take_shifts<T>(z, width, shift_rows, groups, centres, read);
        });
    });
}

template <class Weigh>
void add_rows(Matrix z, const Code* codes, Index groups, double* centres, Weigh weigh) {
    if (!z.has_adjacent_columns()) {
        const auto visit = [=]<int N, class>(Index row, Index, auto shifted, double* sum) {
            store(sum, load<double, N>(sum) + weigh(row, shifted));
        };
        return for_each_narrow_piece(z, codes, centres, groups, visit);
    }
    with_row_type(z, [=]<class T>(T, auto width) {
        const auto* data = static_cast<const T*>(z.data);
        const Index stride = z.row_stride;
        const auto visit = [=](Index row, double* centre) __attribute__((always_inline)) {
            const T* values = data + row * stride;
            prefetch_stream(values, stride, width);
            for_each_piece(width, [&]<int N>(Index at) {
                const auto shifted = load_doubles<N>(values + at) - load<double, N>(centre + at);
                double* sum = centre + width + at;
                store(sum, load<double, N>(sum) + weigh(row, shifted));
            });
        };
        for_each_centre(codes, z.rows, centres, groups, width, visit);
    });
}

void add_in_place(Matrix z, const Code* codes, Numbers weights, Index groups, double* centres) {
    if (!weights) {
        add_rows(z, codes, groups, centres, [](Index, auto values) { return values; });
        return;
    }
    constexpr Index block = 2048;
    double buffer[block];
    for (Index first = 0; first < z.rows; first += block) {
        const Index count = min(block, z.rows - first);
        const double* w = fetch(weights.skip(first), count, buffer);
        add_rows(z.block(first, 0, count, z.columns), codes + first, groups, centres,
                 [w](Index row, auto values) { return w[row] * values; });
    }
}

void add(Matrix z, const Code* codes, Numbers weights, Index groups, double* centres) {
    if (z.has_adjacent_columns() || z.columns <= narrow_panel) {
        return add_in_place(z, codes, weights, groups, centres);
    }
    for_each_stage(z.rows, z.columns, [&](Index first, Tile tile) {
        pack(z.block(first, 0, tile.rows, z.columns), tile);
        add_in_place(tile.matrix(), codes + first, weights.skip(first), groups, centres);
    });
}

void add_floats(Matrix z, const Code* codes, Index groups, double* sums) {
    const auto* data = static_cast<const float*>(z.data);
    const Index stride = z.row_stride;
    with_constant<16>(z.columns, [=](auto width) {
        const auto visit = [=](Index row, double* sum) __attribute__((always_inline)) {
            const float* values = data + row * stride;
            prefetch_stream(values, stride, width);
            for_each_piece(width, [&]<int N>(Index at) {
                store(sum + at, load<double, N>(sum + at) + load_doubles<N>(values + at));
            });
        };
        for_each_centre<1>(codes, z.rows, sums, groups, width, visit);
    });
}

void divide_sums(const Index* sizes, Index groups, Index columns, double* sums) {
    for (Index group = 0; group < groups; ++group, sums += columns) {
        const auto size = static_cast<double>(max<Index>(sizes[group], 1));
        for_each_piece(
            columns, [&]<int N>(Index at) { store(sums + at, load<double, N>(sums + at) / size); });
    }
}

bool finish(Numbers totals, Index groups, Index columns, double* centres) {
    constexpr Index block = 256;
    double buffer[block];
    // Zero times a number stays zero unless the number is infinite or NaN.
    Doubles wide_probe{};
    double probe = 0;
    for (Index first = 0; first < groups; first += block) {
        const Index count = min(block, groups - first);
        const double* total = fetch(totals.skip(first), count, buffer);
        with_constant<8>(columns, [&](auto width) {
            for (Index group = 0; group < count; ++group) {
                double* sums = centres + ((first + group) * 2 + 1) * width;
                const double divisor = total[group] > 0 ? total[group] : 1;
                for_each_piece(width, [&]<int N>(Index at) {
                    const auto offset = load<double, N>(sums + at) / divisor;
                    store(sums + at, offset);
                    if constexpr (N == lanes<double>) {
                        wide_probe += offset * 0;
                    } else {
                        for (int lane = 0; lane < N; ++lane) probe += sums[at + lane] * 0;
                    }
                });
            }
        });
    }
    return probe + reduce(wide_probe, plus) == 0;
}

/// Calls body(T{}, width, streamed), where `streamed` is a constant.
template <class Body>
PARTIALMIN_INLINE void with_output(MutableMatrix out, bool past_caches, const Body& body) {
    const Index row_bytes = out.columns * item_size(out.dtype);
    const bool aligned = (reinterpret_cast<Index>(out.data) | row_bytes) % 16 == 0;
    if (past_caches && aligned && out.row_stride == out.columns) {
        with_float_type(out.dtype, [&](auto zero) { body(zero, out.columns, std::true_type{}); });
        finish_streaming();
    } else {
        with_row_type(out, [&](auto zero, auto width) { body(zero, width, std::false_type{}); });
    }
}

template <int Terms = 2>
void subtract_adjacent(Matrix z, const Code* codes, Index groups, const double* centres,
                       MutableMatrix out, bool past_caches) {
    with_output(out, past_caches, [=]<class T, class Streamed>(T, auto width, Streamed) {
        const auto* data = static_cast<const T*>(z.data);
        auto* results = static_cast<T*>(out.data);
        const Index stride = z.row_stride;
        const Index out_stride = out.row_stride;
        const auto visit = [=](Index row, const double* centre) __attribute__((always_inline)) {
            const T* values = data + row * stride;
            T* result = results + row * out_stride;
            prefetch_stream(values, stride, width);
            if (!Streamed::value) prefetch_stream(result, out_stride, width);
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                auto rest = load_doubles<N>(values + at) - load<double, N>(centre + at);
                if constexpr (Terms == 2) rest -= load<double, N>(centre + width + at);
                store_doubles<N, Streamed::value>(result + at, rest);
            });
        };
        if constexpr (Terms == 2 || std::is_same_v<T, float>) {
            for_each_centre<Terms>(codes, z.rows, centres, groups, width, visit);
        }
    });
}

void broadcast_adjacent(const Code* codes, Index groups, const double* centres, MutableMatrix out,
                        bool past_caches) {
    with_output(out, past_caches, [=]<class T, class Streamed>(T, auto width, Streamed) {
        auto* results = static_cast<T*>(out.data);
        const Index stride = out.row_stride;
        const auto visit = [=](Index row, const double* centre) __attribute__((always_inline)) {
            T* result = results + row * stride;
            if (!Streamed::value) prefetch_stream(result, stride, width);
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                store_doubles<N, Streamed::value>(
                    result + at,
                    load<double, N>(centre + at) + load<double, N>(centre + width + at));
            });
        };
        if (codes != nullptr) {
            for_each_centre(codes, out.rows, centres, groups, width, visit);
        } else {
            for (Index row = 0; row < out.rows; ++row) visit(row, centres + row * 2 * width);
        }
    });
}

void subtract(Matrix z, const Code* codes, Index groups, const double* centres, MutableMatrix out,
              bool past_caches) {
    if (z.has_adjacent_columns() && out.has_adjacent_columns()) {
        return subtract_adjacent(z, codes, groups, centres, out, past_caches);
    }
    if (z.columns <= narrow_panel) {
        const auto visit = [=]<int N, class T>(Index row, Index at, auto shifted,
                                               const double* offsets) {
            T* result = static_cast<T*>(out.data) + row * out.row_stride;
            const Index turn = min(row & 3, z.columns - 1);
            if (at == 0) prefetch(result + turn * out.column_stride, scan_lead / 4);
            store_apart<N>(result + at * out.column_stride, out.column_stride,
                           shifted - load<double, N>(offsets));
        };
        return for_each_narrow_piece(z, codes, centres, groups, visit);
    }
    for_each_stage(z.rows, z.columns, [&](Index first, Tile tile) {
        pack(z.block(first, 0, tile.rows, z.columns), tile);
        subtract_adjacent(tile.matrix(), codes + first, groups, centres, tile.matrix<void>(),
                          false);
        unpack(tile, out.block(first, 0, tile.rows, z.columns));
    });
}

void broadcast(const Code* codes, Index groups, const double* centres, MutableMatrix out,
               bool past_caches) {
    if (out.has_adjacent_columns())
        return broadcast_adjacent(codes, groups, centres, out, past_caches);
    for_each_stage(out.rows, out.columns, [&](Index first, Tile tile) {
        broadcast_adjacent(codes != nullptr ? codes + first : nullptr, groups,
                           codes != nullptr ? centres : centres + first * 2 * out.columns,
                           tile.matrix<void>(), false);
        unpack(tile, out.block(first, 0, tile.rows, out.columns));
    });
}

}  // namespace

constinit const Projection PARTIALMIN_ISA::projection = {
    start, add, finish, subtract, broadcast, add_floats, divide_sums, subtract_adjacent<1>};

}  // namespace partialmin::kernels
