// A point, the edges on which it is held, and the steps that keep it feasible.
//
// This is the simplex method's half of ConstrainedActiveSet. It needs no objective, and alone it
// finds a feasible point, or rows that conflict.
#pragma once

#include "base/interrupt.hpp"
#include "kernels/nnls/basis.hpp"
#include "kernels/nnls/region.hpp"

namespace partialmin::kernels {
namespace {

/// A rate counts if it is this share of its terms. The Basis can then tell it from 0 as well.
constexpr double significant = 20 * negligible;

/// A held quantity that is to rise or to fall.
struct Release {
    Index quantity = no_column;
    bool rises = false;

    [[nodiscard]] double sign() const { return rises ? 1 : -1; }
};

/// How far a step may go, and the quantity that stops it there on an edge.
struct Stop {
    double length;
    Index quantity = no_column;
    double edge = 0;
    bool is_null = false;  ///< Whether the quantity was on that edge already.
};

class WorkingSet {
public:
    /// `norms` are positive: the effect of each variable on the residual, or a stand-in.
    WorkingSet(const Region& region, const double* norms, Workspace& workspace)
        : region_(region),
          rows_(region.rows()),
          size_(region.size()),
          count_(region.quantities()),
          basis_(rows_, size_, norms, workspace),
          x_(Scaled::zeros(size_, workspace)),
          direction_(Scaled::zeros(size_, workspace)),
          slopes_(Scaled::zeros(size_, workspace)),
          multipliers_(Scaled::zeros(rows_.rows, workspace)),
          row_values_(Scaled::zeros(rows_.rows, workspace)),
          limits_(workspace.zeros<double>(rows_.rows)),
          changes_(workspace.zeros<double>(rows_.rows)),
          tolerances_(workspace.take<double>(rows_.rows)),
          norms_(workspace.take<double>(count_)),
          stretches_(workspace.take<Interval>(size_)),
          approaches_(workspace.take<Approach>(count_)),
          is_held_(workspace.zeros<bool>(count_)) {
        copy(norms_, norms, size_);
        for (Index i = 0; i < rows_.rows; ++i) {
            double lightest = 0x1p-500;
            for (Index j = 0; j < size_; ++j) lightest = max(lightest, abs(rows_[i][j]) / norms[j]);
            norms_[size_ + i] = 1 / lightest;
            tolerances_[i] = usual_miss;
        }
    }

    [[nodiscard]] const Basis& basis() const { return basis_; }
    [[nodiscard]] Scaled x() const { return x_; }
    [[nodiscard]] Scaled direction() const { return direction_; }
    [[nodiscard]] Scaled slopes() const { return slopes_; }
    [[nodiscard]] Scaled multipliers() const { return multipliers_; }
    [[nodiscard]] double norm(Index q) const { return norms_[q]; }
    [[nodiscard]] bool is_held(Index q) const { return is_held_[q]; }

    /// Of a variable or a held row.
    [[nodiscard]] double value(Index q) const {
        return q < size_ ? x_.values[q] : limits_[q - size_];
    }

    /// After price().
    [[nodiscard]] double slope(Index q) const {
        return q < size_ ? slopes_.values[q] : multipliers_.values[q - size_];
    }
    [[nodiscard]] double slope_scale(Index q) const {
        return q < size_ ? slopes_.scales[q] : multipliers_.scales[q - size_];
    }

    /// The slope of l1 for a free variable, which may be on the kink.
    [[nodiscard]] double l1_slope(Index j) const {
        return stretches_[j].least < 0 ? -region_.l1(j) : region_.l1(j);
    }

    /// Whether the basis has changed since the last take_change().
    [[nodiscard]] bool has_changed() const { return has_changed_; }

    bool take_change() {
        const bool has_changed = has_changed_;
        has_changed_ = false;
        return has_changed;
    }

    /// Starts near the guess, on the same edges, or near the origin if that is null.
    void start(const double* guess) {
        for (Index j = 0; j < size_; ++j) {
            x_.values[j] = region_.clamp(j, guess != nullptr ? guess[j] : 0);
            is_held_[j] = guess == nullptr || region_.is_edge(j, x_.values[j]);
            stretches_[j] = region_.stretch(j, x_.values[j], true);
        }
        for (Index i = 0; guess != nullptr && i < rows_.rows; ++i) {
            limits_[i] = region_.limit_met(i, x_.values);
            is_held_[size_ + i] = !__builtin_isnan(limits_[i]);
        }
        rebuild();
    }

    void rebuild() {
        basis_.rebuild(is_held_);
        has_changed_ = true;
    }

    /// Turns the gradient in slopes() into the slopes along the held rows, and their multipliers.
    void price() const { basis_.price(slopes_, multipliers_); }

    /// Whether the steps have gone nowhere for so long that they might be going round. Taking the
    /// first candidate, rather than the best, then rules that out (Bland's rule).
    [[nodiscard]] bool has_stalled() const { return null_steps_ > 2 * size_ + 8; }

    /// The direction in which one quantity changes, and the basic variables make up for it.
    void aim(Release release) const {
        for (Index at = 0; at < size_; at += step) store(direction_.values + at, Doubles{});
        if (release.quantity < size_) direction_.values[release.quantity] = release.sign();
        complete(release);
    }

    /// Sets the basic variables of direction(). No row changes, but for one that is released.
    void complete(Release release = {}) const {
        const Index row = release.quantity - size_;
        if (row >= 0) changes_[row] = release.sign();
        basis_.complete(changes_, direction_);
        if (row >= 0) changes_[row] = 0;
    }

    /// The first edge along direction(), if it comes within `length`. Of several that come
    /// together but for rounding, the one that is met most squarely (Harris's test).
    [[nodiscard]] Stop find_stop(Release release, double length, Index missed_row = no_column) {
        find_row_values();
        double reach = length;
        for (Index q = 0; q < count_; ++q) {
            const bool moves = !is_held_[q] || q == release.quantity;
            approaches_[q] = !moves      ? Approach{}
                             : q < size_ ? approach_of_variable(q, release)
                                         : approach_of_row(q - size_, missed_row);
            reach = min(reach, approaches_[q].length + approaches_[q].leeway);
        }
        Stop stop{length};
        double best = 0;
        for (Index q = 0; q < count_ && reach < length; ++q) {
            const Approach& approach = approaches_[q];
            if (!(approach.length <= reach && approach.squareness > best)) continue;
            best = has_stalled() ? infinity<double> : approach.squareness;
            stop = {approach.length, q, approach.edge, approach.length <= 4 * approach.leeway};
        }
        return stop;
    }

    /// Frees what is released, moves, and holds what stops the move.
    void move(Release release, const Stop& stop) {
        check_interrupt();
        null_steps_ = stop.is_null ? null_steps_ + 1 : 0;
        const Index freed = release.quantity;
        if (freed != no_column && is_held_[freed]) {
            is_held_[freed] = false;
            if (freed < size_)
                stretches_[freed] = region_.stretch(freed, value(freed), release.rises);
        }
        for (Index j = 0; j < size_; ++j) {
            if (!is_held_[j])
                set_within_stretch(j, x_.values[j] + stop.length * direction_.values[j]);
        }
        const Index held = stop.quantity;
        if (held != no_column) {
            is_held_[held] = true;
            (held < size_ ? x_.values[held] : limits_[held - size_]) = stop.edge;
        }
        const bool loses_basic = held != no_column && held < size_ && basis_.is_basic(held);
        if (freed != held && (freed >= size_ || held >= size_ || loses_basic)) rebuild();
    }

    /// Holds a free variable that is not basic, wherever it is.
    void hold(Index variable) { is_held_[variable] = true; }

    /// Removes the drift of earlier steps, and meets the rows that x misses, one after another.
    /// If one cannot be met, multipliers() combine it and held rows into a contradiction.
    Status restore() {
        for (Index steps = 0; steps < 50 * count_ + 500;) {
            meet_held_rows();
            const Index row = worst_missed_row();
            if (row == no_column) return Status::optimal;
            for (; !is_held_[size_ + row] && misses(row) && steps < 50 * count_ + 500; ++steps) {
                if (!approach_row(row) && !excuse(row)) return Status::infeasible;
            }
        }
        return Status::iteration_limit;
    }

private:
    /// How far a row may be missed, relative to its terms. The second applies where no step helps,
    /// as when equalities depend on each other only to within rounding.
    static constexpr double usual_miss = 32 * epsilon;
    static constexpr double excusable_miss = 1000 * epsilon;

    struct Approach {
        double length = infinity<double>;
        double leeway = 0;  ///< How much further the step could go within rounding.
        double squareness = 0;
        double edge = 0;
    };

    [[nodiscard]] Approach approach(Index q, double value, double scale, double rate,
                                    double edge) const {
        const double distance = rate > 0 ? edge - value : value - edge;
        if (distance == infinity<double>) return {};
        return {max(distance, 0.0) / abs(rate), 2 * epsilon * scale / abs(rate),
                abs(rate) * norms_[q], edge};
    }

    [[nodiscard]] Approach approach_of_variable(Index j, Release release) const {
        const double rate = direction_.values[j];
        if (!(abs(rate) > significant * direction_.scales[j])) return {};
        const Interval stretch =
            is_held_[j] ? region_.stretch(j, x_.values[j], release.rises) : stretches_[j];
        return approach(j, x_.values[j], x_.scales[j], rate,
                        rate > 0 ? stretch.most : stretch.least);
    }

    /// While a missed row is approached, the other missed ones are ignored.
    [[nodiscard]] Approach approach_of_row(Index i, Index missed_row) const {
        const double rate = dot(rows_[i], direction_.values, size_);
        const double least_rate = significant * absolute_dot(rows_[i], direction_.scales, size_);
        const bool is_goal = i == missed_row;
        if (!(abs(rate) > (is_goal ? 0 : least_rate))) return {};
        if (missed_row != no_column && !is_goal && !is_held_[size_ + i] && misses(i)) return {};
        const Index q = size_ + i;
        const double edge = (rate > 0) != is_goal ? region_.upper(q) : region_.lower(q);
        return approach(q, row_values_.values[i], row_values_.scales[i], rate, edge);
    }

    void set_within_stretch(Index j, double value) const {
        x_.values[j] = min(max(value, stretches_[j].least), stretches_[j].most);
    }

    void find_row_values() const {
        basis_.find_scales(x_);
        for (Index i = 0; i < rows_.rows; ++i) {
            row_values_.values[i] = dot(rows_[i], x_.values, size_);
            row_values_.scales[i] = absolute_dot(rows_[i], x_.scales, size_);
        }
    }

    /// Negative below the lower limit.
    [[nodiscard]] double excess(Index i) const {
        return row_values_.values[i] - region_.clamp(size_ + i, row_values_.values[i]);
    }

    [[nodiscard]] bool misses(Index i) const {
        return abs(excess(i)) > tolerances_[i] * row_values_.scales[i];
    }

    [[nodiscard]] Index worst_missed_row() const {
        Index worst = no_column;
        double furthest = -1;
        for (Index i = 0; i < rows_.rows; ++i) {
            const double distance = abs(excess(i)) * norms_[size_ + i];
            if (is_held_[size_ + i] || !misses(i) || distance <= furthest) continue;
            furthest = distance;
            worst = i;
        }
        return worst;
    }

    /// Solves the held rows for the basic variables. One that would pass an edge is held there.
    void meet_held_rows() {
        for (bool is_done = basis_.count() == 0; !is_done;) {
            copy(direction_.values, x_.values, padded(size_));
            basis_.complete(limits_, direction_);
            is_done = true;
            for (Index p = 0; p < basis_.count(); ++p) {
                const Index j = basis_.basic_at(p);
                set_within_stretch(j, direction_.values[j]);
                const double overshoot = abs(direction_.values[j] - x_.values[j]);
                is_held_[j] = overshoot > usual_miss * direction_.scales[j];
                is_done &= !is_held_[j];
            }
            if (!is_done) rebuild();
        }
        find_row_values();
    }

    /// One step of the simplex method on a row's miss. False if none makes it smaller.
    bool approach_row(Index row) {
        const double sign = excess(row) > 0 ? 1 : -1;
        for (Index at = 0; at < size_; at += step) {
            store(slopes_.values + at, sign * load(rows_[row] + at));
            store(slopes_.scales + at, abs(load(rows_[row] + at)));
        }
        price();
        Release release;
        double best = 0;
        for (Index q = 0; q < count_; ++q) {
            const bool is_candidate = q < size_ ? !basis_.is_basic(q) : is_held_[q];
            if (!is_candidate || !(abs(slope(q)) > significant * slope_scale(q))) continue;
            const bool rises = slope(q) < 0;
            const bool is_open = rises ? value(q) < region_.upper(q) : value(q) > region_.lower(q);
            if (!is_open || abs(slope(q)) / norms_[q] <= best) continue;
            best = has_stalled() ? infinity<double> : abs(slope(q)) / norms_[q];
            release = {q, rises};
        }
        if (release.quantity == no_column) return false;
        is_held_[release.quantity] = true;  // So that a variable on a kink may cross it.
        aim(release);
        const Stop stop = find_stop(release, infinity<double>, row);
        if (stop.quantity == no_column) return false;
        move(release, stop);
        has_changed_ = true;
        find_row_values();
        return true;
    }

    /// Whether a row that no step can reach is missed by mere rounding. If not, notes the conflict.
    bool excuse(Index row) {
        tolerances_[row] = excusable_miss;
        if (!misses(row)) return true;
        for (Index i = 0; i < rows_.rows; ++i) {
            double& multiplier = multipliers_.values[i];
            if (!(abs(multiplier) > significant * multipliers_.scales[i])) multiplier = 0;
        }
        multipliers_.values[row] = excess(row) > 0 ? -1 : 1;
        return false;
    }

    const Region& region_;
    Tile rows_;
    Index size_;
    Index count_;
    Basis basis_;
    Scaled x_;
    Scaled direction_;
    Scaled slopes_;
    Scaled multipliers_;
    Scaled row_values_;
    double* limits_;  ///< At which each held row is held.
    double* changes_;
    double* tolerances_;
    double* norms_;
    Interval* stretches_;  ///< Of the free variables.
    Approach* approaches_;
    bool* is_held_;
    Index null_steps_ = 0;
    bool has_changed_ = true;
};

}  // namespace
}  // namespace partialmin::kernels
