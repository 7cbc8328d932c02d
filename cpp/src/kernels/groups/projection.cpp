// Group means in two passes over the rows: one adds them up, and one applies the result.
//
// A centre has two Terms, a shift and an offset, or is a plain mean of one.
#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/groups/table.hpp"

namespace partialmin::kernels {
namespace {

/// Calls body(T{}, width), with narrow widths as compile-time constants.
template <class Void, class Body>
PARTIALMIN_INLINE void with_row_type(const BasicMatrix<Void>& matrix, const Body& body) {
    with_float_type(matrix.dtype, [&](auto zero) {
        with_constant<16>(matrix.columns, [&](auto width) { body(zero, width); });
    });
}

/// Calls visit(row, centre) for each row, and before it ahead(row) if the walk prefetches.
/// Mark both always_inline, or GCC may call them for each row.
template <int Terms, class Centre, class Width, class Ahead, class Visitor>
PARTIALMIN_INLINE void for_each_centre(Walk walk, Index rows, Centre* centres, Width width,
                                       const Ahead& ahead, const Visitor& visit) {
    const Index size = Terms * width;
    for (Index row = 0; row < rows; ++row) {
        if (walk.prefetches) [[unlikely]] {
            prefetch_values(centres, walk.codes[row + lookahead] * size, size);
            ahead(row);
        }
        visit(row, centres + walk.codes[row] * size);
    }
}

/// N values less their shifts, if there are any.
template <int Terms, int N>
PARTIALMIN_INLINE Vec<double, N> less_shifts(Vec<double, N> values, const double* shifts) {
    if constexpr (Terms == 2) values -= load<double, N>(shifts);
    return values;
}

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

/// As for_each_centre, with visit<N>(row, column, centre_of) for the squares that cover each whole
/// strip. centre_of(i) is the centre of the square's row i.
template <int Terms, class Centre, class Width, class Ahead, class Visitor>
PARTIALMIN_INLINE void for_each_square(Walk walk, Index rows, Centre* centres, Width width,
                                       const Ahead& ahead, const Visitor& visit) {
    constexpr Index size = Terms * Width::value;
    const Code* codes = walk.codes;
    for (Index first = 0; first + strip <= rows; first += strip) {
        if (walk.prefetches) {
            ahead(first);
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
template <int Terms, class T, class Width>
[[gnu::noinline]] void add_strips(Matrix z, Width width, Walk walk, const double* weights,
                                  double* centres) {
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
            auto shifted = less_shifts<Terms, N>(square[at], centre_of(at));
            if (Terms == 2 && weights != nullptr) shifted *= weights[row + at];
            double* sum = centre_of(at) + (Terms - 1) * width;
            store(sum, load<double, N>(sum) + shifted);
        }
    };
    for_each_square<Terms>(walk, z.rows, centres, width, ahead, visit);
}

/// Writes z less its centres if it `Subtracts`, and otherwise the centres.
template <int Terms, bool Subtracts, class T, class Width>
[[gnu::noinline]] void write_strips(Matrix z, Width width, Walk walk, const double* centres,
                                    MutableMatrix out) {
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
            const double* centre = centre_of(at);
            const auto offset = load<double, N>(centre + (Terms - 1) * width);
            square[at] = Subtracts ? less_shifts<Terms, N>(square[at], centre) - offset
                                   : load<double, N>(centre) + offset;
        }
        store_square<N>(results + row + column * out_stride, out_stride, square);
    };
    for_each_square<Terms>(walk, out.rows, centres, width, ahead, visit);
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

template <int Terms, class Weigh>
void add_adjacent(Matrix z, Walk walk, double* centres, Weigh weigh) {
    with_row_type(z, [=]<class T>(T, auto width) {
        const auto* data = static_cast<const T*>(z.data);
        const Index stride = z.row_stride;
        const auto ahead = [=](Index row) __attribute__((always_inline)) {
            prefetch_stream(data + row * stride, stride, width);
        };
        const auto visit = [=](Index row, double* centre) __attribute__((always_inline)) {
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                const auto values = load_doubles<N>(data + row * stride + at);
                double* sum = centre + (Terms - 1) * width + at;
                store(sum, load<double, N>(sum) +
                               weigh(row, less_shifts<Terms, N>(values, centre + at)));
            });
        };
        for_each_centre<Terms>(walk, z.rows, centres, width, ahead, visit);
    });
}

/// The weights may be null, and must be for one term.
template <int Terms>
void add_rows(Matrix z, Walk walk, const double* weights, double* centres) {
    if (z.has_adjacent_columns()) {
        if constexpr (Terms == 2) {
            const auto weigh = [weights](Index row, auto values) { return weights[row] * values; };
            if (weights != nullptr) return add_adjacent<Terms>(z, walk, centres, weigh);
        }
        return add_adjacent<Terms>(z, walk, centres, [](Index, auto values) { return values; });
    }
    const Index done = is_by_columns(z) ? z.rows / strip * strip : 0;
    if (done > 0) {
        with_strip_type(z, [&]<class T>(T, auto width) {
            add_strips<Terms, T>(z, width, walk, weights, centres);
        });
    }
    for_each_stage(done, z.rows, z.columns, [&](Index first, Tile tile) {
        pack(z.block(first, 0, tile.rows, z.columns), tile);
        add_rows<Terms>(tile.matrix(), walk.skip(first),
                        weights != nullptr ? weights + first : nullptr, centres);
    });
}

void add(Matrix z, Walk walk, Numbers weights, double* centres) {
    if (!weights) return add_rows<2>(z, walk, nullptr, centres);
    constexpr Index block = 2048;
    double buffer[block];
    for (Index first = 0; first < z.rows; first += block) {
        const Index count = min(block, z.rows - first);
        add_rows<2>(z.block(first, 0, count, z.columns), walk.skip(first),
                    fetch(weights.skip(first), count, buffer), centres);
    }
}

void add_plainly(Matrix z, Walk walk, double* sums) {
    add_rows<1>(z, walk, nullptr, sums);
}

void divide_sums(const Index* sizes, Index groups, Index columns, double* sums) {
    with_constant<8>(columns, [&](auto width) {
        for (Index group = 0; group < groups; ++group, sums += width) {
            const auto size = static_cast<double>(max<Index>(sizes[group], 1));
            for_each_piece(width, [&]<int N>(Index at) {
                store(sums + at, load<double, N>(sums + at) / size);
            });
        }
    });
}

Index find_doubts(Matrix z, const Index* first_rows, Index groups, const double* means,
                  ColumnSet* doubts) {
    Index count = 0;
    Doubles probe{};  // Zero times a number stays zero unless the number is infinite or NaN.
    const Index stride = z.column_stride;
    with_constant<8>(z.columns, [&](auto width) {
        for (Index group = 0; group < groups; ++group, means += width) {
            // An empty group has means of 0, which no row puts in doubt.
            const double* row = static_cast<const double*>(z.data) +
                                max<Index>(first_rows[group], 0) * z.row_stride;
            std::uint64_t found = 0;
            for (Index at = 0; at < width; at += step) {
                const auto present = static_cast<int>(min<Index>(width - at, step));
                Doubles values{};
                if (stride == 1) {
                    values = load_first(row + at, present);
                } else {
                    for (int lane = 0; lane < present; ++lane)
                        values[lane] = row[(at + lane) * stride];
                }
                const Doubles mean = load_first(means + at, present);
                found |= lanes_below(most_level_per_deviation * abs(values - mean), abs(mean))
                         << at;
                probe += mean * 0;
            }
            doubts[group] = static_cast<ColumnSet>(found);
            count += found != 0 ? 1 : 0;
        }
    });
    return reduce(probe, plus) == 0 ? count : -1;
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

template <int Terms>
void subtract_adjacent(Matrix z, Walk walk, const double* centres, MutableMatrix out) {
    with_output(out, walk.past_caches, [=]<class T, class Streamed>(T, auto width, Streamed) {
        const auto* data = static_cast<const T*>(z.data);
        auto* results = static_cast<T*>(out.data);
        const Index stride = z.row_stride;
        const Index out_stride = out.row_stride;
        const auto ahead = [=](Index row) __attribute__((always_inline)) {
            prefetch_stream(data + row * stride, stride, width);
            if (!Streamed::value) prefetch_stream(results + row * out_stride, out_stride, width);
        };
        const auto visit = [=](Index row, const double* centre) __attribute__((always_inline)) {
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                const auto values = load_doubles<N>(data + row * stride + at);
                const auto offset = load<double, N>(centre + (Terms - 1) * width + at);
                store_doubles<N, Streamed::value>(
                    results + row * out_stride + at,
                    less_shifts<Terms, N>(values, centre + at) - offset);
            });
        };
        for_each_centre<Terms>(walk, z.rows, centres, width, ahead, visit);
    });
}

void broadcast_adjacent(Walk walk, const double* centres, MutableMatrix out) {
    with_output(out, walk.past_caches, [=]<class T, class Streamed>(T, auto width, Streamed) {
        auto* results = static_cast<T*>(out.data);
        const Index stride = out.row_stride;
        const auto ahead = [=](Index row) __attribute__((always_inline)) {
            if (!Streamed::value) prefetch_stream(results + row * stride, stride, width);
        };
        const auto visit = [=](Index row, const double* centre) __attribute__((always_inline)) {
            for_each_piece(width, [&]<int N>(Index at) __attribute__((always_inline)) {
                store_doubles<N, Streamed::value>(
                    results + row * stride + at,
                    load<double, N>(centre + at) + load<double, N>(centre + width + at));
            });
        };
        if (walk.codes != nullptr) {
            for_each_centre<2>(walk, out.rows, centres, width, ahead, visit);
        } else {
            for (Index row = 0; row < out.rows; ++row) visit(row, centres + row * 2 * width);
        }
    });
}

template <int Terms>
void subtract(Matrix z, Walk walk, const double* centres, MutableMatrix out) {
    if (z.has_adjacent_columns() && out.has_adjacent_columns()) {
        return subtract_adjacent<Terms>(z, walk, centres, out);
    }
    const Index done = is_by_columns(z) && is_by_columns(out) ? z.rows / strip * strip : 0;
    if (done > 0) {
        with_strip_type(z, [&]<class T>(T, auto width) {
            write_strips<Terms, true, T>(z, width, walk, centres, out);
        });
    }
    walk.past_caches = false;
    for_each_stage(done, z.rows, z.columns, [&](Index first, Tile tile) {
        pack(z.block(first, 0, tile.rows, z.columns), tile);
        subtract_adjacent<Terms>(tile.matrix(), walk.skip(first), centres, tile.matrix<void>());
        unpack(tile, out.block(first, 0, tile.rows, z.columns));
    });
}

void broadcast(Walk walk, const double* centres, MutableMatrix out) {
    if (out.has_adjacent_columns()) return broadcast_adjacent(walk, centres, out);
    const bool has_codes = walk.codes != nullptr;
    const Index done = is_by_columns(out) && has_codes ? out.rows / strip * strip : 0;
    if (done > 0) {
        with_strip_type(out, [&]<class T>(T, auto width) {
            write_strips<2, false, T>({}, width, walk, centres, out);
        });
    }
    walk.past_caches = false;
    for_each_stage(done, out.rows, out.columns, [&](Index first, Tile tile) {
        broadcast_adjacent(has_codes ? walk.skip(first) : walk,
                           has_codes ? centres : centres + first * 2 * out.columns,
                           tile.matrix<void>());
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
    start,       add,         finish,      subtract<2>, broadcast,
    add_plainly, divide_sums, subtract<1>, find_doubts, to_codes};

}  // namespace partialmin::kernels
