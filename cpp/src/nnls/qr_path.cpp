#include "nnls/qr_path.hpp"

#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/values.hpp"
#include "kernels/nnls/table.hpp"
#include "linalg/triangle.hpp"

namespace partialmin {
namespace {

/// Far below any exponent, yet safe to add to a few others.
constexpr int no_exponent = -100'000;

int exponent_of(double value) {
    return value == 0 ? no_exponent : std::ilogb(value);
}

/// Column j of [A b] is divided by 2^exponents[j], which is exact, and leaves entries near 1.
class QrPath {
public:
    QrPath(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
           Workspace& workspace)
        : passes_(*active_kernels().row_passes),
          rows_(rows),
          scan_(scan),
          root_l2_(std::sqrt(settings.l2)),
          original_(settings),
          workspace_(workspace),
          size_(rows.a.columns),
          stride_(padded(size_ + 1)),
          exponents_(workspace.take<int>(size_ + 1)) {}

    bool solve(Solution& solution, Diagnosis diagnosis) {
        if (!choose_scales()) return false;
        scale_settings();
        const Tile data = compress();
        double* noise = estimate_noise(data);
        for (Index j = 0; diagnosis.noise != nullptr && j < size_; ++j) {
            noise[j] += std::min(std::ldexp(diagnosis.noise[j], -exponents_[j]), 0x1p100);
        }
        if (diagnosis.unidentified != nullptr)
            find_unidentified(data, noise, diagnosis.unidentified);
        const Tile penalised = root_l2_ > 0 ? add_penalty(data, noise) : data;
        active_kernels().solvers->solve_data({penalised, noise}, scaled_, solution, workspace_);
        solution.value = std::ldexp(residual_norm(data, solution.x), exponents_[size_]);
        return unscale(solution);
    }

private:
    double* zeros() { return workspace_.zeros<double>(stride_); }

    /// The exponent of the largest root of a weight.
    [[nodiscard]] int weight_exponent() const {
        double heaviest = 0;
        for (Index first = 0; rows_.weights && first < rows_.a.rows; first += 256) {
            std::array<double, 256> weights{};
            const Index count = std::min(std::ssize(weights), rows_.a.rows - first);
            active_kernels().scans->to_doubles(rows_.weights.skip(first), count, weights.data());
            heaviest = std::max(heaviest, *std::max_element(weights.begin(), weights.end()));
        }
        return heaviest > 0 && std::isfinite(heaviest) ? std::ilogb(std::sqrt(heaviest)) + 1 : 0;
    }

    bool choose_scales() {
        const int row_exponent = weight_exponent();
        rows_.row_scale = std::ldexp(1.0, -row_exponent);
        const Tile peaks = workspace_.zero_tile(scan_.parts(), size_ + 1);
        std::atomic<bool> finite = true;
        scan_.run(rows_, [&](const kernels::Rows& slice, Tile scratch, int part) {
            if (!passes_.find_peaks(slice, scratch, peaks[part])) finite = false;
        });
        if (!finite) return false;

        for (Index j = 0; j <= size_; ++j) {
            double peak = 0;
            for (int part = 0; part < scan_.parts(); ++part) peak = std::max(peak, peaks[part][j]);
            exponents_[j] = exponent_of(peak) + row_exponent;
            if (j < size_) exponents_[j] = std::max(exponents_[j], exponent_of(root_l2_));
        }
        settle_exponents(row_exponent - 1022);
        double* scales = zeros();
        for (Index j = 0; j <= size_; ++j)
            scales[j] = std::ldexp(1.0, row_exponent - exponents_[j]);
        rows_.column_scales = scales;
        return true;
    }

    /// Gives zero columns a scale like the others', and b one that covers what the constraints
    /// force upon Ax.
    void settle_exponents(int least) {
        const auto is_zero = [](int exponent) { return exponent < no_exponent / 2; };
        int lightest = std::numeric_limits<int>::max();
        int& target = exponents_[size_];
        for (Index j = 0; j < size_; ++j) {
            if (is_zero(exponents_[j])) continue;
            lightest = std::min(lightest, exponents_[j]);
            const double nearest = std::clamp(0.0, original_.lower[j], original_.upper[j]);
            target = std::max(target, exponents_[j] + exponent_of(nearest));
        }
        if (lightest == std::numeric_limits<int>::max()) lightest = is_zero(target) ? 0 : target;
        target = std::max(target, lightest + exponent_of(original_.total));
        for (Index j = 0; j <= size_; ++j) {
            exponents_[j] = std::max(is_zero(exponents_[j]) ? lightest : exponents_[j], least);
        }
    }

    double* scale_variables(const double* values) {
        double* scaled = zeros();
        for (Index j = 0; j < size_; ++j) {
            scaled[j] = std::ldexp(values[j], exponents_[j] - exponents_[size_]);
        }
        return scaled;
    }

    void scale_settings() {
        scaled_ = original_;
        scaled_.lower = lower_ = scale_variables(original_.lower);
        scaled_.upper = upper_ = scale_variables(original_.upper);
        if (original_.start != nullptr) scaled_.start = scale_variables(original_.start);
        if (original_.shares == nullptr || size_ == 0) return;
        const int lightest = *std::min_element(exponents_, exponents_ + size_);
        double* shares = zeros();
        for (Index j = 0; j < size_; ++j) shares[j] = std::ldexp(1.0, lightest - exponents_[j]);
        scaled_.shares = shares;
        scaled_.total = std::ldexp(original_.total, lightest - exponents_[size_]);
    }

    /// At most one row more than there are variables, with the same Gram matrix as the data.
    Tile compress() {
        if (rows_.a.rows <= size_ + 1) {
            const Tile copy = workspace_.tile(rows_.a.rows, size_ + 1);
            passes_.copy(rows_, copy);
            return copy;
        }
        return find_triangle(rows_, scan_, workspace_);
    }

    [[nodiscard]] static double column_norm(Tile tile, Index column) {
        double squares = 0;
        for (Index i = 0; i < tile.rows; ++i) squares += tile[i][column] * tile[i][column];
        return std::sqrt(squares);
    }

    [[nodiscard]] double relative_noise() const {
        return epsilon * (8 + std::sqrt(static_cast<double>(rows_.a.rows)));
    }

    double* estimate_noise(Tile data) {
        double* noise = zeros();
        if (rows_.codes != nullptr) {
            // Centring exposes the rounding of the raw values, which may be far larger than its
            // own.
            const Tile squares = workspace_.zero_tile(scan_.parts(), size_ + 1);
            scan_.run(rows_, [&](const kernels::Rows& slice, Tile scratch, int part) {
                passes_.add_rounding(slice, scratch, squares[part]);
            });
            for (Index j = 0; j < size_; ++j) {
                for (int part = 0; part < scan_.parts(); ++part) noise[j] += squares[part][j];
                noise[j] = std::sqrt(noise[j]);
            }
        }
        for (Index j = 0; j <= size_; ++j) noise[j] += relative_noise() * column_norm(data, j);
        return noise;
    }

    /// A column that is all noise is also erased, and its variable pinned as near 0 as it may be.
    void find_unidentified(Tile data, double* noise, bool* unidentified) {
        for (Index j = 0; j < size_; ++j) {
            if (column_norm(data, j) > noise[j]) continue;
            for (Index i = 0; i < data.rows; ++i) data[i][j] = 0;
            noise[j] = 0;
            lower_[j] = upper_[j] = std::clamp(0.0, lower_[j], upper_[j]);
        }
        active_kernels().solvers->find_dependent({data, noise}, unidentified, workspace_);
        // The other columns are solved for as they are, or a timestamp's noise would blur them all.
        for (Index j = 0; j < size_; ++j) {
            if (!unidentified[j]) noise[j] = relative_noise() * column_norm(data, j);
        }
    }

    Tile add_penalty(Tile data, double* noise) {
        const Tile triangle = workspace_.zero_tile(size_ + 1, size_ + 1);
        for (Index j = 0; j < size_; ++j) {
            triangle[j][j] = std::ldexp(root_l2_, -exponents_[j]);
            noise[j] += relative_noise() * triangle[j][j];
        }
        const Tile spent = workspace_.tile(data.rows, data.columns);
        std::copy_n(data.data, data.rows * data.stride, spent.data);
        passes_.merge_triangle(spent, triangle);
        return triangle;
    }

    [[nodiscard]] double residual_norm(Tile data, const double* x) const {
        double norm = 0;
        for (Index i = 0; i < data.rows; ++i) {
            norm = std::hypot(norm, std::inner_product(x, x + size_, data[i], -data[i][size_]));
        }
        return norm;
    }

    bool unscale(Solution& solution) const {
        for (Index j = 0; j < size_; ++j) {
            const double x = std::ldexp(solution.x[j], exponents_[size_] - exponents_[j]);
            if (!std::isfinite(x)) return false;
            solution.x[j] = std::clamp(x, original_.lower[j], original_.upper[j]);
            solution.dual[j] = std::ldexp(solution.dual[j], exponents_[size_] + exponents_[j]);
        }
        return true;
    }

    const kernels::RowPasses& passes_;
    kernels::Rows rows_;
    const RowScan& scan_;
    double root_l2_;
    const Settings& original_;
    Workspace& workspace_;
    Index size_;
    Index stride_;
    int* exponents_;
    Settings scaled_;
    double* lower_ = nullptr;
    double* upper_ = nullptr;
};

}  // namespace

Verdict solve_by_qr(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                    Solution& solution, Diagnosis diagnosis, Workspace& workspace) {
    if (QrPath(rows, scan, settings, workspace).solve(solution, diagnosis))
        return Verdict::answered;
    return failure(all_finite(rows.a) && all_finite(rows.b) &&
                   all_non_negative(rows.weights, rows.a.rows));
}

}  // namespace partialmin
