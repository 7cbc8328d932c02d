// The feasible region and the kinks of l1, with variables and rows treated alike.
//
// Each "quantity", a variable or a row, has a value and a slope. A row's slope is its multiplier.
// At an optimum the value is either held on an edge (a limit, or the kink at 0), with its slope in
// an interval, or is free between two edges, with a slope that just cancels that of l1.
#pragma once

#include "kernels/nnls/triangle.hpp"
#include "nnls/problem.hpp"

namespace partialmin::kernels {
namespace {

struct Interval {
    double least;
    double most;
};

/// A sequence in [0, 1) whose members have no simple relation to each other.
inline double next_fraction(double fraction) {
    return fraction + 0.6180339887498949 - (fraction > 0.381966 ? 1 : 0);
}

class Region {
public:
    /// A total becomes the last row.
    Region(const Settings& settings, Index size, Workspace& workspace)
        : size_(size),
          given_rows_(settings.constraints.matrix.rows),
          rows_(settings.constraints.matrix) {
        if (settings.shares != nullptr) {
            rows_ = workspace.tile(given_rows_ + 1, size);
            for (Index i = 0; i < given_rows_; ++i) {
                copy(rows_[i], settings.constraints.matrix[i], rows_.stride);
            }
            copy(rows_[given_rows_], settings.shares, rows_.stride);
        }
        lower_ = workspace.zeros<double>(3 * padded(quantities()));
        upper_ = lower_ + padded(quantities());
        l1_ = upper_ + padded(quantities());
        copy(lower_, settings.lower, size);
        copy(upper_, settings.upper, size);
        if (settings.l1 != nullptr) copy(l1_, settings.l1, size);
        for (Index i = 0; i < rows_.rows; ++i) {
            lower_[size + i] = i < given_rows_ ? settings.constraints.lower[i] : settings.total;
            upper_[size + i] = i < given_rows_ ? settings.constraints.upper[i] : settings.total;
        }
    }

    [[nodiscard]] Index size() const { return size_; }

    /// The variables come first, and then the rows.
    [[nodiscard]] Index quantities() const { return size_ + rows_.rows; }
    [[nodiscard]] Tile rows() const { return rows_; }
    [[nodiscard]] Index given_rows() const { return given_rows_; }
    [[nodiscard]] double lower(Index q) const { return lower_[q]; }
    [[nodiscard]] double upper(Index q) const { return upper_[q]; }
    [[nodiscard]] double l1(Index q) const { return l1_[q]; }

    [[nodiscard]] double clamp(Index q, double value) const {
        return min(max(value, lower_[q]), upper_[q]);
    }

    [[nodiscard]] bool is_edge(Index q, double value) const {
        return value <= lower_[q] || value >= upper_[q] || (value == 0 && l1_[q] > 0);
    }

    /// The slope of l1 just above a value, or just below it.
    [[nodiscard]] double l1_slope(Index q, double value, bool above) const {
        return value > 0 || (value == 0 && above) ? l1_[q] : -l1_[q];
    }

    /// The edges around the values just above a value, or just below it.
    [[nodiscard]] Interval stretch(Index q, double value, bool above) const {
        const double slope = l1_slope(q, value, above);
        return {slope > 0 ? max(lower_[q], 0.0) : lower_[q],
                slope < 0 ? min(upper_[q], 0.0) : upper_[q]};
    }

    /// The slopes at which a value would stay where it is.
    [[nodiscard]] Interval resting_slopes(Index q, double value) const {
        return {value < upper_[q] ? -l1_slope(q, value, true) : -infinity<double>,
                value > lower_[q] ? -l1_slope(q, value, false) : infinity<double>};
    }

    /// The limit of a row at which x lies, to within rounding. NaN if there is none.
    [[nodiscard]] double limit_met(Index row, const double* x) const {
        const double value = dot(rows_[row], x, size_);
        const double tolerance = 1e-11 * absolute_dot(rows_[row], x, size_);
        const Index q = size_ + row;
        if (abs(value - lower_[q]) <= tolerance) return lower_[q];
        return abs(value - upper_[q]) <= tolerance ? upper_[q] : not_a_number;
    }

    /// Moves each row's limits out by about this share of its terms at x, and no two alike.
    void widen(const double* x, double share) {
        double fraction = 0;
        for (Index i = 0; i < rows_.rows; ++i) {
            fraction = next_fraction(fraction);
            const double margin = share * (1 + fraction) * absolute_dot(rows_[i], x, size_);
            lower_[size_ + i] -= margin;
            upper_[size_ + i] += margin;
        }
    }

    static constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

private:
    Index size_;
    Index given_rows_;
    Tile rows_;
    double* lower_;
    double* upper_;
    double* l1_;
};

}  // namespace
}  // namespace partialmin::kernels
