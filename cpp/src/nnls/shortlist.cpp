#include "nnls/shortlist.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "base/values.hpp"
#include "nnls/gram_path.hpp"
#include "nnls/paths.hpp"

namespace partialmin {
namespace {

/// Variables off the list are 0. The list only grows, so the rounds end.
class Shortlist {
public:
    Shortlist(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
              Workspace& workspace)
        : rows_(rows),
          scan_(scan),
          settings_(settings),
          workspace_(workspace),
          height_(rows.a.rows),
          size_(rows.a.columns),
          has_gram_(gram_may_serve(rows.a, settings)),
          // Where few rows are the rule, there is no quicker way to turn to.
          capacity_(has_gram_ ? std::min(3 * size_ / 4, most_copied / height_) : size_),
          columns_{nullptr, capacity_, height_, padded(height_) | padded(1)},
          target_(workspace.take<double>(height_)),
          residuals_(workspace.take<double>(height_)),
          slopes_(vector()),
          norms_(vector()),
          gains_(vector()),
          listed_(workspace.take<Index>(size_)),
          candidates_(workspace.take<Index>(size_)),
          is_listed_(workspace.zeros<bool>(size_)),
          fit_{vector(), vector()} {}

    bool solve(Solution& solution) {
        if (capacity_ < least_batch || !read()) return false;
        for (Index j = 0; settings_.start != nullptr && j < size_; ++j) {
            if (settings_.start[j] != 0 && settings_.lower[j] < settings_.upper[j]) add(j);
        }
        if (count_ == 0) add_candidates(find_candidates());
        for (;;) {
            if (count_ == 0 || is_too_long() || !fit()) return false;
            if (looks_dense() && !(add_likely_columns() && fit())) return false;
            if (!find_multiplier()) return false;
            find_slopes(nullptr);
            const Index candidates = find_candidates();
            if (candidates == 0 || fit_.status != Status::optimal || is_exact()) break;
            add_candidates(candidates);
        }
        report(solution);
        return true;
    }

private:
    static constexpr Index least_batch = 32;
    /// Entries. The Gram path copies nothing, and a tall matrix may be a memory map.
    static constexpr Index most_copied = Index{1} << 26;

    double* vector() { return workspace_.zeros<double>(padded(size_ + 1)); }
    [[nodiscard]] double l1(Index j) const { return settings_.l1 != nullptr ? settings_.l1[j] : 0; }

    /// False if the data is invalid, or its squares are out of range.
    bool read() {
        const kernels::Scans& scans = *active_kernels().scans;
        if (rows_.weights) {
            if (!all_non_negative(rows_.weights, height_)) return false;
            weights_ = workspace_.take<double>(height_);
            scans.to_doubles(rows_.weights, height_, weights_);
        }
        scans.to_doubles(rows_.b.column(0), height_, target_);
        target_norm_ = magnitude_ = find_slopes(norms_);
        for (Index j = 0; j < size_; ++j) {
            if (settings_.l2 != nullptr) norms_[j] += settings_.l2[j];
            if (!kernels::is_safe_square(norms_[j])) return false;
            norms_[j] = std::sqrt(norms_[j]);
        }
        return kernels::is_safe_square(target_norm_ * target_norm_);
    }

    /// Returns the residual's norm. Also sums the columns' squares, if they are wanted.
    double find_slopes(double* squares) {
        check_interrupt();
        double* residuals = residuals_;
        for (Index i = 0; i < height_; ++i) residuals[i] = -target_[i];
        magnitude_ = target_norm_;
        for (Index at = 0; at < count_; ++at) {
            const double x = fit_.x[at];
            const double* column = columns_[at];
            for (Index i = 0; x != 0 && i < height_; ++i) residuals[i] += x * column[i];
            magnitude_ += norms_[listed_[at]] * std::abs(x);
        }
        double sum = 0;
        for (Index i = 0; i < height_; ++i) {
            const double weighted = weights_ != nullptr ? weights_[i] * residuals[i] : residuals[i];
            sum += weighted * residuals[i];
            residuals[i] = weighted;
        }
        std::fill_n(slopes_, padded(size_), 0.0);
        active_kernels().solvers->add_slopes(rows_.a, residuals, weights_, scan_.scratch(0),
                                             slopes_, squares);
        return std::sqrt(sum);
    }

    /// The columns whose slopes point inwards, or are too small to be sure of.
    Index find_candidates() {
        constexpr double never = -std::numeric_limits<double>::infinity();
        Index count = 0;
        for (Index j = 0; j < size_; ++j) {
            if (is_listed_[j]) continue;
            const double slope = slopes_[j] - multiplier_;
            const double descent = std::max(settings_.upper[j] > 0 ? -slope : never,
                                            settings_.lower[j] < 0 ? slope : never);
            gains_[j] = (descent - l1(j)) / (norms_[j] + anchor_norm_);
            if (gains_[j] > -kernels::doubtful_slope * magnitude_) candidates_[count++] = j;
        }
        return count;
    }

    void add(Index column) {
        if (settings_.start != nullptr && fitted_ == 0) fit_.x[count_] = settings_.start[column];
        listed_[count_++] = column;
        is_listed_[column] = true;
    }

    /// Neighbouring columns are often alike, so this takes the best of each stretch, and only a few
    /// of the best of the rest.
    void add_candidates(Index candidates) {
        const auto is_better = [&](Index a, Index b) {
            return gains_[a] != gains_[b] ? gains_[a] > gains_[b] : a < b;
        };
        const Index batch = std::max(least_batch, support_);
        const Index stretches = std::min(candidates, batch - batch / 4);
        for (Index at = 0; at < stretches; ++at) {
            add(*std::min_element(candidates_ + candidates * at / stretches,
                                  candidates_ + candidates * (at + 1) / stretches, is_better));
        }
        Index* end = std::remove_if(candidates_, candidates_ + candidates,
                                    [&](Index j) { return is_listed_[j]; });
        Index* best_end = candidates_ + std::min<Index>(end - candidates_, batch / 4);
        std::partial_sort(candidates_, best_end, end, is_better);
        std::for_each(candidates_, best_end, [&](Index j) { add(j); });
    }

    /// Rounds would be too slow a way to a long list. False if there is no guess at it, or if
    /// threads would share the whole Gram matrix.
    bool add_likely_columns() {
        if (!has_gram_ || settings_.shares != nullptr || scan_.parts() > 1) return false;
        if (height_ * size_ > most_copied) return false;
        auto* is_likely = workspace_.take<bool>(size_);
        has_guessed_ = active_kernels().solvers->guess_support(
            {rows_.a, target_, weights_, norms_, target_norm_}, settings_, 2 * size_ / 3, is_likely,
            workspace_);
        for (Index j = 0; has_guessed_ && j < size_; ++j) {
            if (is_likely[j] && !is_listed_[j]) add(j);
        }
        return has_guessed_ && !is_too_long();
    }

    /// Unless it was guessed, a list has cost as much as the Gram matrix by half the columns.
    [[nodiscard]] bool is_too_long() const {
        return count_ > capacity_ || (has_gram_ && !has_guessed_ && count_ > size_ / 2);
    }

    /// In bands of rows, so that columns which share cache lines are copied together.
    void copy_new_columns() {
        const Index band = std::abs(rows_.a.row_stride) > 1 ? 32 : height_;
        const auto to_doubles = active_kernels().scans->to_doubles;
        for (Index first = 0; first < height_; first += band) {
            for (Index at = fitted_; at < count_; ++at) {
                to_doubles(rows_.a.column(listed_[at]).skip(first), std::min(band, height_ - first),
                           columns_[at] + first);
            }
        }
        fitted_ = count_;
    }

    const double* pick(const double* values) {
        if (values == nullptr) return nullptr;
        auto* picked = workspace_.zeros<double>(padded(count_ + 1));
        for (Index at = 0; at < count_; ++at) picked[at] = values[listed_[at]];
        return picked;
    }

    [[nodiscard]] bool can_meet_total(const Settings& listed) const {
        return listed.shares == nullptr ||
               (std::accumulate(listed.lower, listed.lower + count_, 0.0) <= listed.total &&
                std::accumulate(listed.upper, listed.upper + count_, 0.0) >= listed.total);
    }

    bool fit() {
        if (fitted_ == 0) columns_.data = workspace_.take<double>(capacity_ * columns_.stride);
        const Workspace::Scope scope(workspace_);
        Settings listed = settings_;
        for (const double** values :
             {&listed.lower, &listed.upper, &listed.shares, &listed.l1, &listed.l2}) {
            *values = pick(*values);
        }
        if (!can_meet_total(listed)) return false;
        if (fitted_ > 0 || settings_.start != nullptr) {
            auto* start = workspace_.take<double>(padded(count_ + 1));
            std::copy_n(fit_.x, padded(count_ + 1), start);
            listed.start = start;
        }
        listed.max_iterations -= iterations_;
        copy_new_columns();
        const Matrix a{columns_.data, Dtype::float64, height_, count_, 1, columns_.stride};
        const RowScan scan(a, RowScan::parts_for_rows(a), workspace_);
        if (solve_all_columns({a, rows_.b, rows_.weights}, scan, listed, fit_, workspace_) !=
            Verdict::answered) {
            return false;
        }
        iterations_ += fit_.iterations;
        support_ = std::count_if(fit_.x, fit_.x + count_, [](double x) { return x != 0; });
        return true;
    }

    /// With a Gram matrix, if nearly all the list is in use. Without, if bounds keep more variables
    /// in use than the rows could determine.
    [[nodiscard]] bool looks_dense() const {
        if (!has_gram_) return support_ > 2 * height_;
        return settings_.start == nullptr && !has_guessed_ && !is_exact() &&
               support_ >= least_batch - 4 && 8 * support_ >= 7 * count_;
    }

    /// That of a total is the slope of the lightest free variable. False if none is free.
    bool find_multiplier() {
        if (settings_.shares == nullptr) return true;
        anchor_norm_ = 0;
        for (Index at = 0; at < count_; ++at) {
            const Index j = listed_[at];
            const double x = fit_.x[at];
            const bool is_free = settings_.lower[j] < x && x < settings_.upper[j] && x != 0;
            if (is_free && (anchor_norm_ == 0 || norms_[j] < anchor_norm_)) {
                anchor_norm_ = norms_[j];
                multiplier_ = fit_.dual[at];
            }
        }
        return anchor_norm_ > 0;
    }

    /// Every slope of an exact fit is in doubt, but there is nothing left to gain.
    [[nodiscard]] bool is_exact() const {
        return settings_.l1 == nullptr && settings_.l2 == nullptr &&
               fit_.value <= 8 * epsilon * magnitude_;
    }

    void report(Solution& solution) const {
        solution.kkt = fit_.kkt;
        for (Index j = 0; j < size_; ++j) {
            if (is_listed_[j]) continue;
            solution.x[j] = 0;
            solution.dual[j] =
                slopes_[j] + kernels::l1_slope(settings_, j, 0, multiplier_ - slopes_[j]);
            solution.kkt = std::max(solution.kkt, gains_[j] / magnitude_);
        }
        for (Index at = 0; at < count_; ++at) {
            solution.x[listed_[at]] = fit_.x[at];
            solution.dual[listed_[at]] = fit_.dual[at];
        }
        solution.status = fit_.status;
        solution.iterations = iterations_;
        solution.value = fit_.value;
    }

    const kernels::Rows& rows_;
    const RowScan& scan_;
    const Settings& settings_;
    Workspace& workspace_;
    Index height_;
    Index size_;
    bool has_gram_;
    bool has_guessed_ = false;
    Index capacity_;
    Tile columns_;  ///< A copy of each listed column, as a row.
    double* target_;
    double* residuals_;
    double* weights_ = nullptr;
    double* slopes_;
    double* norms_;
    double* gains_;
    Index* listed_;
    Index* candidates_;
    bool* is_listed_;
    Solution fit_;
    Index count_ = 0;
    Index fitted_ = 0;  ///< How many were listed at the last fit.
    Index support_ = 0;
    Index iterations_ = 0;
    double target_norm_ = 0;
    double magnitude_ = 0;
    double multiplier_ = 0;
    double anchor_norm_ = 0;
};

}  // namespace

bool suits_shortlist(Matrix a, const Settings& settings) {
    if (a.columns < 160 || settings.penalty.rows > 0 || settings.constraints.matrix.rows > 0) {
        return false;
    }
    if (a.rows < 24 && settings.l2 == nullptr) return false;
    for (Index j = 0; j < a.columns; ++j) {
        if (settings.lower[j] > 0 || settings.upper[j] < 0) return false;
    }
    return true;
}

bool try_shortlist(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                   Solution& solution, Workspace& workspace) {
    if (!suits_shortlist(rows.a, settings)) return false;
    const Workspace::Scope scope(workspace);
    return Shortlist(rows, scan, settings, workspace).solve(solution);
}

}  // namespace partialmin
