// The free variables of a quadratic problem, and a basis of the directions in which they can move.
//
// The basis W has a row for each free variable, and W'HW = I, so a Newton step is -W W'g. With a
// total, each direction sums to zero and there is one fewer. Freeing a variable adds a direction,
// and holding one reflects the basis until only its last direction moves that variable. For s free
// variables each costs O(s^2) in whole vectors, and there is no triangle to solve.
#pragma once

#include "base/workspace.hpp"
#include "kernels/nnls/triangle.hpp"

namespace partialmin::kernels {
namespace {

/// out[i] = rows[i] . values, over `width` columns. Takes Count rows at a time, which are whole
/// vectors of them, and goes on to a multiple of that.
template <int Count = step>
PARTIALMIN_INLINE void multiply(Tile rows, Index width, const double* values, double* out) {
    for (Index first = 0; first < rows.rows; first += Count) {
        Doubles sums[Count] = {};
        for (Index at = 0; at < width; at += step) {
            const Doubles factor = load(values + at);
#pragma GCC unroll 8
            for (int i = 0; i < Count; ++i)
                sums[i] = mul_add(load(rows[first + i] + at), factor, sums[i]);
        }
#pragma GCC unroll 4
        for (int i = 0; i < Count; i += step) store(out + first + i, reduce_each(sums + i, plus));
    }
}

/// out = base + the sum of weights[i] * row(i), over `width` columns. `base` may be null.
template <class Row>
PARTIALMIN_INLINE void combine(const Row& row, const double* weights, Index count, Index width,
                               const double* base, double* out) {
    Index at = 0;
    const auto run = [&]<int Vectors>() __attribute__((always_inline)) {
        for (; at + (Vectors - 1) * step < width; at += Vectors * step) {
            Doubles sums[Vectors];
#pragma GCC unroll 8
            for (int v = 0; v < Vectors; ++v)
                sums[v] = base ? load(base + at + v * step) : Doubles{};
            for (Index i = 0; i < count; ++i) {
                const Doubles weight = splat(weights[i]);
                const double* values = row(i) + at;
#pragma GCC unroll 8
                for (int v = 0; v < Vectors; ++v)
                    sums[v] = mul_add(weight, load(values + v * step), sums[v]);
            }
#pragma GCC unroll 8
            for (int v = 0; v < Vectors; ++v) store(out + at + v * step, sums[v]);
        }
    };
    run.template operator()<4>();
    run.template operator()<2>();
    run.template operator()<1>();
}

/// The same for rows that lie anywhere.
inline void combine_scattered(const double* const* rows, const double* weights, Index count,
                              Index width, const double* base, double* out) {
    combine([=](Index i) { return rows[i]; }, weights, count, width, base, out);
}

class Basis {
public:
    /// `room` holds zeros, and does so again after clear().
    Basis(Tile room, Workspace& workspace)
        : rows_(room.slice(0, 0)), components_(workspace.take<double>(room.stride)) {}

    void clear() {
        for (Index i = 0; i < rows_.rows; ++i) clear_row(i);
        rows_.rows = width_ = 0;
    }

    /// W, with a column for each direction.
    [[nodiscard]] Tile tile() const { return {rows_.data, rows_.rows, width_, rows_.stride}; }

    /// Takes a copy of what tile() once returned. Requires an empty basis.
    void restore(Tile saved) {
        rows_.rows = saved.rows;
        width_ = saved.columns;
        copy(rows_.data, saved.data, rows_.rows * rows_.stride);
    }

    /// Sets `out` to W W' values for this basis or a saved one, and returns |W' values|^2.
    double solve(Tile basis, const double* values, double* out) const {
        combine([=](Index i) { return basis[i]; }, values, basis.rows, basis.columns, nullptr,
                components_);
        multiply(basis, basis.columns, components_, out);
        return dot(components_, components_, basis.columns);
    }

    /// A variable that cannot move yet: the first, if there is a total.
    void add_variable() { ++rows_.rows; }

    /// Has an entry for each variable, and is conjugate to the others. `scale` normalises it.
    PARTIALMIN_INLINE void add_direction(const double* direction, double scale) {
        for (Index i = 0; i < rows_.rows; ++i) rows_[i][width_] = direction[i] * scale;
        ++width_;
    }

    /// Removes a variable, whose place the last one takes. `move` is a Newton step before and
    /// after.
    PARTIALMIN_INLINE void remove(Index position, double* move, double* scratch) {
        const Tile rows = rows_;
        const Index last = width_ - 1;
        double* own = rows[position];
        multiply(rows, width_, own, scratch);
        const double square = scratch[position];
        const Doubles share = splat(-move[position] / square);
        for (Index at = 0; at < rows.rows; at += step) {
            store(move + at, mul_add(share, load(scratch + at), load(move + at)));
        }

        const double length = own[last] < 0 ? -sqrt(square) : sqrt(square);
        const double scale = -1 / (square + length * own[last]);
        for (Index i = 0; i < rows.rows; ++i)
            scratch[i] = (scratch[i] + length * rows[i][last]) * scale;
        for (Index at = 0; at <= last; at += step) {
            const Doubles normal = load(own + at);
            const auto is_kept = lane_numbers() < static_cast<double>(last - at);
            for (Index i = 0; i < rows.rows; ++i) {
                const Doubles reflected = mul_add(splat(scratch[i]), normal, load(rows[i] + at));
                store(rows[i] + at, is_kept ? reflected : Doubles{});
            }
            store(own + at, load(rows[rows.rows - 1] + at));
            store(rows[rows.rows - 1] + at, Doubles{});
        }
        --rows_.rows;
        width_ = last;
    }

private:
    void clear_row(Index i) const {
        for (Index at = 0; at < width_; at += step) store(rows_[i] + at, Doubles{});
    }

    Tile rows_;
    double* components_;
    Index width_ = 0;
};

}  // namespace
}  // namespace partialmin::kernels
