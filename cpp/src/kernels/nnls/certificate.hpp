// The conditions for an optimum under linear rows and l1, checked without regard to how a solver
// came by the point.
#pragma once

#include "kernels/nnls/region.hpp"

namespace partialmin::kernels {
namespace {

/// Each scale bounds the terms that were summed into its number. Vectors by variable are padded.
struct Evidence {
    const double* x;
    const double* x_scales;
    const double* gradient;  ///< Without l1.
    const double* gradient_scales;
    const double* multipliers;
    const double* multiplier_scales;
};

class Certificate {
public:
    Certificate(const Region& region, Workspace& workspace)
        : region_(region),
          slopes_(workspace.take<double>(padded(region.size()))),
          pulls_(workspace.take<double>(padded(region.size()))),
          row_values_(workspace.take<double>(region.rows().rows)) {}

    /// The worst miss of any condition, relative to its terms.
    double check(const Evidence& evidence) {
        evidence_ = evidence;
        subtract_rows();
        residual_ = 0;
        for (Index j = 0; j < region_.size(); ++j) {
            const auto [least, most] = region_.resting_slopes(j, evidence.x[j]);
            note(max(least - slopes_[j], slopes_[j] - most),
                 evidence.gradient_scales[j] + region_.l1(j) + pulls_[j]);
        }
        for (Index i = 0; i < region_.rows().rows; ++i) check_row(i);
        return residual_;
    }

    /// The gradient less the rows times their multipliers.
    [[nodiscard]] const double* slopes() const { return slopes_; }

    /// The size of the terms that the rows add to each slope.
    [[nodiscard]] const double* pulls() const { return pulls_; }
    [[nodiscard]] const double* row_values() const { return row_values_; }

    /// Of the last check.
    void report(Solution& solution) const {
        for (Index j = 0; j < region_.size(); ++j) {
            const double x = solution.x[j] = evidence_.x[j];
            const double least = region_.l1_slope(j, x, x <= region_.lower(j));
            const double most = region_.l1_slope(j, x, x < region_.upper(j));
            solution.dual[j] = evidence_.gradient[j] + min(max(-slopes_[j], least), most);
        }
        if (solution.multipliers != nullptr) {
            copy(solution.multipliers, evidence_.multipliers, region_.given_rows());
        }
        solution.kkt = residual_;
    }

private:
    void subtract_rows() {
        const Tile rows = region_.rows();
        for (Index at = 0; at < region_.size(); at += step) {
            Doubles slope = load(evidence_.gradient + at);
            Doubles pull{};
            for (Index i = 0; i < rows.rows; ++i) {
                slope -= evidence_.multipliers[i] * load(rows[i] + at);
                pull += evidence_.multiplier_scales[i] * abs(load(rows[i] + at));
            }
            store(slopes_ + at, slope);
            store(pulls_ + at, pull);
        }
    }

    void check_row(Index i) {
        const Index size = region_.size();
        const double* row = region_.rows()[i];
        const double value = row_values_[i] = dot(row, evidence_.x, size);
        const double multiplier = evidence_.multipliers[i];
        const double limit = multiplier > 0   ? region_.lower(size + i)
                             : multiplier < 0 ? region_.upper(size + i)
                                              : region_.clamp(size + i, value);
        if (value == limit) return;
        note(abs(value - limit), absolute_dot(row, evidence_.x_scales, size) + abs(limit));
    }

    void note(double miss, double scale) {
        if (miss <= residual_ * scale) return;
        const double relative = miss / scale;
        residual_ = relative >= 0 ? relative : infinity<double>;  // NaN counts as the worst.
    }

    const Region& region_;
    Evidence evidence_{};
    double* slopes_;
    double* pulls_;
    double* row_values_;
    double residual_ = 0;
};

}  // namespace
}  // namespace partialmin::kernels
