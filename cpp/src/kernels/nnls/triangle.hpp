// The triangle of the free columns, kept up to date as they come and go.
#pragma once

#include "base/workspace.hpp"
#include "kernels/linalg/tiles.hpp"

namespace partialmin::kernels {
namespace {

/// Row i holds the component of every column, free or not, along the i-th orthonormal direction
/// in the span of the free ones. The free columns, in order, make an upper triangle R.
class Triangle {
public:
    Triangle(Tile rows, Workspace& workspace)
        : rows_(rows),
          order_(workspace.take<Index>(rows.rows)),
          inverse_pivots_(workspace.take<double>(rows.rows)) {}

    [[nodiscard]] Index size() const { return size_; }
    [[nodiscard]] Index column_at(Index position) const { return order_[position]; }
    [[nodiscard]] Tile rows() const { return rows_.slice(0, size_); }

    /// The rows that are not part of the triangle, the first of which append() will take.
    [[nodiscard]] Tile spare_rows() const { return rows_.slice(size_, rows_.rows - size_); }

    void clear() { size_ = 0; }

    void append(Index column, double inverse_pivot) {
        order_[size_] = column;
        inverse_pivots_[size_++] = inverse_pivot;
    }

    /// Restores the triangle by Givens rotations. The last row becomes the first spare one.
    void remove(Index position) {
        for (--size_; position < size_; ++position) {
            const Index column = order_[position] = order_[position + 1];
            double* upper = rows_[position];
            double* lower = rows_[position + 1];
            const double inverse =
                1 / sqrt(upper[column] * upper[column] + lower[column] * lower[column]);
            const double cosine = upper[column] * inverse;
            const double sine = lower[column] * inverse;
            for (Index at = 0; at < rows_.columns; at += step) {
                const Doubles a = load(upper + at);
                const Doubles b = load(lower + at);
                store(upper + at, cosine * a + sine * b);
                store(lower + at, cosine * b - sine * a);
            }
            lower[column] = 0;
            inverse_pivots_[position] = inverse;
        }
    }

    /// values = R^-1 values, by position.
    PARTIALMIN_INLINE void solve(double* values) const {
        for (Index i = size_ - 1; i >= 0; --i) {
            const double* row = rows_[i];
            double value = values[i];
            // The newest unknown comes last, so the rest of the sum need not wait for it.
            for (Index later = size_ - 1; later > i; --later) {
                value -= row[order_[later]] * values[later];
            }
            values[i] = value * inverse_pivots_[i];
        }
    }

    /// values = R'^-1 values, by position.
    void solve_transposed(double* values) const {
        for (Index i = 0; i < size_; ++i) {
            double value = values[i];
            for (Index earlier = 0; earlier < i; ++earlier) {
                value -= rows_[earlier][order_[i]] * values[earlier];
            }
            values[i] = value * inverse_pivots_[i];
        }
    }

    PARTIALMIN_INLINE void read_column(Index column, double* values) const {
        for (Index i = 0; i < size_; ++i) values[i] = rows_[i][column];
    }

private:
    Tile rows_;
    Index* order_;
    double* inverse_pivots_;
    Index size_ = 0;
};

/// What a model says of a column that might be freed.
enum class Independence : std::uint8_t { independent, dependent, untrusted };

constexpr Index no_column = -1;

/// How a total eliminates one variable: shares . (x - parked) = remaining_total.
struct Anchoring {
    Index anchor = no_column;
    const double* shares = nullptr;
    const double* parked = nullptr;
    double remaining_total = 0;
};

}  // namespace
}  // namespace partialmin::kernels
