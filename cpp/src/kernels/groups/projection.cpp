// Group means in two passes over the rows: one adds them up, and one applies the result.
#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/groups/centres.hpp"
#include "kernels/groups/table.hpp"

namespace partialmin::kernels {
namespace {

/// Calls visit(first row, tile) for each stretch of rows, with a tile on the stack to stage it in.
template <class Visitor>
PARTIALMIN_INLINE void for_each_stage(Index from, Index rows, Index columns, const Visitor& visit) {
    constexpr Index height = 32;
    if (from == rows) return;
    alignas(cache_line) double stage[height * widest_panel] = {};
    for (Index first = from; first < rows; first += height) {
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

/// A matrix whose columns are contiguous is read in strips of so many rows, turned in registers.
constexpr Index strip = 8;

template <class Void>
PARTIALMIN_INLINE bool is_by_columns(const BasicMatrix<Void>& matrix) {
    return matrix.row_stride == 1 && !matrix.has_adjacent_columns();
}

/// N rows of N columns, a vector to a row.
template <int N>
using Square = Array<Vec<double, N>, N>;

template <int N, class T>
PARTIALMIN_INLINE Square<N> load_square(const T* corner, Index column_stride) {
    Square<N> square;
#pragma GCC unroll 8
    for (int at = 0; at < N; ++at) square[at] = load_doubles<N>(corner + at * column_stride);
    transpose<N>(square);
    return square;
}

template <int N, class T>
PARTIALMIN_INLINE void store_square(T* corner, Index column_stride, Square<N> square) {
    transpose<N>(square);
#pragma GCC unroll 8
    for (int at = 0; at < N; ++at) store_doubles<N>(corner + at * column_stride, square[at]);
}

template <class T>
PARTIALMIN_INLINE void prefetch_columns(const T* row, Index column_stride, Index columns) {
#pragma GCC unroll 8
    for (Index at = 0; at < columns; ++at) prefetch<2>(row + at * column_stride, column_lead);
}

/// Calls body(T{}, width), with the width as a constant, for a matrix that `is_by_columns`.
template <class Void, class Body>
PARTIALMIN_INLINE void with_strip_type(const BasicMatrix<Void>& matrix, const Body& body) {
    with_float_type(matrix.dtype, [&](auto zero) {
        with_constant<widest_panel>(matrix.columns, [&]<class Width>(Width width) {
            if constexpr (!std::is_integral_v<Width>) {
                if constexpr (Width::value > 1) body(zero, width);
            }
        });
    });
}

/// Calls ahead(row) for each whole strip, and visit<N>(row, column, centre_of) for the squares that
/// cover it. centre_of(i) is the centre of the square's row i.
template <class Centre, class Width, class Ahead, class Visitor>
PARTIALMIN_INLINE void for_each_square(const Code* codes, Index rows, Centre* centres, Index groups,
                                       Width width, const Ahead& ahead, const Visitor& visit) {
    constexpr Index size = 2 * Width::value;
    const bool are_far = outgrows_cache(groups * size);
    for (Index first = 0; first + strip <= rows; first += strip) {
        ahead(first);
        if (are_far) {
#pragma GCC unroll 8
            for (Index row = 0; row < strip; ++row) {
                prefetch_values(centres, codes[first + row + lookahead] * size, size);
            }
        }
        for_each_piece(width, [&]<int N>(Index column) __attribute__((always_inline)) {
            for (Index row = first; row < first + strip; row += N) {
                const auto centre_of = [=](int at) {
                    return centres + codes[row + at] * size + column;
                };
                visit.template operator()<N>(row, column, centre_of);
            }
        });
    }
}

/// The weights may be null.
template <class T, class Width>
[[gnu::noinline]] void add_strips(Matrix z, Width width, const Code* codes, const double* weights,
                                  Index groups, double* centres) {
    const auto* data = static_cast<const T*>(z.data);
    const Index stride = z.column_stride;
    const auto ahead = [=](Index row) __attribute__((always_inline)) {
        prefetch_columns(data + row, stride, width);
    };
    const auto visit = [=]<int N>(Index row, Index column,
                                  auto centre_of) __attribute__((always_inline)) {
        const Square<N> square = load_square<N>(data + row + column * stride, stride);
#pragma GCC unroll 8
        for (int at = 0; at < N; ++at) {
            double* shift = centre_of(at);
            auto shifted = square[at] - load<double, N>(shift);
            if (weights != nullptr) shifted *= weights[row + at];
            store(shift + width, load<double, N>(shift + width) + shifted);
        }
    };
    for_each_square(codes, z.rows, centres, groups, width, ahead, visit);
}

/// Writes z less its centres if it `Subtracts`, and otherwise the centres.
template <bool Subtracts, class T, class Width>
[[gnu::noinline]] void write_strips(Matrix z, Width width, const Code* codes, Index groups,
                                    const double* centres, MutableMatrix out) {
    const auto* data = static_cast<const T*>(z.data);
    auto* results = static_cast<T*>(out.data);
    const Index stride = z.column_stride;
    const Index out_stride = out.column_stride;
    const auto ahead = [=](Index row) __attribute__((always_inline)) {
        if (Subtracts && data != results) prefetch_columns(data + row, stride, width);
        prefetch_columns(results + row, out_stride, width);
    };
    const auto visit = [=]<int N>(Index row, Index column,
                                  auto centre_of) __attribute__((always_inline)) {
        Square<N> square;
        if constexpr (Subtracts) square = load_square<N>(data + row + column * stride, stride);
#pragma GCC unroll 8
        for (int at = 0; at < N; ++at) {
            const auto shift = load<double, N>(centre_of(at));
            const auto offset = load<double, N>(centre_of(at) + width);
            square[at] = Subtracts ? (square[at] - shift) - offset : shift + offset;
        }
        store_square<N>(results + row + column * out_stride, out_stride, square);
    };
    for_each_square(codes, out.rows, centres, groups, width, ahead, visit);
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
        with_constant<widest_panel>(z.columns, [&](auto width) {
            take_shifts<T>(z, width, shift_rows, groups, centres, read);
        });
    });
}

template <class Weigh>
void add_adjacent(Matrix z, const Code* codes, Index groups, double* centres, Weigh weigh) {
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

/// The weights may be null.
void add_rows(Matrix z, const Code* codes, const double* weights, Index groups, double* centres) {
    if (z.has_adjacent_columns()) {
        const auto weigh = [weights](Index row, auto values) { return weights[row] * values; };
        if (weights != nullptr) return add_adjacent(z, codes, groups, centres, weigh);
        return add_adjacent(z, codes, groups, centres, [](Index, auto values) { return values; });
    }
    const Index done = is_by_columns(z) ? z.rows / strip * strip : 0;
    if (done > 0) {
        with_strip_type(z, [&]<class T>(T, auto width) {
            add_strips<T>(z, width, codes, weights, groups, centres);
        });
    }
    for_each_stage(done, z.rows, z.columns, [&](Index first, Tile tile) {
        pack(z.block(first, 0, tile.rows, z.columns), tile);
        add_rows(tile.matrix(), codes + first, weights != nullptr ? weights + first : nullptr,
                 groups, centres);
    });
}

void add(Matrix z, const Code* codes, Numbers weights, Index groups, double* centres) {
    if (!weights) return add_rows(z, codes, nullptr, groups, centres);
    constexpr Index block = 2048;
    double buffer[block];
    for (Index first = 0; first < z.rows; first += block) {
        const Index count = min(block, z.rows - first);
        add_rows(z.block(first, 0, count, z.columns), codes + first,
                 fetch(weights.skip(first), count, buffer), groups, centres);
    }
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

/// Whether a row may consist of whole 16-byte vectors.
template <class T, class Width>
constexpr bool may_fill_vectors = true;

template <class T, Index Width>
constexpr bool may_fill_vectors<T, std::integral_constant<Index, Width>> =
    Width * sizeof(T) % 16 == 0;

/// Calls body(T{}, width, streamed), where `streamed` is a constant.
template <class Body>
PARTIALMIN_INLINE void with_output(MutableMatrix out, bool past_caches, const Body& body) {
    const Index row_bytes = out.columns * item_size(out.dtype);
    const bool aligned = (reinterpret_cast<Index>(out.data) | row_bytes) % 16 == 0;
    const bool streams = past_caches && aligned && out.row_stride == out.columns;
    with_row_type(out, [&]<class T, class Width>(T zero, Width width) {
        if constexpr (may_fill_vectors<T, Width>) {
            if (streams) return body(zero, width, std::true_type{});
        }
        body(zero, width, std::false_type{});
    });
    if (streams) finish_streaming();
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
    const Index done = is_by_columns(z) && is_by_columns(out) ? z.rows / strip * strip : 0;
    if (done > 0) {
        with_strip_type(z, [&]<class T>(T, auto width) {
            write_strips<true, T>(z, width, codes, groups, centres, out);
        });
    }
    for_each_stage(done, z.rows, z.columns, [&](Index first, Tile tile) {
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
    const Index done = is_by_columns(out) && codes != nullptr ? out.rows / strip * strip : 0;
    if (done > 0) {
        with_strip_type(out, [&]<class T>(T, auto width) {
            write_strips<false, T>({}, width, codes, groups, centres, out);
        });
    }
    for_each_stage(done, out.rows, out.columns, [&](Index first, Tile tile) {
        broadcast_adjacent(codes != nullptr ? codes + first : nullptr, groups,
                           codes != nullptr ? centres : centres + first * 2 * out.columns,
                           tile.matrix<void>(), false);
        unpack(tile, out.block(first, 0, tile.rows, out.columns));
    });
}

void to_codes(Numbers labels, Index count, Index lowest, Code highest_code, Code* __restrict out) {
    const auto convert_all = [=](const auto* data, auto stride) {
        for (Index at = 0; at < count; ++at) {
            const auto code =
                static_cast<std::uint32_t>(data[at * stride]) - static_cast<std::uint32_t>(lowest);
            out[at] = static_cast<Code>(min<std::uint32_t>(code, highest_code));
        }
    };
    with_constant<1>(labels.stride, [&](auto stride) {
        if (labels.dtype == Dtype::int32) {
            convert_all(static_cast<const std::int32_t*>(labels.data), stride);
        } else {
            convert_all(static_cast<const std::int64_t*>(labels.data), stride);
        }
    });
}

}  // namespace

constinit const Projection PARTIALMIN_ISA::projection = {
    start,   add, finish, subtract, broadcast, add_floats, divide_sums, subtract_adjacent<1>,
    to_codes};

}  // namespace partialmin::kernels
