// The Gram matrix of [A b] when a row of A fits in two vectors, and all the sums in registers.
//
// A vector times its own rotations gives each product of two entries just once, where the
// broadcasts of add_lower_gram give most of them twice. Rows are read where they lie.
#pragma once

#include "kernels/linalg/tiles.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index widest_narrow = 2 * step;

template <int By>
PARTIALMIN_INLINE Doubles rotate(Doubles value) {
    return shuffle(value, value, [](int lane) { return (lane + By) % step; });
}

/// Sums of left[i] * right[(i + turn) % step], for the first Turns turns.
template <int Turns>
struct RotatedProducts {
    Doubles sums[Turns] = {};

    PARTIALMIN_INLINE void add(Doubles left, Doubles right) {
        [&]<int... Turn>(std::integer_sequence<int, Turn...>) __attribute__((always_inline)) {
            ((sums[Turn] = mul_add(left, rotate<Turn>(right), sums[Turn])), ...);
        }(std::make_integer_sequence<int, Turns>{});
    }

    /// Adds them to the lower triangle, given the first column of each side.
    PARTIALMIN_INLINE void add_to(Tile gram, int left, int right, Index columns) const {
#pragma GCC unroll 8
        for (int turn = 0; turn < Turns; ++turn) {
            double values[step];
            store(values, sums[turn]);
            // Half a turn pairs each two entries of one vector twice.
            const int distinct = left == right && 2 * turn == step ? step / 2 : step;
#pragma GCC unroll 8
            for (int lane = 0; lane < distinct; ++lane) {
                const int i = left + lane;
                const int j = right + (lane + turn) % step;
                if (max(i, j) < columns) gram[max(i, j)][min(i, j)] += values[lane];
            }
        }
    }
};

/// The sums for one tile. As a local variable it lives in registers.
template <int Columns, bool Bordered = true>
class NarrowGram {
public:
    /// weigh(value) multiplies by the row's weight.
    template <class Weigh>
    PARTIALMIN_INLINE void add(const double* values, double target, Weigh weigh) {
        const Doubles tail = Columns > step ? load_first(values + step, Columns - step) : Doubles{};
        add(load_first(values, Columns), tail, target, weigh);
    }

    /// The row as two vectors, with zeros beyond its columns.
    template <class Weigh>
    PARTIALMIN_INLINE void add(Doubles head, Doubles tail, double target, Weigh weigh) {
        first_.add(weigh(head), head);
        border_[0] = mul_add(splat(target), weigh(head), border_[0]);
        corner_ += weigh(target) * target;
        if constexpr (Columns > step) {
            second_.add(weigh(tail), tail);
            across_.add(weigh(tail), head);
            border_[1] = mul_add(splat(target), weigh(tail), border_[1]);
        }
    }

    PARTIALMIN_INLINE void add_to(Tile gram) const {
        first_.add_to(gram, 0, 0, Columns);
        if constexpr (Columns > step) {
            second_.add_to(gram, step, step, Columns);
            across_.add_to(gram, step, 0, Columns);
        }
        if constexpr (Bordered) {
            double* last = gram[Columns];
            store(last, load(last) + border_[0]);
            if constexpr (Columns > step) store(last + step, load(last + step) + border_[1]);
            last[Columns] += corner_;
        }
    }

private:
    RotatedProducts<step / 2 + 1> first_;
    RotatedProducts<step / 2 + 1> second_;
    RotatedProducts<step> across_;
    Doubles border_[2] = {};
    double corner_ = 0;
};

template <int Columns, bool Bordered>
void add_gram_of_width(Matrix a, Matrix b, Tile gram) {
    NarrowGram<Columns, Bordered> sums;
    for (Index row = 0; row < a.rows; ++row) {
        const double* values = static_cast<const double*>(a.data) + row * a.row_stride;
        const double target =
            !Bordered ? 0 : static_cast<const double*>(b.data)[row * b.row_stride];
        if (Bordered) prefetch_stream(values, a.row_stride, Columns);
        sums.add(values, target, [](auto value) { return value; });
    }
    sums.add_to(gram);
}

/// Adds the lower triangle. Requires doubles, in 1 to `widest_narrow` adjacent columns.
template <bool Bordered = true>
void add_narrow_gram(Matrix a, Matrix b, Tile gram) {
    with_constant<widest_narrow>(a.columns, [&]<class Width>(Width) {
        if constexpr (!std::is_integral_v<Width>) {
            add_gram_of_width<Width::value, Bordered>(a, b, gram);
        }
    });
}

/// Adds the lower triangle of tile' tile, by whichever way is faster.
inline void add_tile_gram(Tile tile, Tile gram) {
    const Index columns = tile.columns - 1;
    if (columns == 0 || columns > widest_narrow) return add_lower_gram(tile, gram);
    const Matrix both = tile.matrix();
    add_narrow_gram(both.block(0, 0, tile.rows, columns), both.block(0, columns, tile.rows, 1),
                    gram);
}

}  // namespace
}  // namespace partialmin::kernels
