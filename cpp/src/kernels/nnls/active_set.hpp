// The primal active-set method, over a GramModel or a DataModel.
//
// Variables are free or held. Between steps, x minimises the objective over the free ones. A step
// moves the held variable with the steepest slope, and the free ones along with it so that they
// stay optimal. Whatever meets a bound on the way is held there. The objective never rises and x
// is always feasible. A variable may also be held between its bounds: at the start, or because
// its column depends on the free ones.
//
// With a total, one more variable, the anchor, takes up the changes of all the others. Held
// variables that are much lighter stay out of that account, lest their rounding swamp it.
#pragma once

#include "base/interrupt.hpp"
#include "kernels/nnls/feasibility.hpp"

namespace partialmin::kernels {
namespace {

template <class Model>
class ActiveSet {
public:
    ActiveSet(Model& model, const Settings& settings, Workspace& workspace)
        : model_(model),
          triangle_(model.triangle()),
          settings_(settings),
          size_(model.size()),
          scales_{size_, model.plain_norms(), model.target_norm()},
          x_(workspace.take<double>(padded(size_))),
          priorities_(workspace.take<double>(padded(size_))),
          direction_(workspace.take<double>(padded(size_))),
          parked_(workspace.take<double>(size_)),
          is_free_(workspace.zeros<bool>(size_)) {}

    /// False if the model gave up, and then `solution` is untouched.
    bool solve(Solution& solution) {
        start();
        while (trusted_ && status_ == Status::optimal) {
            if (size_ >= 128) check_interrupt();
            const Index column = steepest();
            if (column != no_column) {
                try_to_move(column);
            } else if (confirm_optimum()) {
                break;
            }
        }
        if (trusted_) report(solution);
        return trusted_;
    }

private:
    /// A column's direction: it rises by 1, and the free variables fall by `direction_`.
    struct Probe {
        double curvature;
        double squared_noise;
        double slope;
        double tolerance;
        Independence independence;
    };

    /// How far a step may go, and which variable stops it there.
    struct Limit {
        double length;
        Index column = no_column;
        double bound = 0;
    };

    [[nodiscard]] bool is_inside(Index j) const {
        return settings_.lower[j] < x_[j] && x_[j] < settings_.upper[j];
    }

    void start() {
        make_feasible(scales_, settings_, nullptr, x_);
        if (settings_.start != nullptr) {
            // Coming back from far away would cost digits, which no warm start is worth.
            make_feasible(scales_, settings_, settings_.start, direction_);
            if (scales_.magnitude(direction_) <= 1e3 * scales_.magnitude(x_)) {
                copy(x_, direction_, size_);
            }
        }
        if (settings_.start == nullptr && settings_.shares == nullptr) {
            model_.restart({});
            model_.refresh(x_);
            reset_priorities();
            return;
        }
        for (Index j = 0; j < size_; ++j) is_free_[j] = is_inside(j);
        rebuild();
        settle();
    }

    /// Chooses the anchor and factorises the free columns anew.
    void rebuild() {
        if (settings_.shares != nullptr) {
            anchor_ = lightest(scales_, settings_.shares, [&](Index j) { return is_free_[j]; });
            if (anchor_ == no_column) {
                anchor_ = lightest(scales_, settings_.shares, [&](Index j) {
                    return settings_.lower[j] < settings_.upper[j];
                });
            }
            if (anchor_ != no_column) is_free_[anchor_] = true;
        }
        if (anchor_ != no_column) park_light_variables();
        model_.restart({anchor_, settings_.shares, parked_, remaining_total_});
        model_.refresh(x_);
        for (Index j = 0; j < size_; ++j) {
            if (is_free_[j] && j != anchor_) free_if_independent(j);
        }
    }

    /// Sets aside the variables that cannot move without replacing the anchor. Their sum is known
    /// only to its rounding, which may dwarf a heavy anchor, so a miss within that is left alone.
    void park_light_variables() {
        double parked_sum = 0;
        double rounding = 0;
        for (Index j = 0; j < size_; ++j) {
            parked_[j] = is_much_lighter_than_anchor(j) ? x_[j] : 0;
            parked_sum += settings_.shares[j] * parked_[j];
            rounding += settings_.shares[j] * abs(parked_[j]);
        }
        rounding *= static_cast<double>(size_) * epsilon;
        const double wanted = settings_.total - parked_sum;
        remaining_total_ = min(max(unparked_sum(), wanted - rounding), wanted + rounding);
    }

    [[nodiscard]] double unparked_sum() const {
        double sum = 0;
        for (Index j = 0; j < size_; ++j) sum += settings_.shares[j] * (x_[j] - parked_[j]);
        return sum;
    }

    void free_if_independent(Index column) {
        if (size_ >= 128) check_interrupt();
        const Probe probe = examine(column);
        is_free_[column] = probe.independence == Independence::independent;
        if (is_free_[column]) model_.append(column, probe.curvature);
    }

    /// The reciprocal norm of each held column, and 0 for the others.
    void reset_priorities() {
        for (Index at = 0; at < size_; at += step) {
            const Doubles inverse = 1 / max(load(model_.norms() + at), splat(0x1p-500));
            store(priorities_ + at, inverse);
        }
        for (Index i = 0; i < triangle_.size(); ++i) priorities_[triangle_.column_at(i)] = 0;
        if (anchor_ != no_column) priorities_[anchor_] = 0;
        has_skipped_ = false;
    }

    /// The held variable whose slope is steepest for its norm, if any slope is beyond rounding.
    /// The padding cannot win, since its bounds are both zero.
    [[nodiscard]] PARTIALMIN_INLINE Index steepest() const {
        Doubles best{};
        Doubles best_column = splat<double>(no_column);
        Doubles columns = lane_numbers();
        for (Index at = 0; at < size_; at += step) {
            const Doubles x = load(x_ + at);
            const Doubles slope = load(model_.slopes() + at);
            const Doubles descent = max(x < load(settings_.upper + at) ? -slope : Doubles{},
                                        x > load(settings_.lower + at) ? slope : Doubles{});
            const auto significant = descent > slack_ * load(model_.tolerances() + at);
            const Doubles score = significant ? descent * load(priorities_ + at) : Doubles{};
            best_column = score > best ? columns : best_column;
            best = max(best, score);
            columns += step;
        }
        const Doubles winners =
            best == reduce(best, larger) ? best_column : splat(infinity<double>);
        return static_cast<Index>(-reduce(-winners, larger));
    }

    PARTIALMIN_INLINE Probe examine(Index column) {
        const double* errors = model_.error_scales();
        const double* slopes = model_.slopes();
        const double* tolerances = model_.tolerances();
        Probe probe{model_.curvature(column), errors[column] * errors[column], slopes[column],
                    tolerances[column], Independence::independent};
        triangle_.read_column(column, direction_);
        triangle_.solve(direction_);
        for (Index i = 0; i < triangle_.size(); ++i) {
            const Index j = triangle_.column_at(i);
            const double error = direction_[i] * errors[j];
            probe.squared_noise += error * error;
            probe.slope -= direction_[i] * slopes[j];
            probe.tolerance += abs(direction_[i]) * tolerances[j];
        }
        probe.tolerance = Model::tolerance_along(tolerances[column], probe.tolerance);
        probe.independence = model_.judge(probe.curvature, probe.squared_noise);
        if (probe.independence == Independence::untrusted) trusted_ = false;
        return probe;
    }

    /// Leaves a variable where it is until x next changes.
    void skip(Index column) {
        priorities_[column] = 0;
        has_skipped_ = true;
    }

    PARTIALMIN_INLINE void try_to_move(Index column) {
        const Probe probe = examine(column);
        const double sign = model_.slopes()[column] < 0 ? 1 : -1;
        const double descent = -sign * probe.slope;
        const bool flat = probe.independence != Independence::independent;
        if (!trusted_ || !(descent > slack_ * probe.tolerance)) return skip(column);

        const double to_minimum = flat ? infinity<double> : descent / probe.curvature;
        const Limit limit = find_limit(column, sign, to_minimum);
        if (flat && !may_follow_flat_direction(probe, descent, limit)) return skip(column);
        if (limit.length == infinity<double>) {
            status_ = Status::unbounded;
            return;
        }
        if (iterations_ == settings_.max_iterations) {
            status_ = Status::iteration_limit;
            return;
        }
        // Rounding can make the method cycle at a degenerate point; wider tolerances end that.
        if (++iterations_ > 8 * size_ + 32) slack_ *= 1.25;
        move(column, sign, limit);
        update_free_set(column, probe, limit.column);
    }

    /// Real data has no slope along a flat direction, but a Gram problem's c may have one.
    [[nodiscard]] bool may_follow_flat_direction(const Probe& probe, double descent,
                                                 const Limit& limit) const {
        if constexpr (requires { model_.flat_below(1.0); }) {
            // Curvature too small to resolve can hide a slope of the root of its size.
            const bool beyond_doubt =
                descent > 1e-7 * sqrt(probe.squared_noise) * scales_.magnitude(x_);
            return beyond_doubt || limit.length * model_.flat_below(probe.squared_noise) < descent;
        }
        return false;
    }

    PARTIALMIN_INLINE void update_free_set(Index column, const Probe& probe, Index blocker) {
        is_settled_ = false;
        const bool was_parked = is_much_lighter_than_anchor(column);
        if (blocker == no_column && !was_parked) {
            is_free_[column] = true;
            priorities_[column] = 0;
            model_.append(column, probe.curvature);
        } else if (blocker != column || was_parked) {
            is_free_[column] = blocker != column;
            if (blocker != no_column && blocker != column) hold(blocker);
            if (was_parked || blocker == anchor_) {
                rebuild();
            } else {
                free_if_independent(column);
            }
            return settle();
        }
        model_.refresh(x_);
        if (has_skipped_) reset_priorities();
    }

    /// Taking a heavy anchor from a light column would drown the column's digits.
    [[nodiscard]] bool is_much_lighter_than_anchor(Index column) const {
        if (anchor_ == no_column) return false;
        const double* shares = settings_.shares;
        return 4 * scales_.norms[column] / shares[column] <
               scales_.norms[anchor_] / shares[anchor_];
    }

    void hold(Index column) {
        is_free_[column] = false;
        if (column == anchor_) return;
        Index position = 0;
        while (triangle_.column_at(position) != column) ++position;
        triangle_.remove(position);
    }

    /// The anchor's rate of change, when `column` (if any) changes at `sign`.
    [[nodiscard]] double anchor_rate(Index column, double sign) const {
        const double* shares = settings_.shares;
        double rate = column != no_column ? -shares[column] : 0;
        for (Index i = 0; i < triangle_.size(); ++i) {
            rate += direction_[i] * shares[triangle_.column_at(i)];
        }
        return sign * rate / shares[anchor_];
    }

    /// Calls visit(variable, rate) for all that change along `sign` times the direction.
    template <class Visitor>
    PARTIALMIN_INLINE void for_each_moving(Index column, double sign, const Visitor& visit) const {
        if (column != no_column) visit(column, sign);
        for (Index i = 0; i < triangle_.size(); ++i)
            visit(triangle_.column_at(i), -sign * direction_[i]);
        if (anchor_ != no_column) visit(anchor_, anchor_rate(column, sign));
    }

    [[nodiscard]] PARTIALMIN_INLINE Limit find_limit(Index column, double sign,
                                                     double length) const {
        Limit limit{length};
        for_each_moving(column, sign, [&](Index j, double rate) {
            const double reached = x_[j] + limit.length * rate;
            if (reached < settings_.lower[j] || reached > settings_.upper[j]) {
                const double bound = rate < 0 ? settings_.lower[j] : settings_.upper[j];
                limit = {min(limit.length, (bound - x_[j]) / rate), j, bound};
            }
        });
        return limit;
    }

    PARTIALMIN_INLINE void move(Index column, double sign, const Limit& limit) {
        for_each_moving(column, sign, [&](Index j, double rate) {
            x_[j] = clamp(x_[j] + limit.length * rate, settings_, j);
        });
        if (limit.column != no_column) x_[limit.column] = limit.bound;
    }

    /// Newton steps to the minimum over the free variables, holding each that meets a bound.
    void settle() {
        while (trusted_) {
            model_.refresh(x_);
            model_.project_residual(direction_);
            triangle_.solve(direction_);
            const Limit limit = find_limit(no_column, 1, 1);
            move(no_column, 1, limit);
            const Index blocker = limit.column == no_column ? restore_total() : limit.column;
            if (blocker == no_column) break;
            hold(blocker);
            // Only a free variable can have pushed the anchor, so one is left to succeed it.
            if (blocker == anchor_) rebuild();
        }
        model_.refresh(x_);
        reset_priorities();
        is_settled_ = true;
    }

    /// Whether the steps have drifted from the total by more than the rounding of x explains.
    [[nodiscard]] bool has_drifted() const {
        double terms = 0;
        for (Index j = 0; j < size_; ++j) terms += settings_.shares[j] * abs(x_[j]);
        const double miss = settings_.total - dot(settings_.shares, x_, size_);
        return abs(miss) > 2 * static_cast<double>(size_) * epsilon * terms;
    }

    /// Removes the drift, though mere rounding must not take the anchor off a bound. Returns the
    /// anchor if a bound stops it, and another free variable must take over.
    Index restore_total() {
        if (anchor_ == no_column || (!is_inside(anchor_) && !has_drifted())) return no_column;
        const double missing = (remaining_total_ - unparked_sum()) / settings_.shares[anchor_];
        x_[anchor_] = clamp(x_[anchor_] + missing, settings_, anchor_);
        return !is_inside(anchor_) && triangle_.size() > 0 && has_drifted() ? anchor_ : no_column;
    }

    /// No held variable wants to move. False if x had to be polished, so that one now might.
    bool confirm_optimum() {
        if (!is_settled_ && !is_stationary()) {
            settle();
            return false;
        }
        if (!model_.has_fallback()) return true;
        // A slope lost in rounding may still hide a gain, if its column is nearly dependent.
        const double doubtful = doubtful_slope * scales_.magnitude(x_);
        for (Index j = 0; j < size_ && trusted_; ++j) {
            const bool is_held = !is_free_[j] && settings_.lower[j] < settings_.upper[j];
            if (abs(model_.slopes()[j]) < doubtful * model_.norms()[j] && is_held) examine(j);
        }
        return true;
    }

    [[nodiscard]] bool is_stationary() const {
        bool stationary = Model::steps_are_accurate && anchor_ == no_column;
        for (Index i = 0; i < triangle_.size(); ++i) {
            const Index j = triangle_.column_at(i);
            stationary &= abs(model_.slopes()[j]) <= model_.tolerances()[j];
        }
        return stationary;
    }

    void report(Solution& solution) {
        double* dual = solution.dual;
        copy(solution.x, x_, size_);
        model_.gradient(x_, dual);
        const bool anchored = anchor_ != no_column;
        const double share = anchored ? settings_.shares[anchor_] : 1;
        solution.kkt =
            kkt_residual(scales_, settings_, x_, dual, anchored ? dual[anchor_] / share : 0,
                         anchored ? scales_.norms[anchor_] / share : 0);
        solution.status = status_;
        solution.iterations = iterations_;
    }

    Model& model_;
    Triangle& triangle_;
    const Settings& settings_;
    Index size_;
    Scales scales_;
    double* x_;
    double* priorities_;
    double* direction_;
    double* parked_;
    bool* is_free_;
    Index anchor_ = no_column;
    Index iterations_ = 0;
    double remaining_total_ = 0;
    double slack_ = 1;
    Status status_ = Status::optimal;
    bool trusted_ = true;
    bool is_settled_ = true;
    bool has_skipped_ = false;
};

}  // namespace
}  // namespace partialmin::kernels
