#include "nnls/qr_path.hpp"

#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "base/values.hpp"
#include "kernels/nnls/table.hpp"
#include "linalg/triangle.hpp"
#include "nnls/identification.hpp"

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
        solve_scaled(data, noise, solution);
        solution.value = std::ldexp(residual_norm(data, solution.x), exponents_[size_]);
        return unscale(solution);
    }

private:
    double* zeros() { return workspace_.zeros<double>(stride_); }

    void solve_scaled(Tile data, double* noise, Solution& solution) {
        const kernels::Table& kernels = active_kernels();
        double* root_l2 = original_.l2 != nullptr ? zeros() : nullptr;
        for (Index j = 0; root_l2 != nullptr && j < size_; ++j) {
            root_l2[j] = std::ldexp(std::sqrt(original_.l2[j]), -exponents_[j]);
            noise[j] += relative_noise() * root_l2[j];
        }
        const Tile rows = add_penalty(data, noise);
        if (original_.l1 != nullptr || original_.constraints.matrix.rows > 0) {
            kernels.constrained->solve_data({rows, noise}, root_l2, scaled_, solution, workspace_);
        } else {
            kernels.solvers->solve_data({fold(rows, root_l2), noise}, scaled_, solution,
                                        workspace_);
        }
    }

    /// The exponent of the largest root of a weight.
    [[nodiscard]] int weight_exponent() const {
        double heaviest = 0;
        for (Index first = 0; rows_.weights && first < rows_.a.rows; first += 256) {
            std::array<double, 256> weights{};
            const Index count = std::min<Index>(std::ssize(weights), rows_.a.rows - first);
            active_kernels().scans->to_doubles(rows_.weights.skip(first), count, weights.data());
            heaviest = std::max(heaviest, *std::max_element(weights.begin(), weights.end()));
        }
        return heaviest > 0 && std::isfinite(heaviest) ? std::ilogb(std::sqrt(heaviest)) + 1 : 0;
    }

    [[nodiscard]] int penalty_exponent(Index column) const {
        double peak = original_.l2 != nullptr ? std::sqrt(original_.l2[column]) : 0;
        for (Index i = 0; i < original_.penalty.rows; ++i) {
            peak = std::max(peak, std::abs(original_.penalty[i][column]));
        }
        return exponent_of(peak);
    }

    bool choose_scales() {
        const int weights_exponent = weight_exponent();
        rows_.row_scale = std::ldexp(1.0, -weights_exponent);
        const Tile peaks = workspace_.zero_tile(scan_.parts(), size_ + 1);
        std::atomic<bool> finite = true;
        scan_.run(rows_, [&](const kernels::Rows& slice, Tile scratch, int part) {
            if (!passes_.find_peaks(slice, scratch, peaks[part])) finite = false;
        });
        if (!finite) return false;

        for (Index j = 0; j <= size_; ++j) {
            double peak = 0;
            for (int part = 0; part < scan_.parts(); ++part) peak = std::max(peak, peaks[part][j]);
            exponents_[j] = exponent_of(peak) + weights_exponent;
            if (j < size_) exponents_[j] = std::max(exponents_[j], penalty_exponent(j));
        }
        settle_exponents(weights_exponent - 1022);
        double* scales = zeros();
        for (Index j = 0; j <= size_; ++j)
            scales[j] = std::ldexp(1.0, weights_exponent - exponents_[j]);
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
        for (Index j = 0; j < size_; ++j) {
            exponents_[j] = std::max(is_zero(exponents_[j]) ? lightest : exponents_[j], least);
        }
        target = std::max(target, lightest + exponent_of(original_.total));
        const LinearRows& rows = original_.constraints;
        for (Index i = 0; i < rows.matrix.rows; ++i) {
            const double nearest = std::clamp(0.0, rows.lower[i], rows.upper[i]);
            target =
                std::max(target, exponent_of(nearest) - row_exponent(i).value_or(-no_exponent));
        }
        target = std::max(is_zero(target) ? lightest : target, least);
    }

    /// That of a constraint's largest entry, once the columns are scaled. Empty for a row of zeros.
    [[nodiscard]] std::optional<int> row_exponent(Index row) const {
        int exponent = no_exponent;
        for (Index j = 0; j < size_; ++j) {
            const double entry = original_.constraints.matrix[row][j];
            if (entry != 0) exponent = std::max(exponent, std::ilogb(entry) - exponents_[j]);
        }
        return exponent == no_exponent ? std::nullopt : std::optional(exponent);
    }

    [[nodiscard]] LinearRows scale_constraints() const {
        const LinearRows& rows = original_.constraints;
        const Tile matrix = workspace_.zero_tile(rows.matrix.rows, size_);
        auto* lower = workspace_.take<double>(matrix.rows);
        auto* upper = workspace_.take<double>(matrix.rows);
        for (Index i = 0; i < matrix.rows; ++i) {
            const int exponent = row_exponent(i).value_or(-exponents_[size_]);
            for (Index j = 0; j < size_; ++j) {
                matrix[i][j] = std::ldexp(rows.matrix[i][j], -exponents_[j] - exponent);
            }
            lower[i] = std::ldexp(rows.lower[i], -exponent - exponents_[size_]);
            upper[i] = std::ldexp(rows.upper[i], -exponent - exponents_[size_]);
        }
        return {matrix, lower, upper};
    }

    [[nodiscard]] const double* scale_l1() {
        double* l1 = zeros();
        for (Index j = 0; j < size_; ++j) {
            // Anything near the cap outweighs every other slope, and more could overflow.
            l1[j] =
                std::min(std::ldexp(original_.l1[j], -exponents_[j] - exponents_[size_]), 0x1p400);
        }
        return l1;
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
        if (original_.l1 != nullptr) scaled_.l1 = scale_l1();
        scaled_.constraints = scale_constraints();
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

    /// Whether a total, a constraint or the penalty ties a variable to others.
    [[nodiscard]] bool is_tied(Index column) const {
        return original_.shares != nullptr || has_entries(original_.constraints.matrix, column) ||
               has_entries(original_.penalty, column);
    }

    [[nodiscard]] static bool has_entries(Tile tile, Index column) {
        for (Index i = 0; i < tile.rows; ++i) {
            if (tile[i][column] != 0) return true;
        }
        return false;
    }

    /// A column that is all noise is also erased. Unless its variable is tied to others, that is
    /// pinned as near 0 as it may be.
    void find_unidentified(Tile data, double* noise, bool* unidentified) {
        for (Index j = 0; j < size_; ++j) {
            if (column_norm(data, j) > noise[j]) continue;
            for (Index i = 0; i < data.rows; ++i) data[i][j] = 0;
            noise[j] = 0;
            if (!is_tied(j)) lower_[j] = upper_[j] = std::clamp(0.0, lower_[j], upper_[j]);
        }
        active_kernels().solvers->find_dependent({data, noise}, unidentified, workspace_);
        // The other columns are solved for as they are, or a timestamp's noise would blur them all.
        for (Index j = 0; j < size_; ++j) {
            if (!unidentified[j]) noise[j] = relative_noise() * column_norm(data, j);
        }
        clear_settled({data, noise}, scaled_, unidentified, workspace_);
    }

    /// The data, with the scaled rows of the penalty below it.
    Tile add_penalty(Tile data, double* noise) {
        const Tile penalty = original_.penalty;
        if (penalty.rows == 0) return data;
        const Tile both = workspace_.zero_tile(data.rows + penalty.rows, size_ + 1);
        std::copy_n(data.data, data.rows * data.stride, both.data);
        const Tile scaled = both.slice(data.rows, penalty.rows);
        for (Index i = 0; i < penalty.rows; ++i) {
            for (Index j = 0; j < size_; ++j) {
                if (penalty[i][j] != 0) scaled[i][j] = std::ldexp(penalty[i][j], -exponents_[j]);
            }
        }
        const double relative = epsilon * (8 + std::sqrt(static_cast<double>(both.rows)));
        for (Index j = 0; j < size_; ++j) noise[j] += relative * column_norm(scaled, j);
        return both;
    }

    /// The rows and a diagonal, if there is one, in at most one row more than there are variables.
    Tile fold(Tile rows, const double* diagonal) {
        if (diagonal == nullptr && rows.rows <= size_ + 1) return rows;
        const Tile triangle = workspace_.zero_tile(size_ + 1, size_ + 1);
        for (Index j = 0; diagonal != nullptr && j < size_; ++j) triangle[j][j] = diagonal[j];
        const Tile spent = workspace_.tile(rows.rows, rows.columns);
        std::copy_n(rows.data, rows.rows * rows.stride, spent.data);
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
        const bool is_infeasible = solution.status == Status::infeasible;
        for (Index i = 0; solution.multipliers != nullptr && i < scaled_.constraints.matrix.rows;
             ++i) {
            const int exponent = row_exponent(i).value_or(0);
            solution.multipliers[i] = std::ldexp(
                solution.multipliers[i], (is_infeasible ? 0 : exponents_[size_]) - exponent);
        }
        if (is_infeasible) {
            solution.value = std::numeric_limits<double>::quiet_NaN();
            return true;
        }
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
