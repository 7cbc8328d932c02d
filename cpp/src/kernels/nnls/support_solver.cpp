// Least squares on columns that are alike, where few are free at the optimum.
//
// The primal active-set method searches on the Gram matrix, of which it needs only the rows of the
// free variables. That is quick, and has half the digits. So the gradient is then taken from the
// data, and the search goes on from that centre: the Gram matrix now multiplies only the small
// change in x, and the answer is as accurate as one from orthogonal transformations.
//
// An answer is given only if it passes the tests in `is_accurate`. Columns too close to dependent
// for that are left to the solver for single problems.
#include "kernels/base/numbers.hpp"
#include "kernels/nnls/feasibility.hpp"
#include "kernels/nnls/free_set.hpp"

namespace partialmin::kernels {
namespace {

// These are relative to the magnitude of the terms in the residual.
constexpr double clear_descent = 1e-14;           ///< A slope that the search follows.
constexpr double clear_ascent = 1e-12;            ///< One that holds a variable beyond doubt.
constexpr double lost_in_rounding = 4 * epsilon;  ///< A change in the fitted values.
constexpr double near_centre = 1e-6;  ///< A change in x on which the Gram matrix loses nothing.

class SupportSolver {
public:
    SupportSolver(SupportMatrix& matrix, const Settings& settings, Workspace& workspace)
        : matrix_(matrix),
          settings_(settings),
          size_(matrix.size),
          height_(matrix.columns.columns),
          by_row_(workspace.take<double>(2 * padded(height_))),
          by_column_(workspace.take<double>(10 * padded(size_))),
          terms_(workspace.take<const double*>(size_)),
          free_(matrix, settings, norms_, workspace) {}

    bool solve(Numbers b, Solution& solution) {
        constexpr int most_centres = 3;
        if (!read_target(b) || !read_norms() || !read_l1() || !start() || !search()) return false;
        for (int centres = 0; centres < most_centres; ++centres) {
            if (free_.peak_growth() > most_growth_in_answer &&
                !free_.rebuild_basis(most_growth_in_answer))
                return false;
            centre_on_data();
            if (!refine()) return false;
            if (is_accurate()) return report(solution);
        }
        return false;
    }

    /// Gives the matrix the directions with every variable free, if an answer may rest on them.
    void free_all(double* room) {
        if (!read_norms()) return;
        for (Index j = 0; j < size_; ++j) {
            x_[j] = 0;
            if (!free(j) || free_.peak_growth() > most_growth_in_answer) return;
        }
        const Tile all = free_.directions();
        copy(room, all.data, all.rows * all.stride);
        matrix_.all_directions = {room, all.rows, all.columns, all.stride};
        matrix_.growth_of_all = free_.peak_growth();
    }

private:
    [[nodiscard]] bool has_total() const { return settings_.shares != nullptr; }
    [[nodiscard]] Scales scales() const { return {size_, norms_, target_norm_}; }

    // The start.

    bool read_target(Numbers b) {
        store(target_ + vector_start(height_ - 1), Doubles{});
        convert(b, height_, target_);
        target_norm_ = sqrt(weigh(matrix_, target_));
        return target_norm_ >= 0;
    }

    bool read_norms() {
        Doubles heaviest{};
        for (Index at = 0; at < size_; at += step) {
            const Doubles ridge = settings_.l2 != nullptr ? load(settings_.l2 + at) : Doubles{};
            store(norms_ + at, sqrt(load(matrix_.squares + at) + ridge));
            store(linear_ + at, Doubles{});
            heaviest = max(heaviest, load(norms_ + at));
        }
        const double top = reduce(heaviest, larger);
        for (Index at = 0; at < size_; at += step) {
            const Doubles norm = load(norms_ + at) + (has_total() ? top : 0);
            store(inverse_norms_ + at, norm > 0 ? 1 / norm : Doubles{});
        }
        return is_safe_square(top * top);
    }

    /// l1 is a linear term if the bounds fix the sign of each variable that it weighs on.
    bool read_l1() {
        for (Index j = 0; settings_.l1 != nullptr && j < size_; ++j) {
            if (settings_.l1[j] > 0 && settings_.lower[j] < 0 && settings_.upper[j] > 0)
                return false;
            linear_[j] = settings_.lower[j] >= 0 ? settings_.l1[j] : -settings_.l1[j];
        }
        return true;
    }

    bool start() {
        make_room_for_a_solve(matrix_);
        make_feasible(scales(), settings_, nullptr, x_);
        magnitude_ = scales().magnitude(x_);
        if (settings_.start != nullptr) {
            const double cold = magnitude_;
            make_feasible(scales(), settings_, settings_.start, x_);
            if (!(scales().magnitude(x_) <= 1e3 * cold)) return false;
        }
        find_gradient();
        if (settings_.start == nullptr && start_all_free()) return take_step();
        for (Index at = 0; at < size_; at += step) {
            const Doubles inverse = load(inverse_norms_ + at);
            store(rise_ + at, load(x_ + at) < load(settings_.upper + at) ? -inverse : Doubles{});
            store(fall_ + at, load(x_ + at) > load(settings_.lower + at) ? inverse : Doubles{});
        }
        if (settings_.start == nullptr && !has_total()) return true;

        for (Index j = 0; j < size_; ++j) {
            if (rise_[j] != 0 && fall_[j] != 0 && !free(j)) return false;
            if (free_.peak_growth() > most_growth_in_answer) return false;
        }
        if (has_total() && free_.count() == 0) {
            const Index j =
                lightest(scales(), settings_.shares, [&](Index i) { return rise_[i] != fall_[i]; });
            if (j == no_column || !free(j)) return false;
        }
        return settle();
    }

    /// Frees every variable, from equal values, if the step to their optimum takes few beyond their
    /// bounds. It is then quicker to hold those than to free the others.
    bool start_all_free() {
        if (matrix_.all_directions.rows == 0 || settings_.max_iterations < size_) return false;
        double sum_of_norms = 0;
        for (Index j = 0; j < size_; ++j) sum_of_norms += norms_[j];
        const double share = has_total() ? settings_.total / static_cast<double>(size_)
                                         : target_norm_ / sum_of_norms;
        for (Index at = 0; at < size_; at += step) {
            store(scratch_ + at, splat(share));
            store(rise_ + at, Doubles{});
            store(fall_ + at, Doubles{});
        }
        make_feasible(scales(), settings_, scratch_, scratch_);
        if (!free_.try_adding_all(x_, scratch_, gradient_, slopes_)) return false;
        iterations_ = size_;
        return true;
    }

    // The data.

    /// Leaves b - Ax in `residual_`.
    void find_residual() {
        Index count = 0;
        for (Index at = 0; at < size_; at += step) {
            for (auto used = lanes_below(Doubles{}, abs(load(x_ + at))); used != 0;
                 used &= used - 1) {
                const Index j = at + __builtin_ctzll(used);
                terms_[count] = matrix_.columns[j];
                scratch_[count++] = -x_[j];
            }
        }
        combine_scattered(terms_, scratch_, count, height_, target_, residual_);
    }

    /// The gradient at x, from the data.
    void find_gradient() {
        find_residual();
        correlate(matrix_, residual_, gradient_);
        for (Index at = 0; at < size_; at += step) {
            const Doubles ridge = settings_.l2 != nullptr ? load(settings_.l2 + at) : Doubles{};
            store(gradient_ + at,
                  load(linear_ + at) - load(gradient_ + at) + ridge * load(x_ + at));
        }
        for (Index i = 0; i < settings_.penalty.rows; ++i) {
            const double* row = settings_.penalty[i];
            add_to_gradient(dot(row, x_, size_), row);
        }
    }

    void add_to_gradient(double factor, const double* row) {
        for (Index at = 0; factor != 0 && at < size_; at += step) {
            store(gradient_ + at, mul_add(splat(factor), load(row + at), load(gradient_ + at)));
        }
    }

    void centre_on_data() {
        free_.write_values(x_);
        if (has_total()) {
            const Index j = free_.anchor();
            x_[j] = clamp(x_[j] + missing_total(), settings_, j);
        }
        free_.centre_on(x_);
        copy(centre_, x_, padded(size_));
        magnitude_ = scales().magnitude(x_);
        find_gradient();
        if (!has_total()) return;
        // What all the slopes share would drown the small changes to come.
        const double level = gradient_[free_.anchor()];
        for (Index at = 0; at < size_; at += step)
            store(gradient_ + at, load(gradient_ + at) - level);
    }

    [[nodiscard]] double missing_total() const {
        return settings_.total - dot(settings_.shares, x_, size_);
    }

    // The search.

    PARTIALMIN_INLINE void find_slopes() { free_.find_slopes(gradient_, slopes_); }

    /// The held variable whose descent is steepest for its norm, if that is clear of rounding.
    [[nodiscard]] PARTIALMIN_INLINE Index steepest() const {
        const double level = free_.anchor_slope(slopes_);
        Doubles best{};
        Doubles best_start{};
        for (Index at = 0; at < size_; at += step) {
            const Doubles slope = load(slopes_ + at) - level;
            const Doubles score = max(slope * load(rise_ + at), slope * load(fall_ + at));
            best_start = score > best ? splat(static_cast<double>(at)) : best_start;
            best = max(best, score);
        }
        const double top = reduce(best, larger);
        if (!(top > clear_descent * magnitude_)) return no_column;
        const int lane = __builtin_ctzll(~lanes_below(best, splat(top)));
        return static_cast<Index>(best_start[lane]) + lane;
    }

    bool search() {
        for (;;) {
            find_slopes();
            const Index column = steepest();
            if (column == no_column) return true;
            if (!enter(column)) return false;
        }
    }

    /// Frees a variable, and goes to the optimum of the free ones. Requires fresh slopes.
    bool enter(Index column) {
        // Rounding can make the method cycle.
        if (++iterations_ > min(settings_.max_iterations, 8 * free_.capacity() + 32)) return false;
        const double slope = slopes_[column] - free_.anchor_slope(slopes_);
        if (!free(column)) return false;
        free_.scale_step(slope);
        if (!take_step()) return false;
        if (free_.peak_growth() < most_growth_in_search / 2) return true;
        return free_.rebuild_basis(most_growth_in_search / 2) && settle();
    }

    bool free(Index column) {
        if (free_.count() == free_.capacity() || ++freed_ > rows_per_solve(matrix_)) return false;
        rise_[column] = fall_[column] = 0;
        free_.add(column, x_[column]);
        return true;
    }

    /// Follows the free variables' step to their optimum, holding each that meets a bound.
    bool take_step() {
        while (free_.count_blocked() > 0) {
            const FreeSet::Blocker blocker = free_.step_to_a_bound();
            if (blocker.length >= 1) return true;
            if (blocker.position >= free_.count()) return false;
            hold(blocker.position, blocker.bound);
            if (free_.directions().columns == 0) return true;
        }
        free_.take_whole_step();
        return true;
    }

    PARTIALMIN_INLINE void hold(Index position, double bound) {
        const Index j = free_.column_at(position);
        x_[j] = bound;
        rise_[j] = bound < settings_.upper[j] ? -inverse_norms_[j] : 0;
        fall_[j] = bound > settings_.lower[j] ? inverse_norms_[j] : 0;
        if (const double change = bound - free_.centre_at(position); change != 0) {
            add_to_gradient(change, free_.gram_row_at(position));
            gradient_[j] += free_.l2(j) * change;
        }
        free_.remove(position);
    }

    bool settle() {
        find_slopes();
        free_.find_newton_step(slopes_);
        return take_step();
    }

    // The checks.

    /// Goes on until neither the free variables nor a held one can improve the fit.
    bool refine() {
        constexpr int most_steps_in_a_row = 4;
        for (int steps = 0; steps <= most_steps_in_a_row; ++steps) {
            find_slopes();
            if (!(free_.find_newton_step(slopes_) <= lost_in_rounding * magnitude_)) {
                if (!take_step()) return false;
                continue;
            }
            Index column = steepest();
            if (column == no_column && !find_hidden_gain(column)) return false;
            if (column == no_column) return true;
            if (!enter(column)) return false;
            steps = 0;
        }
        return false;
    }

    /// A slope near rounding may hide a gain, if its column is close to the span of the free ones.
    /// Sets `column` to one that does. False if one is too close to tell.
    bool find_hidden_gain(Index& column) {
        const double level = free_.anchor_slope(slopes_);
        const Doubles margin = splat(clear_ascent * magnitude_);
        for (Index at = 0; at < size_; at += step) {
            const Doubles scale = max(-load(rise_ + at), load(fall_ + at));
            const Doubles slope = scale > 0 ? abs(load(slopes_ + at) - level) * scale : margin;
            for (auto doubtful = lanes_below(slope, margin); doubtful != 0;
                 doubtful &= doubtful - 1) {
                const Index j = at + __builtin_ctzll(doubtful);
                const FreeSet::Probe probe = free_.examine(j);
                if (!probe.has_growth_within(most_growth_in_answer)) return false;
                double along = slopes_[j] - level;
                for (Index i = 0; i < free_.count(); ++i)
                    along += free_.step_at(i) * (free_.slope_at(i, slopes_) - level);
                const bool is_open = (along < 0 ? rise_[j] : fall_[j]) != 0;
                if (is_open &&
                    abs(along) > 4 * lost_in_rounding * magnitude_ * sqrt(probe.curvature)) {
                    slopes_[j] = along + level;
                    column = j;
                    return true;
                }
            }
        }
        return true;
    }

    /// Whether x has stayed near the centre, on columns that the basis can tell apart.
    bool is_accurate() {
        free_.write_values(x_);
        Doubles distance{};
        for (Index at = 0; at < size_; at += step) {
            distance += load(norms_ + at) * abs(load(x_ + at) - load(centre_ + at));
        }
        return reduce(distance, plus) <= near_centre * magnitude_ &&
               free_.peak_growth() <= most_growth_in_answer;
    }

    /// Whether x meets the total, and the rounding of that sum is too small to swamp the anchor.
    [[nodiscard]] bool meets_total() const {
        double terms = abs(settings_.total);
        for (Index j = 0; j < size_; ++j) terms += abs(x_[j]);
        return abs(missing_total()) <= static_cast<double>(size_) * epsilon * terms &&
               norms_[free_.anchor()] * terms <= 1e2 * magnitude_;
    }

    bool report(Solution& solution) {
        if (!(magnitude_ < 1e140) || (has_total() && !meets_total())) return false;
        const double multiplier = free_.anchor_slope(slopes_);
        for (Index i = 0; i < free_.count(); ++i)
            slopes_[free_.column_at(i)] = free_.slope_at(i, slopes_);
        solution.kkt = kkt_residual(scales(), settings_, x_, slopes_, multiplier,
                                    has_total() ? norms_[free_.anchor()] : 0);
        if (!(solution.kkt <= clear_descent)) return false;
        copy(solution.x, x_, size_);
        // The slopes that are relative to an anchor have lost the digits of much lighter columns.
        has_total() ? find_gradient() : find_residual();
        copy(solution.dual, has_total() ? gradient_ : slopes_, size_);
        solution.value = sqrt(dot(residual_, residual_, height_));
        solution.iterations = iterations_;
        solution.status = Status::optimal;
        return true;
    }

    SupportMatrix& matrix_;
    const Settings& settings_;
    const Index size_;
    const Index height_;

    double* const by_row_;
    double* const target_ = by_row_;
    double* const residual_ = target_ + padded(height_);

    double* const by_column_;
    double* const x_ = by_column_;  ///< Stale for the free variables, until they are written.
    double* const centre_ = x_ + padded(size_);
    double* const gradient_ =
        centre_ + padded(size_);  ///< With the free variables at their centre.
    double* const slopes_ = gradient_ + padded(size_);
    double* const norms_ = slopes_ + padded(size_);
    double* const inverse_norms_ = norms_ + padded(size_);
    double* const linear_ = inverse_norms_ + padded(size_);
    double* const rise_ = linear_ + padded(size_);  ///< -1 / norm if held and able to rise, or 0.
    double* const fall_ = rise_ + padded(size_);    ///< 1 / norm if held and able to fall, or 0.
    double* const scratch_ = fall_ + padded(size_);

    const double** const terms_;
    FreeSet free_;

    Index freed_ = 0;
    Index iterations_ = 0;
    double target_norm_ = 0;
    double magnitude_ = 0;
};

}  // namespace

void PARTIALMIN_ISA::prepare_start(SupportMatrix& matrix, const Settings& settings,
                                   Workspace& workspace) {
    if (matrix.size > most_in_support) return;
    // A basis is read in whole vectors of rows.
    auto* room = workspace.zeros<double>(padded(matrix.size) * matrix.directions.stride);
    SupportSolver(matrix, settings, workspace).free_all(room);
}

bool PARTIALMIN_ISA::solve_on_support(SupportMatrix& matrix, Numbers b, const Settings& settings,
                                      Solution& solution, Workspace& workspace) {
    return SupportSolver(matrix, settings, workspace).solve(b, solution);
}

}  // namespace partialmin::kernels
