// A point, the edges on which it is held, and the steps that keep it feasible.
//
// This is the simplex method's half of ConstrainedActiveSet. It needs no objective, and alone it
// finds a feasible point, or rows that conflict.
//
// Where many edges pass through one point, steps of length 0 could go round for ever. So ties are
// broken as if each edge that is not held lay a little further out, each by its own margin, and an
// imagined point walks that region until x moves again (Wolfe's method).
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
    double imagined_length = 0;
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
          row_terms_(workspace.take<double>(rows_.rows)),
          limits_(workspace.zeros<double>(rows_.rows)),
          changes_(workspace.zeros<double>(rows_.rows)),
          tolerances_(workspace.take<double>(rows_.rows)),
          norms_(workspace.zeros<double>(padded(count_))),
          stretches_(workspace.take<Interval>(size_)),
          margins_(workspace.take<double>(count_)),
          imagined_(workspace.take<double>(count_)),
          approaches_(workspace.take<Approach>(count_)),
          is_dependent_(workspace.take<bool>(count_)),
          is_held_(workspace.zeros<bool>(count_)) {
        copy(norms_, norms, size_);
        for (Index i = 0; i < rows_.rows; ++i) {
            double lightest = 0x1p-500;
            for (Index j = 0; j < size_; ++j) lightest = max(lightest, abs(rows_[i][j]) / norms[j]);
            norms_[size_ + i] = 1 / lightest;
            tolerances_[i] = 1;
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
        reset_margins();
    }

    void rebuild() {
        basis_.rebuild(is_held_);
        has_changed_ = true;
    }

    /// Turns the gradient in slopes() into the slopes along the held rows, and their multipliers.
    void price() const { basis_.price(slopes_, multipliers_); }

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

    /// The first edge along direction(), if it comes within `length`.
    [[nodiscard]] Stop find_stop(Release release, double length, Index missed_row = no_column) {
        find_row_values();
        double reach = length;
        for (Index q = 0; q < count_; ++q) {
            const bool moves = !(is_held_[q] || is_dependent_[q]) || q == release.quantity;
            approaches_[q] = !moves      ? Approach{}
                             : q < size_ ? approach_of_variable(q, release)
                                         : approach_of_row(q - size_, missed_row);
            reach = min(reach, approaches_[q].length + approaches_[q].leeway);
        }
        Stop stop{length};
        for (Index q = 0; q < count_ && reach < length; ++q) {
            const Approach& approach = approaches_[q];
            if (!(approach.length <= reach)) continue;
            const double distance =
                margins_[q] - (approach.rate > 0 ? imagined_[q] : -imagined_[q]);
            const double imagined = max(distance, 0x1p-30 / norms_[q]) / abs(approach.rate);
            if (stop.quantity == no_column || imagined < stop.imagined_length) {
                stop = {approach.length, q, approach.edge, imagined};
            }
        }
        return stop;
    }

    /// Frees what is released, moves, and holds what stops the move.
    void move(Release release, const Stop& stop) {
        check_interrupt();
        const bool goes_nowhere = stop.length * absolute_dot(norms_, direction_.values, size_) <=
                                  significant * absolute_dot(norms_, x_.values, size_);
        const Index freed = release.quantity;
        if (freed != no_column && is_held_[freed]) {
            is_held_[freed] = false;
            if (freed < size_)
                stretches_[freed] = region_.stretch(freed, value(freed), release.rises);
        }
        for (Index j = 0; j < size_; ++j) {
            if (!is_held_[j]) shift(j, stop.length);
        }
        const Index held = stop.quantity;
        if (held != no_column) {
            is_held_[held] = true;
            (held < size_ ? x_.values[held] : limits_[held - size_]) = stop.edge;
        }
        const bool loses_basic = held != no_column && held < size_ && basis_.is_basic(held);
        if (freed != held && (freed >= size_ || held >= size_ || loses_basic)) rebuild();
        if (held >= size_ && !is_held_[held]) is_dependent_[held] = true;
        // Mending misses of rounding can undo other steps for ever. Wider tolerances end that.
        if (++moves_ > 20 * count_ + 100) leniency_ = min(1.02 * leniency_, 100.0);
        if (!goes_nowhere) return reset_margins();
        for (Index q = 0; q < count_; ++q)
            imagined_[q] += stop.imagined_length * approaches_[q].rate;
    }

    /// Holds a free variable that is not basic, wherever it is.
    void hold(Index variable) { is_held_[variable] = true; }

    /// Frees a held quantity without moving it.
    void let_go(Release release) {
        const Index q = release.quantity;
        is_held_[q] = false;
        if (q < size_) stretches_[q] = region_.stretch(q, value(q), release.rises);
        rebuild();
    }

    /// Removes the drift of earlier steps, and meets the rows that x misses, one after another.
    /// If one cannot be met, multipliers() combine it and held rows into a contradiction.
    Status restore() {
        const Index most = 50 * count_ + 500;
        for (Index steps = 0; steps < most;) {
            meet_held_rows();
            const Index row = worst_missed_row();
            if (row == no_column) return Status::optimal;
            for (; !is_held_[size_ + row] && misses(row) && steps < most; ++steps) {
                if (!approach_row(row) && !excuse(row)) return Status::infeasible;
            }
        }
        return Status::iteration_limit;
    }

    /// Until now a row could be missed by the rounding of the rows that decide its variables.
    /// Returns whether one is missed by more than that of its own terms, which restore() will mend.
    bool become_strict() {
        if (is_strict_) return false;
        is_strict_ = true;
        find_row_values();
        bool is_missed = false;
        for (Index i = 0; i < rows_.rows; ++i) {
            is_missed |= abs(is_held_[size_ + i] ? drift(i) : excess(i)) > allowed_miss(i);
        }
        if (!is_missed) return false;
        // No step could meet a row whose terms are all rounding.
        const double magnitude = absolute_dot(norms_, x_.values, size_);
        for (Index j = 0; j < size_; ++j) {
            const double scale = basis_.is_basic(j) ? x_.scales[j] : magnitude / norms_[j];
            const bool may_be_zero =
                !is_held_[j] && stretches_[j].least <= 0 && stretches_[j].most >= 0;
            if (may_be_zero && abs(x_.values[j]) <= usual_miss * scale) x_.values[j] = 0;
        }
        return true;
    }

private:
    /// How far a row may be missed, relative to its terms. It may be so many times as far where no
    /// step helps, as when equalities depend on each other only to within rounding.
    static constexpr double usual_miss = 32 * epsilon;
    static constexpr double excusable = 128;

    struct Approach {
        double length = infinity<double>;
        double leeway = 0;  ///< How much further the step could go within rounding.
        double rate = 0;
        double edge = 0;
    };

    [[nodiscard]] static Approach approach(double value, double scale, double rate, double edge) {
        const double distance = rate > 0 ? edge - value : value - edge;
        return {max(distance, 0.0) / abs(rate), 2 * epsilon * scale / abs(rate), rate, edge};
    }

    void reset_margins() const {
        double fraction = 0;
        for (Index q = 0; q < count_; ++q) {
            fraction = next_fraction(fraction);
            const bool is_fixed = is_held_[q] || region_.lower(q) == region_.upper(q);
            margins_[q] = is_fixed ? 0 : sqrt(1 + fraction) / norms_[q];
            imagined_[q] = 0;
            is_dependent_[q] = false;
        }
    }

    [[nodiscard]] Approach approach_of_variable(Index j, Release release) const {
        const double rate = direction_.values[j];
        if (!(abs(rate) > significant * direction_.scales[j])) return {};
        const Interval stretch =
            is_held_[j] ? region_.stretch(j, x_.values[j], release.rises) : stretches_[j];
        return approach(x_.values[j], abs(x_.values[j]), rate,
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
        return approach(row_values_.values[i], row_terms_[i], rate, edge);
    }

    /// Moves a variable along direction(). False if an edge stops it short.
    bool shift(Index j, double length) const {
        const double change = length * direction_.values[j];
        if (change == 0) return true;
        const double sum = x_.values[j] + change;
        const double wanted = abs(sum) > 4 * epsilon * length * direction_.scales[j] ? sum : 0;
        x_.values[j] = min(max(wanted, stretches_[j].least), stretches_[j].most);
        return x_.values[j] == wanted;
    }

    void find_row_values() const {
        basis_.find_scales(x_);
        for (Index i = 0; i < rows_.rows; ++i) {
            row_values_.values[i] = dot(rows_[i], x_.values, size_);
            row_values_.scales[i] = absolute_dot(rows_[i], x_.scales, size_);
            row_terms_[i] = absolute_dot(rows_[i], x_.values, size_);
        }
    }

    /// Negative below the lower limit.
    [[nodiscard]] double excess(Index i) const {
        return row_values_.values[i] - region_.clamp(size_ + i, row_values_.values[i]);
    }

    [[nodiscard]] double allowed_miss(Index i) const {
        return leniency_ * tolerances_[i] *
               (is_strict_ ? significant * row_terms_[i] : usual_miss * row_values_.scales[i]);
    }

    [[nodiscard]] bool misses(Index i) const { return abs(excess(i)) > allowed_miss(i); }

    /// Of a held row.
    [[nodiscard]] double drift(Index i) const { return row_values_.values[i] - limits_[i]; }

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

    /// Moves the basic variables until the held rows are met but for rounding, which could dwarf
    /// a small variable and is left alone. One that would pass an edge is held there.
    void meet_held_rows() {
        find_row_values();
        for (int rounds = 0; rounds < 3 && aim_against_drift(); ++rounds) {
            Index blocked = no_column;
            for (Index p = 0; p < basis_.count(); ++p) {
                if (!shift(basis_.basic_at(p), 1)) blocked = basis_.basic_at(p);
            }
            find_row_values();
            for (Index p = 0; p < basis_.count() && blocked != no_column; ++p) {
                const Index i = basis_.row_at(p);
                if (rows_[i][blocked] == 0 || abs(drift(i)) <= allowed_miss(i)) continue;
                is_held_[blocked] = true;
                rebuild();
                find_row_values();
                rounds = -1;
                break;
            }
        }
    }

    /// False if there is none.
    bool aim_against_drift() {
        const double rounding = leniency_ * (is_strict_ ? significant / 4 : usual_miss / 2);
        bool has_drifted = false;
        for (Index p = 0; p < basis_.count(); ++p) {
            const Index i = basis_.row_at(p);
            changes_[i] = abs(drift(i)) > rounding * row_terms_[i] ? -drift(i) : 0;
            has_drifted |= changes_[i] != 0;
        }
        if (!has_drifted) return false;
        for (Index at = 0; at < size_; at += step) store(direction_.values + at, Doubles{});
        basis_.complete(changes_, direction_);
        for (Index i = 0; i < rows_.rows; ++i) changes_[i] = 0;
        return true;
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
            best = abs(slope(q)) / norms_[q];
            release = {q, rises};
        }
        if (release.quantity == no_column) return false;
        is_held_[release.quantity] = true;  // So that a variable on a kink may cross it.
        aim(release);
        const Stop stop = find_stop(release, infinity<double>, row);
        if (stop.quantity == no_column) return false;
        move(release, stop);
        has_changed_ = true;
        meet_held_rows();
        return !is_dependent_[size_ + row] || !misses(row);
    }

    /// Whether a row that no step can reach is missed by mere rounding. That is then left with the
    /// row for which it is smallest. Otherwise, notes the conflict.
    bool excuse(Index row) {
        double drifts = 0;
        for (Index p = 0; p < basis_.count(); ++p) {
            const Index i = basis_.row_at(p);
            drifts += abs(multipliers_.values[i] * drift(i));
        }
        if (abs(excess(row)) <= excusable * usual_miss * row_values_.scales[row] + 2 * drifts) {
            Index coarsest = row;
            double most = row_terms_[row];
            for (Index i = 0; i < rows_.rows; ++i) {
                const double terms = abs(multipliers_.values[i]) * row_terms_[i];
                if (terms <= most) continue;
                most = terms;
                coarsest = i;
            }
            tolerances_[row] = tolerances_[coarsest] = excusable;
            if (!misses(row)) return true;
            limits_[row] = row_values_.values[row] - excess(row);
            is_held_[size_ + coarsest] = false;
            is_held_[size_ + row] = true;
            rebuild();
            return true;
        }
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
    double* row_terms_;  ///< Unlike their scales, these take x as exact.
    double* limits_;     ///< At which each held row is held.
    double* changes_;
    double* tolerances_;
    double* norms_;
    Interval* stretches_;  ///< Of the free variables.
    double* margins_;
    double* imagined_;  ///< How far the imagined point is from x, by quantity.
    Approach* approaches_;
    bool* is_dependent_;  ///< Rows that stopped a step but could not be held, since x last moved.
    bool* is_held_;
    Index moves_ = 0;
    double leniency_ = 1;
    bool is_strict_ = false;
    bool has_changed_ = true;
};

}  // namespace
}  // namespace partialmin::kernels
