// A problem known by its Gram matrix H. The triangle is Cholesky's, and a step costs O(k^2).
//
// Forming H squares the condition number. If the data is at hand, this model gives up as soon as
// a column it must look at is close to the span of the free ones.
#pragma once

#include "kernels/nnls/table.hpp"
#include "kernels/nnls/triangle.hpp"

namespace partialmin::kernels {
namespace {

/// As find_slopes, along the rows of a large matrix, and past those of the variables at zero.
inline void find_slopes_by_rows(Tile gram, const double* x, double* slopes, double* tolerances) {
    const Index size = gram.columns - 1;
    for (Index at = 0; at < size; at += step) {
        store(slopes + at, -load(gram[size] + at));
        store(tolerances + at, 4 * epsilon * abs(load(gram[size] + at)));
    }
    constexpr int ways = 4;
    for (Index row = 0; row < size;) {
        const double* rows[ways] = {gram[size], gram[size], gram[size], gram[size]};
        double values[ways] = {};
        for (int way = 0; way < ways && row < size; ++row) {
            rows[way] = gram[row];
            values[way] = x[row];
            way += x[row] != 0 ? 1 : 0;
        }
        for (Index at = 0; values[0] != 0 && at < size; at += step) {
            Doubles sum{};
            Doubles magnitude{};
            for (int way = 0; way < ways; ++way) {
                const Doubles term = values[way] * load(rows[way] + at);
                sum += term;
                magnitude += abs(term);
            }
            store(slopes + at, load(slopes + at) + sum);
            store(tolerances + at, mul_add(splat(4 * epsilon), magnitude, load(tolerances + at)));
        }
    }
}

/// The slopes Hx - c, and the most that rounding could have added to each.
PARTIALMIN_INLINE void find_slopes(Tile gram, const double* x, double* slopes, double* tolerances) {
    const Index size = gram.columns - 1;
    if (size > widest_by_columns) return find_slopes_by_rows(gram, x, slopes, tolerances);
    for (Index at = 0; at < size; at += step) {
        const Doubles target = load(gram[size] + at);
        Doubles slope[2] = {-target, {}};
        Doubles magnitude[2] = {abs(target), {}};
        const auto add = [&](Index row, int way) {
            const Doubles term = x[row] * load(gram[row] + at);
            slope[way] += term;
            magnitude[way] += abs(term);
        };
        // With an odd size, the last row added is the border, and meets x's zero padding.
        for (Index row = 0; row < size; row += 2) {
            add(row, 0);
            add(row + 1, 1);
        }
        store(slopes + at, slope[0] + slope[1]);
        store(tolerances + at, 4 * epsilon * (magnitude[0] + magnitude[1]));
    }
}

class GramModel {
public:
    static constexpr bool steps_are_accurate = true;

    GramModel(const GramProblem& problem, Workspace& workspace)
        : problem_(problem),
          size_(problem.gram.columns - 1),
          triangle_(workspace.tile(size_, size_), workspace),
          norms_(problem.norms),
          relative_norms_(workspace.take<double>(padded(size_))),
          slopes_(workspace.take<double>(padded(size_))),
          tolerances_(workspace.take<double>(padded(size_))) {}

    [[nodiscard]] Index size() const { return size_; }
    [[nodiscard]] Triangle& triangle() { return triangle_; }
    [[nodiscard]] bool has_fallback() const { return problem_.has_fallback; }
    [[nodiscard]] const double* plain_norms() const { return problem_.norms; }
    [[nodiscard]] double target_norm() const { return problem_.target_norm; }
    [[nodiscard]] const double* norms() const { return norms_; }
    [[nodiscard]] const double* error_scales() const { return norms_; }
    [[nodiscard]] const double* slopes() const { return slopes_; }
    [[nodiscard]] const double* tolerances() const { return tolerances_; }

    /// Empties the triangle. From now on the anchor's column, if any, is taken from all the others.
    /// The shares of a Gram problem are all 1.
    void restart(const Anchoring& anchoring) {
        triangle_.clear();
        anchor_ = anchoring.anchor;
        if (anchor_ == no_column) return;
        for (Index at = 0; at < size_; at += step) {
            store(relative_norms_ + at, load(problem_.norms + at) + problem_.norms[anchor_]);
        }
        norms_ = relative_norms_;
    }

    PARTIALMIN_INLINE void refresh(const double* x) {
        find_slopes(problem_.gram, x, slopes_, tolerances_);
        if (anchor_ == no_column) return;
        const double anchor_slope = slopes_[anchor_];
        const double anchor_tolerance = tolerances_[anchor_];
        for (Index at = 0; at < size_; at += step) {
            store(slopes_ + at, load(slopes_ + at) - anchor_slope);
            store(tolerances_ + at, load(tolerances_ + at) + anchor_tolerance);
        }
    }

    /// The squared distance of a column from the span of the free ones.
    [[nodiscard]] PARTIALMIN_INLINE double curvature(Index column) const {
        const Tile gram = problem_.gram;
        double value = gram[column][column];
        if (anchor_ != no_column) {
            value = (value - gram[anchor_][column]) - anchor_excess(column);
        }
        const Tile rows = triangle_.rows();
        for (Index i = 0; i < rows.rows; ++i) value -= rows[i][column] * rows[i][column];
        return value;
    }

    /// The curvature below which a direction cannot be told from a flat one.
    [[nodiscard]] double flat_below(double squared_noise) const {
        return static_cast<double>(triangle_.size() + 4) * epsilon * squared_noise;
    }

    /// `squared_noise` is the sum of the squared error scales along the column's direction.
    [[nodiscard]] PARTIALMIN_INLINE Independence judge(double curvature,
                                                       double squared_noise) const {
        if (problem_.has_fallback && squared_noise > trusted_growth * curvature)
            return Independence::untrusted;
        return curvature > flat_below(squared_noise) ? Independence::independent
                                                     : Independence::dependent;
    }

    /// The free variables' slopes are rounding, which a direction carries in full.
    [[nodiscard]] static double tolerance_along(double, double carried) { return carried; }

    PARTIALMIN_INLINE void append(Index column, double curvature) {
        const Tile gram = problem_.gram;
        const Tile rows = triangle_.rows();
        const double inverse_pivot = 1 / sqrt(curvature);
        double* row = triangle_.spare_rows()[0];
        for_each_band(rows, [&](Tile band, Index first) {
            const double scale = first + band.rows == rows.rows ? inverse_pivot : 1;
            for (Index at = 0; at < size_; at += step) {
                Doubles entries = load((first == 0 ? gram[column] : row) + at);
                if (first == 0 && anchor_ != no_column) {
                    entries = (entries - load(gram[anchor_] + at)) - anchor_excess(column);
                }
                for (Index i = 0; i < band.rows; ++i) {
                    entries = mul_add(splat(-band[i][column]), load(band[i] + at), entries);
                }
                store(row + at, entries * scale);
            }
        });
        triangle_.append(column, inverse_pivot);
    }

    /// The residual's components along the triangle's directions. Requires fresh slopes.
    void project_residual(double* components) const {
        for (Index i = 0; i < triangle_.size(); ++i)
            components[i] = slopes_[triangle_.column_at(i)];
        triangle_.solve_transposed(components);
    }

    void gradient(const double* x, double* out) {
        if (anchor_ != no_column) {
            anchor_ = no_column;
            refresh(x);
        }
        copy(out, slopes_, size_);
    }

private:
    [[nodiscard]] double anchor_excess(Index column) const {
        return problem_.gram[column][anchor_] - problem_.gram[anchor_][anchor_];
    }

    const GramProblem& problem_;
    Index size_;
    Triangle triangle_;
    Index anchor_ = no_column;
    const double* norms_;
    double* relative_norms_;
    double* slopes_;
    double* tolerances_;
};

}  // namespace
}  // namespace partialmin::kernels
