// The Gram matrix of [A b] when a row of A fits in two vectors, and all the sums in registers.
//
// Take a row as a ring. Its products with its own rotations, up to half a turn, pair each two
// entries just once, where the broadcasts of add_lower_gram pair most of them twice.
#pragma once

#include "kernels/linalg/tiles.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index widest_narrow = 2 * step;

/// A vector's worth of the lanes of a followed by b, from lane By on.
template <int By>
PARTIALMIN_INLINE Doubles slide(Doubles a, Doubles b) {
    if constexpr (step == 4 && By % 2 == 1) {
        // AVX2 shuffles cheaply only within halves or by whole halves, so these take one of each.
        return shuffle(slide<By - 1>(a, b), slide<By + 1>(a, b),
                       [](int lane) { return lane % 2 == 0 ? lane + 1 : step + lane - 1; });
    } else {
        return shuffle(a, b, [](int lane) { return lane + By; });
    }
}

/// Sums of the products of one vector of a row with the entries 0 to Turns - 1 places further on.
template <int Turns>
struct RotatedProducts {
    Doubles sums[Turns] = {};

    /// `weighted` is `own` times the row's weight, and `next` follows `own` in the ring.
    PARTIALMIN_INLINE void add(Doubles weighted, Doubles own, Doubles next) {
        [&]<int... Turn>(std::integer_sequence<int, Turn...>) __attribute__((always_inline)) {
            ((sums[Turn] = mul_add(weighted, slide<Turn>(own, next), sums[Turn])), ...);
        }(std::make_integer_sequence<int, Turns>{});
    }

    /// For a ring of one vector.
    PARTIALMIN_INLINE void add(Doubles weighted, Doubles own) { add(weighted, own, own); }

    /// Adds them to the lower triangle, given the vector's first column and the ring's length.
    PARTIALMIN_INLINE void add_to(Tile gram, int first, int ring, Index columns) const {
#pragma GCC unroll 9
        for (int turn = 0; turn < Turns; ++turn) {
            double values[step];
            store(values, sums[turn]);
            // Half a turn pairs each two entries twice.
            const int distinct = 2 * turn == ring ? ring / 2 : step;
#pragma GCC unroll 8
            for (int lane = 0; lane < distinct; ++lane) {
                const int i = first + lane;
                const int j = (i + turn) % ring;
                if (max(i, j) < columns) gram[max(i, j)][min(i, j)] += values[lane];
            }
        }
    }
};

/// The sums for one tile. As a local variable it lives in registers, of which AVX2 has just enough.
template <int Columns, bool Bordered = true>
class NarrowGram {
public:
    /// The row as two vectors, with zeros beyond its columns. weigh(value) multiplies by its
    /// weight.
    template <class Weigh>
    PARTIALMIN_INLINE void add(Doubles head, Doubles tail, double target, Weigh weigh) {
        corner_ += weigh(target) * target;
        border_[0] = mul_add(splat(target), weigh(head), border_[0]);
        if constexpr (has_tail) border_[1] = mul_add(splat(target), weigh(tail), border_[1]);
        of_head_.add(weigh(head), head, has_tail ? tail : head);
        if constexpr (has_tail) of_tail_.add(weigh(tail), tail, head);
    }

    PARTIALMIN_INLINE void add_to(Tile gram) const {
        of_head_.add_to(gram, 0, ring, Columns);
        if constexpr (has_tail) of_tail_.add_to(gram, step, ring, Columns);
        if constexpr (Bordered) {
            double* last = gram[Columns];
            store(last, load(last) + border_[0]);
            if constexpr (has_tail) store(last + step, load(last + step) + border_[1]);
            last[Columns] += corner_;
        }
    }

private:
    static constexpr bool has_tail = Columns > step;
    static constexpr int ring = has_tail ? 2 * step : step;

    RotatedProducts<ring / 2 + 1> of_head_;
    RotatedProducts<step> of_tail_;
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
        const Doubles tail = Columns > step ? load_first(values + step, Columns - step) : Doubles{};
        sums.add(load_first(values, Columns), tail, target, [](auto value) { return value; });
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
