// A problem known by its rows, which orthogonal transformations keep partly triangular.
//
// The first rows are the triangle. The others hold what the free columns cannot explain, so slopes
// taken from them alone stay accurate however ill-conditioned the free columns are.
#pragma once

#include "kernels/nnls/table.hpp"
#include "kernels/nnls/triangle.hpp"

namespace partialmin::kernels {
namespace {

class DataModel {
public:
    /// A step may pass through values far larger than the answer, and lose digits on the way.
    static constexpr bool steps_are_accurate = false;

    DataModel(const DataProblem& problem, Workspace& workspace)
        : problem_(problem),
          size_(problem.rows.columns - 1),
          rows_(workspace.tile(problem.rows.rows, problem.rows.columns)),
          triangle_(rows_, workspace),
          plain_norms_(workspace.take<double>(rows_.stride)),
          norms_(workspace.take<double>(rows_.stride)),
          noise_(workspace.take<double>(rows_.stride)),
          slopes_(workspace.take<double>(rows_.stride)),
          tolerances_(workspace.take<double>(rows_.stride)),
          point_(workspace.zeros<double>(rows_.stride)),
          scratch_(workspace.take<double>(rows_.rows + step)) {
        for (Index at = 0; at < rows_.stride; at += step) {
            store(plain_norms_ + at, sqrt(column_squares(problem.rows, at)));
        }
    }

    [[nodiscard]] Index size() const { return size_; }
    [[nodiscard]] Triangle& triangle() { return triangle_; }
    [[nodiscard]] static bool has_fallback() { return false; }
    [[nodiscard]] const double* plain_norms() const { return plain_norms_; }
    [[nodiscard]] double target_norm() const { return plain_norms_[size_]; }
    [[nodiscard]] const double* norms() const { return norms_; }
    [[nodiscard]] const double* error_scales() const { return noise_; }
    [[nodiscard]] const double* slopes() const { return slopes_; }
    [[nodiscard]] const double* tolerances() const { return tolerances_; }

    /// Empties the triangle. The anchor, if any, is eliminated by means of the total.
    void restart(const Anchoring& anchoring) {
        triangle_.clear();
        copy(rows_.data, problem_.rows.data, rows_.rows * rows_.stride);
        copy(norms_, plain_norms_, rows_.stride);
        copy(noise_, problem_.noise, rows_.stride);
        anchoring_ = anchoring;
        const Index anchor = anchoring.anchor;
        if (anchor == no_column) return;
        for (Index column = 0; column < size_; ++column) {
            subtract_column(size_, column, anchoring.parked[column]);
            subtract_column(column, anchor, anchoring.shares[column] / anchoring.shares[anchor]);
        }
        subtract_column(size_, anchor, anchoring.remaining_total / anchoring.shares[anchor]);
    }

    /// Recomputes the slopes, and the most that the noise could have added to each.
    void refresh(const double* x) {
        set_point(x);
        const Tile rest = triangle_.spare_rows();
        const double residual = sqrt(find_residuals(rest));
        double residual_noise = 0;
        for (Index column = 0; column <= size_; ++column) {
            residual_noise += noise_[column] * abs(point_[column]);
        }
        // The tolerances hold the columns' squared norms meanwhile.
        for_each_band(rest, [&](Tile band, Index first) {
            for (Index at = 0; at < size_; at += step) {
                const auto add = [&](double* sum, Doubles part) {
                    store(sum + at, first == 0 ? part : load(sum + at) + part);
                };
                add(slopes_, combine_rows(band, scratch_ + first, at));
                add(tolerances_, column_squares(band, at));
            }
        });
        for (Index at = 0; at < size_; at += step) {
            store(tolerances_ + at,
                  load(noise_ + at) * residual + sqrt(load(tolerances_ + at)) * residual_noise);
        }
    }

    /// The squared distance of a column from the span of the free ones.
    [[nodiscard]] double curvature(Index column) const {
        const Tile rest = triangle_.spare_rows();
        double value = 0;
        for (Index row = 0; row < rest.rows; ++row) value += rest[row][column] * rest[row][column];
        return value;
    }

    /// `squared_noise` is the sum of the squared error scales along the column's direction.
    [[nodiscard]] static Independence judge(double curvature, double squared_noise) {
        return curvature > max(squared_noise, 0x1p-900) ? Independence::independent
                                                        : Independence::dependent;
    }

    /// The slopes are exact for nearby data, so one far beyond its own column's noise is worth
    /// following, however much noise the free columns carry along its direction.
    [[nodiscard]] static double tolerance_along(double own, double carried) {
        return min(carried, 16 * own);
    }

    void append(Index column, double) {
        const Tile rest = triangle_.spare_rows();
        reflect(rest[0], rest.slice(1, rest.rows - 1), column, 0, scratch_);
        triangle_.append(column, 1 / rest[0][column]);
    }

    /// The residual's components along the triangle's directions. Requires fresh slopes.
    void project_residual(double* components) {
        find_residuals(triangle_.rows());
        copy(components, scratch_, triangle_.size());
    }

    void gradient(const double* x, double* out) {
        anchoring_ = {};
        set_point(x);
        find_residuals(problem_.rows);
        for (Index at = 0; at < size_; at += step) {
            store(slopes_ + at, combine_rows(problem_.rows, scratch_, at));
        }
        copy(out, slopes_, size_);
    }

private:
    static Doubles column_squares(Tile tile, Index at) {
        Doubles squares{};
        for (Index row = 0; row < tile.rows; ++row) {
            squares = mul_add(load(tile[row] + at), load(tile[row] + at), squares);
        }
        return squares;
    }

    /// Takes a multiple of one of the problem's columns from a working column.
    void subtract_column(Index column, Index source, double multiple) {
        if (multiple == 0) return;
        for (Index row = 0; row < rows_.rows; ++row) {
            rows_[row][column] -= multiple * problem_.rows[row][source];
        }
        norms_[column] += abs(multiple) * plain_norms_[source];
        noise_[column] += abs(multiple) * problem_.noise[source];
    }

    void set_point(const double* x) {
        copy(point_, x, size_);
        point_[size_] = -1;
        if (anchoring_.anchor == no_column) return;
        for (Index j = 0; j < size_; ++j) point_[j] -= anchoring_.parked[j];
        point_[anchoring_.anchor] = 0;
    }

    /// Leaves the tile's residuals in the scratch, and returns the sum of their squares.
    double find_residuals(Tile tile) {
        double squares = 0;
        for (Index row = 0; row < tile.rows; ++row) {
            scratch_[row] = dot(tile[row], point_, tile.columns);
            squares += scratch_[row] * scratch_[row];
        }
        return squares;
    }

    const DataProblem& problem_;
    Index size_;
    Tile rows_;
    Triangle triangle_;
    Anchoring anchoring_;
    double* plain_norms_;
    double* norms_;
    double* noise_;
    double* slopes_;
    double* tolerances_;
    double* point_;
    double* scratch_;
};

}  // namespace
}  // namespace partialmin::kernels
