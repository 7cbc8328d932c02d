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
#include "kernels/nnls/support_matrix.hpp"

namespace partialmin::kernels {
namespace {

/// Growth is a direction's curvature if its terms did not cancel, over its true curvature.
/// The search may pass through the first of these, and an answer may rest on the second.
constexpr double most_growth_in_search = 1e13;
constexpr double most_growth_in_answer = 1e10;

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
          capacity_(matrix.directions.columns),
          basis_(matrix.directions, workspace),
          by_row_(workspace.take<double>(2 * padded(height_))),
          by_column_(workspace.take<double>(10 * padded(size_))),
          by_position_(workspace.zeros<double>(6 * padded(capacity_))),
          columns_(workspace.take<Index>(capacity_)),
          rows_(workspace.take<const double*>(capacity_)),
          terms_(workspace.take<const double*>(size_)) {}

    SupportSolver(const SupportSolver&) = delete;
    SupportSolver& operator=(const SupportSolver&) = delete;
    ~SupportSolver() { basis_.clear(); }

    bool solve(Numbers b, Solution& solution) {
        constexpr int most_centres = 3;
        if (!read_target(b) || !read_norms() || !read_l1() || !start() || !search()) return false;
        for (int centres = 0; centres < most_centres; ++centres) {
            if (peak_growth_ > most_growth_in_answer && !rebuild_basis(most_growth_in_answer))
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
            if (!free(j) || peak_growth_ > most_growth_in_answer) return;
        }
        const Tile all = basis_.tile();
        copy(room, all.data, all.rows * all.stride);
        matrix_.all_directions = {room, all.rows, all.columns, all.stride};
        matrix_.growth_of_all = peak_growth_;
    }

private:
    /// What freeing a column would do. Its direction, over the free variables, is in `move_`.
    struct Probe {
        double curvature;
        double uncancelled;

        [[nodiscard]] bool has_growth_within(double most) const {
            return uncancelled < most * curvature;
        }
    };

    [[nodiscard]] bool has_total() const { return settings_.shares != nullptr; }
    [[nodiscard]] double l2(Index j) const { return settings_.l2 != nullptr ? settings_.l2[j] : 0; }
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
            if (peak_growth_ > most_growth_in_answer) return false;
        }
        if (has_total() && count_ == 0) {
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
        for (Index j = 0; j < size_; ++j) {
            seat(j, j);
            sum_of_norms += norms_[j];
            if (squares_[j] < squares_[anchor_]) anchor_ = j;
        }
        const double share = has_total() ? settings_.total / static_cast<double>(size_)
                                         : target_norm_ / sum_of_norms;
        for (Index at = 0; at < size_; at += step) {
            store(scratch_ + at, splat(share));
            store(rise_ + at, Doubles{});
            store(fall_ + at, Doubles{});
        }
        make_feasible(scales(), settings_, scratch_, values_);
        count_ = size_;
        find_slopes();
        find_newton_step(matrix_.all_directions);
        if (5 * count_blocked() > 2 * size_) {
            count_ = anchor_ = 0;
            return false;
        }
        basis_.restore(matrix_.all_directions);
        peak_growth_ = matrix_.growth_of_all;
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
        publish_values();
        if (has_total()) {
            const Index j = columns_[anchor_];
            values_[anchor_] = x_[j] = clamp(x_[j] + missing_total(), settings_, j);
        }
        copy(centres_, values_, count_);
        copy(centre_, x_, padded(size_));
        magnitude_ = scales().magnitude(x_);
        find_gradient();
        if (!has_total()) return;
        // What all the slopes share would drown the small changes to come.
        const double level = gradient_[columns_[anchor_]];
        for (Index at = 0; at < size_; at += step)
            store(gradient_ + at, load(gradient_ + at) - level);
    }

    [[nodiscard]] double missing_total() const {
        return settings_.total - dot(settings_.shares, x_, size_);
    }

    void publish_values() {
        for (Index i = 0; i < count_; ++i) x_[columns_[i]] = values_[i];
    }

    // The search.

    /// The gradient at x, from the Gram matrix. The free variables' entries lack their l2 term.
    PARTIALMIN_INLINE void find_slopes() {
        for (Index at = 0; at < count_; at += step) {
            store(scratch_ + at, load(values_ + at) - load(centres_ + at));
        }
        combine_scattered(rows_, scratch_, count_, size_, gradient_, slopes_);
    }

    [[nodiscard]] PARTIALMIN_INLINE double free_slope(Index position) const {
        const Index j = columns_[position];
        return slopes_[j] + l2(j) * (values_[position] - centres_[position]);
    }

    [[nodiscard]] PARTIALMIN_INLINE double anchor_slope() const {
        return has_total() ? free_slope(anchor_) : 0;
    }

    /// The held variable whose descent is steepest for its norm, if that is clear of rounding.
    [[nodiscard]] PARTIALMIN_INLINE Index steepest() const {
        const double level = anchor_slope();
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
        if (++iterations_ > min(settings_.max_iterations, 8 * capacity_ + 32)) return false;
        const double slope = slopes_[column] - anchor_slope();
        if (!free(column)) return false;
        const double length = -slope * inverse_curvature_;
        for (Index at = 0; at < count_; at += step) store(move_ + at, load(move_ + at) * length);
        if (!take_step()) return false;
        if (peak_growth_ < most_growth_in_search / 2) return true;
        return rebuild_basis(most_growth_in_search / 2) && settle();
    }

    PARTIALMIN_INLINE Probe examine(Index column) {
        double own = norms_[column] * norms_[column];
        Doubles uncancelled{};
        for (Index i = 0; i < count_; ++i) scratch_[i] = -rows_[i][column];
        double curvature = own;
        if (has_total()) {
            const Index anchor = columns_[anchor_];
            for (Index i = 0; i < count_; ++i) scratch_[i] += rows_[i][anchor];
            scratch_[anchor_] += l2(anchor);
            curvature += scratch_[anchor_] - rows_[anchor_][column];
            own += squares_[anchor_];
        }
        curvature -= basis_.solve(basis_.tile(), scratch_, move_);
        if (has_total()) move_[anchor_] -= 1;
        for (Index at = 0; at < count_; at += step) {
            uncancelled += load(move_ + at) * load(move_ + at) * load(squares_ + at);
        }
        return {curvature, own + reduce(uncancelled, plus)};
    }

    /// Leaves in `move_` the direction in which the variable rises by 1.
    bool free(Index column) {
        if (count_ == capacity_ || ++freed_ > rows_per_solve(matrix_)) return false;
        seat(column, count_);
        extend_basis();
        return true;
    }

    PARTIALMIN_INLINE void seat(Index column, Index position) {
        values_[position] = centres_[position] = x_[column];
        lower_[position] = settings_.lower[column];
        upper_[position] = settings_.upper[column];
        squares_[position] = norms_[column] * norms_[column];
        rise_[column] = fall_[column] = 0;
        columns_[position] = column;
        rows_[position] = gram_row(matrix_, settings_, column);
    }

    /// Takes in the variable at the next position.
    void extend_basis() {
        const Index position = count_;
        if (has_total() && position == 0) {
            basis_.add_variable();
            anchor_ = count_++;
            return;
        }
        const Probe probe = examine(columns_[position]);
        // A direction that seems flat is followed all the same, as a bound will most likely end it.
        inverse_curvature_ = 1 / max(probe.curvature, probe.uncancelled / most_growth_in_search);
        // A column of zeros gives NaN, which this counts as infinite.
        peak_growth_ =
            max(peak_growth_, min(infinity<double>, probe.uncancelled * inverse_curvature_));
        const Index at = vector_start(position);
        const Doubles lane = lane_numbers() - static_cast<double>(position - at);
        store(move_ + at, lane < 0 ? load(move_ + at) : lane == 0 ? splat(1.0) : Doubles{});
        basis_.add_variable();
        basis_.add_direction(move_, sqrt(inverse_curvature_));
        if (squares_[position] < squares_[anchor_]) anchor_ = position;
        ++count_;
    }

    /// A basis keeps the errors of the worst set of columns that it has been through.
    bool rebuild_basis(double most_growth) {
        const Index count = count_;
        basis_.clear();
        count_ = anchor_ = 0;
        peak_growth_ = 0;
        while (count_ < count) extend_basis();
        return peak_growth_ <= most_growth;
    }

    [[nodiscard]] PARTIALMIN_INLINE Index count_blocked() const {
        Index count = 0;
        for (Index at = 0; at < count_; at += step) {
            const Doubles reached = load(values_ + at) + load(move_ + at);
            count += __builtin_popcountll(lanes_below(reached, load(lower_ + at)) |
                                          lanes_below(load(upper_ + at), reached));
        }
        return count;
    }

    /// Goes along `move_` to the optimum of the free variables, holding each that meets a bound.
    bool take_step() {
        while (count_blocked() > 0) {
            Doubles shortest = splat(1.0);
            Doubles shortest_start{};
            for (Index at = 0; at < count_; at += step) {
                const Doubles rate = load(move_ + at);
                const Doubles room =
                    (rate < 0 ? load(lower_ + at) : load(upper_ + at)) - load(values_ + at);
                const Doubles length = rate != 0 ? room / rate : shortest;
                shortest_start =
                    length < shortest ? splat(static_cast<double>(at)) : shortest_start;
                shortest = min(shortest, length);
            }
            const double length = -reduce(-shortest, larger);
            const int lane = __builtin_ctzll(~lanes_below(splat(length), shortest));
            const Index blocker = static_cast<Index>(shortest_start[lane]) + lane;
            const double bound = move_[blocker] < 0 ? lower_[blocker] : upper_[blocker];
            for (Index at = 0; at < count_; at += step) {
                const Doubles rate = load(move_ + at);
                const Doubles reached = load(values_ + at) + length * rate;
                store(values_ + at, min(max(reached, load(lower_ + at)), load(upper_ + at)));
                store(move_ + at, rate * (1 - length));
            }
            if (length >= 1) return true;
            if (blocker >= count_) return false;
            hold(blocker, bound);
            if (basis_.directions() == 0) return true;
        }
        for (Index at = 0; at < count_; at += step)
            store(values_ + at, load(values_ + at) + load(move_ + at));
        return true;
    }

    PARTIALMIN_INLINE void hold(Index position, double bound) {
        const Index j = columns_[position];
        x_[j] = bound;
        rise_[j] = bound < upper_[position] ? -inverse_norms_[j] : 0;
        fall_[j] = bound > lower_[position] ? inverse_norms_[j] : 0;
        if (const double change = bound - centres_[position]; change != 0) {
            add_to_gradient(change, rows_[position]);
            gradient_[j] += l2(j) * change;
        }
        basis_.remove(position, move_, scratch_);
        const Index last = --count_;
        for (Index field = 0; field < 6; ++field) {
            double* entries = by_position_ + field * padded(capacity_);
            entries[position] = entries[last];
        }
        move_[last] = 0;
        columns_[position] = columns_[last];
        rows_[position] = rows_[last];
        anchor_ = 0;
        for (Index i = 1; has_total() && i < count_; ++i) {
            if (squares_[i] < squares_[anchor_]) anchor_ = i;
        }
    }

    /// Leaves it in `move_`, and returns how far it would move the fitted values.
    double find_newton_step(Tile basis) {
        const double level = anchor_slope();
        for (Index i = 0; i < count_; ++i) scratch_[i] = level - free_slope(i);
        return sqrt(basis_.solve(basis, scratch_, move_));
    }

    bool settle() {
        find_slopes();
        find_newton_step(basis_.tile());
        return take_step();
    }

    // The checks.

    /// Goes on until neither the free variables nor a held one can improve the fit.
    bool refine() {
        constexpr int most_steps_in_a_row = 4;
        for (int steps = 0; steps <= most_steps_in_a_row; ++steps) {
            find_slopes();
            if (!(find_newton_step(basis_.tile()) <= lost_in_rounding * magnitude_)) {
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
        const double level = anchor_slope();
        const Doubles margin = splat(clear_ascent * magnitude_);
        for (Index at = 0; at < size_; at += step) {
            const Doubles scale = max(-load(rise_ + at), load(fall_ + at));
            const Doubles slope = scale > 0 ? abs(load(slopes_ + at) - level) * scale : margin;
            for (auto doubtful = lanes_below(slope, margin); doubtful != 0;
                 doubtful &= doubtful - 1) {
                const Index j = at + __builtin_ctzll(doubtful);
                const Probe probe = examine(j);
                if (!probe.has_growth_within(most_growth_in_answer)) return false;
                double along = slopes_[j] - level;
                for (Index i = 0; i < count_; ++i) along += move_[i] * (free_slope(i) - level);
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
        publish_values();
        Doubles distance{};
        for (Index at = 0; at < size_; at += step) {
            distance += load(norms_ + at) * abs(load(x_ + at) - load(centre_ + at));
        }
        return reduce(distance, plus) <= near_centre * magnitude_ &&
               peak_growth_ <= most_growth_in_answer;
    }

    /// Whether x meets the total, and the rounding of that sum is too small to swamp the anchor.
    [[nodiscard]] bool meets_total() const {
        double terms = abs(settings_.total);
        for (Index j = 0; j < size_; ++j) terms += abs(x_[j]);
        return abs(missing_total()) <= static_cast<double>(size_) * epsilon * terms &&
               norms_[columns_[anchor_]] * terms <= 1e2 * magnitude_;
    }

    bool report(Solution& solution) {
        if (!(magnitude_ < 1e140) || (has_total() && !meets_total())) return false;
        const double multiplier = anchor_slope();
        for (Index i = 0; i < count_; ++i) slopes_[columns_[i]] = free_slope(i);
        solution.kkt = kkt_residual(scales(), settings_, x_, slopes_, multiplier,
                                    has_total() ? norms_[columns_[anchor_]] : 0);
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
    const Index capacity_;
    Basis basis_;

    double* const by_row_;
    double* const target_ = by_row_;
    double* const residual_ = target_ + padded(height_);

    double* const by_column_;
    double* const x_ = by_column_;  ///< Stale for the free variables, until they are published.
    double* const centre_ = x_ + padded(size_);
    double* const gradient_ = centre_ + padded(size_);  ///< With the free variables at `centres_`.
    double* const slopes_ = gradient_ + padded(size_);
    double* const norms_ = slopes_ + padded(size_);
    double* const inverse_norms_ = norms_ + padded(size_);
    double* const linear_ = inverse_norms_ + padded(size_);
    double* const rise_ = linear_ + padded(size_);  ///< -1 / norm if held and able to rise, or 0.
    double* const fall_ = rise_ + padded(size_);    ///< 1 / norm if held and able to fall, or 0.
    double* const scratch_ = fall_ + padded(size_);

    double* const by_position_;  ///< Of the free variables, like all that follows.
    double* const values_ = by_position_;
    double* const centres_ = values_ + padded(capacity_);
    double* const lower_ = centres_ + padded(capacity_);
    double* const upper_ = lower_ + padded(capacity_);
    double* const squares_ = upper_ + padded(capacity_);
    double* const move_ = squares_ + padded(capacity_);
    Index* const columns_;
    const double** const rows_;  ///< Of the Gram matrix.
    const double** const terms_;

    Index count_ = 0;
    Index anchor_ = 0;  ///< The lightest free variable, which takes up the changes of a total.
    Index freed_ = 0;
    Index iterations_ = 0;
    double target_norm_ = 0;
    double magnitude_ = 0;
    double inverse_curvature_ = 0;
    double peak_growth_ = 0;
};

}  // namespace

void PARTIALMIN_ISA::prepare_start(SupportMatrix& matrix, const Settings& settings,
                                   Workspace& workspace) {
    if (matrix.size > most_in_support) return;
    auto* room = workspace.take<double>(matrix.size * matrix.directions.stride);
    SupportSolver(matrix, settings, workspace).free_all(room);
}

bool PARTIALMIN_ISA::solve_on_support(SupportMatrix& matrix, Numbers b, const Settings& settings,
                                      Solution& solution, Workspace& workspace) {
    return SupportSolver(matrix, settings, workspace).solve(b, solution);
}

}  // namespace partialmin::kernels
