// The support solver's free variables, packed side by side, and the step that they are to take.
#pragma once

#include "kernels/nnls/support_matrix.hpp"

namespace partialmin::kernels {
namespace {

/// Growth is a direction's curvature if its terms did not cancel, over its true curvature.
/// The search may pass through the first of these, and an answer may rest on the second.
constexpr double most_growth_in_search = 1e13;
constexpr double most_growth_in_answer = 1e10;

/// A variable has a column among all, and a position among the free ones. `slopes` are by column.
class FreeSet {
public:
    /// What freeing a column would do.
    struct Probe {
        double curvature;
        double uncancelled;

        [[nodiscard]] bool has_growth_within(double most) const {
            return uncancelled < most * curvature;
        }
    };

    /// The variable that a step has brought to a bound.
    struct Blocker {
        Index position;
        double bound;
        double length;  ///< The share of the step that was taken.
    };

    FreeSet(SupportMatrix& matrix, const Settings& settings, const double* norms,
            Workspace& workspace)
        : matrix_(matrix),
          settings_(settings),
          norms_(norms),
          capacity_(matrix.directions.columns),
          basis_(matrix.directions, workspace),
          fields_(workspace.zeros<double>((n_fields + 1) * padded(capacity_))),
          columns_(workspace.take<Index>(capacity_)),
          rows_(workspace.take<const double*>(capacity_)) {}

    FreeSet(const FreeSet&) = delete;
    FreeSet& operator=(const FreeSet&) = delete;
    ~FreeSet() { basis_.clear(); }

    [[nodiscard]] Index count() const { return count_; }
    [[nodiscard]] Index capacity() const { return capacity_; }
    [[nodiscard]] Index column_at(Index position) const { return columns_[position]; }
    [[nodiscard]] const double* gram_row_at(Index position) const { return rows_[position]; }
    [[nodiscard]] double centre_at(Index position) const { return centres_[position]; }
    [[nodiscard]] double step_at(Index position) const { return move_[position]; }
    [[nodiscard]] Tile directions() const { return basis_.tile(); }
    [[nodiscard]] double peak_growth() const { return peak_growth_; }

    /// The column of the lightest free variable, which takes up the changes of a total.
    [[nodiscard]] Index anchor() const { return columns_[anchor_]; }

    [[nodiscard]] PARTIALMIN_INLINE double l2(Index j) const {
        return settings_.l2 != nullptr ? settings_.l2[j] : 0;
    }

    void write_values(double* x) const {
        for (Index i = 0; i < count_; ++i) x[columns_[i]] = values_[i];
    }

    /// Takes their values from x, and measures the changes to come from there.
    void centre_on(const double* x) {
        for (Index i = 0; i < count_; ++i) values_[i] = centres_[i] = x[columns_[i]];
    }

    /// From the gradient at the centre. The free variables' entries lack their l2 term.
    PARTIALMIN_INLINE void find_slopes(const double* gradient, double* slopes) {
        for (Index at = 0; at < count_; at += step) {
            store(scratch_ + at, load(values_ + at) - load(centres_ + at));
        }
        combine_scattered(rows_, scratch_, count_, matrix_.size, gradient, slopes);
    }

    [[nodiscard]] PARTIALMIN_INLINE double slope_at(Index position, const double* slopes) const {
        const Index j = columns_[position];
        return slopes[j] + l2(j) * (values_[position] - centres_[position]);
    }

    [[nodiscard]] PARTIALMIN_INLINE double anchor_slope(const double* slopes) const {
        return has_total() ? slope_at(anchor_, slopes) : 0;
    }

    /// Sets the step to how the free variables follow if that column rises by 1.
    PARTIALMIN_INLINE Probe examine(Index column) {
        double own = norms_[column] * norms_[column];
        Doubles uncancelled{};
        for (Index i = 0; i < count_; ++i) scratch_[i] = -rows_[i][column];
        double curvature = own;
        if (has_total()) {
            for (Index i = 0; i < count_; ++i) scratch_[i] += rows_[i][anchor()];
            scratch_[anchor_] += l2(anchor());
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

    /// Sets the step to the direction in which the new variable rises by 1. There must be room.
    void add(Index column, double value) {
        seat(column, count_, value);
        extend_basis();
    }

    /// Lengthens the step that add() left to the minimum, given the slope along it.
    PARTIALMIN_INLINE void scale_step(double slope) {
        const double length = -slope * inverse_curvature_;
        for (Index at = 0; at < count_; at += step) store(move_ + at, load(move_ + at) * length);
    }

    /// Frees every variable, centred on x but at `values`, with the step to their optimum. False,
    /// and then none is free, if that takes many beyond their bounds. Requires an empty set.
    bool try_adding_all(const double* x, const double* values, const double* gradient,
                        double* slopes) {
        for (; count_ < matrix_.size; ++count_) {
            seat(count_, count_, x[count_]);
            if (squares_[count_] < squares_[anchor_]) anchor_ = count_;
        }
        copy(values_, values, count_);
        find_slopes(gradient, slopes);
        find_newton_step(matrix_.all_directions, slopes);
        if (5 * count_blocked() > 2 * count_) {
            count_ = anchor_ = 0;
            return false;
        }
        basis_.restore(matrix_.all_directions);
        peak_growth_ = matrix_.growth_of_all;
        return true;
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

    /// Sets the step to it, and returns how far it would move the fitted values.
    double find_newton_step(const double* slopes) { return find_newton_step(directions(), slopes); }

    [[nodiscard]] PARTIALMIN_INLINE Index count_blocked() const {
        Index count = 0;
        for (Index at = 0; at < count_; at += step) {
            const Doubles reached = load(values_ + at) + load(move_ + at);
            count += __builtin_popcountll(lanes_below(reached, load(lower_ + at)) |
                                          lanes_below(load(upper_ + at), reached));
        }
        return count;
    }

    PARTIALMIN_INLINE void take_whole_step() {
        for (Index at = 0; at < count_; at += step)
            store(values_ + at, load(values_ + at) + load(move_ + at));
    }

    /// Takes as much of the step as the bounds allow, and keeps the rest.
    PARTIALMIN_INLINE Blocker step_to_a_bound() {
        Doubles shortest = splat(1.0);
        Doubles shortest_start{};
        for (Index at = 0; at < count_; at += step) {
            const Doubles rate = load(move_ + at);
            const Doubles room =
                (rate < 0 ? load(lower_ + at) : load(upper_ + at)) - load(values_ + at);
            const Doubles length = rate != 0 ? room / rate : shortest;
            shortest_start = length < shortest ? splat(static_cast<double>(at)) : shortest_start;
            shortest = min(shortest, length);
        }
        const double length = -reduce(-shortest, larger);
        const int lane = __builtin_ctzll(~lanes_below(splat(length), shortest));
        const Index position = static_cast<Index>(shortest_start[lane]) + lane;
        const double bound = move_[position] < 0 ? lower_[position] : upper_[position];
        for (Index at = 0; at < count_; at += step) {
            const Doubles rate = load(move_ + at);
            const Doubles reached = load(values_ + at) + length * rate;
            store(values_ + at, min(max(reached, load(lower_ + at)), load(upper_ + at)));
            store(move_ + at, rate * (1 - length));
        }
        return {position, bound, length};
    }

    /// The last variable takes its position. A Newton step remains one.
    PARTIALMIN_INLINE void remove(Index position) {
        basis_.remove(position, move_, scratch_);
        const Index last = --count_;
        for (Index field = 0; field < n_fields; ++field) {
            double* entries = fields_ + field * padded(capacity_);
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

private:
    static constexpr Index n_fields = 6;

    [[nodiscard]] bool has_total() const { return settings_.shares != nullptr; }

    PARTIALMIN_INLINE void seat(Index column, Index position, double value) {
        values_[position] = centres_[position] = value;
        lower_[position] = settings_.lower[column];
        upper_[position] = settings_.upper[column];
        squares_[position] = norms_[column] * norms_[column];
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

    double find_newton_step(Tile basis, const double* slopes) {
        const double level = anchor_slope(slopes);
        for (Index i = 0; i < count_; ++i) scratch_[i] = level - slope_at(i, slopes);
        return sqrt(basis_.solve(basis, scratch_, move_));
    }

    SupportMatrix& matrix_;
    const Settings& settings_;
    const double* const norms_;
    const Index capacity_;
    Basis basis_;

    double* const fields_;
    double* const values_ = fields_;
    double* const centres_ = values_ + padded(capacity_);
    double* const lower_ = centres_ + padded(capacity_);
    double* const upper_ = lower_ + padded(capacity_);
    double* const squares_ = upper_ + padded(capacity_);
    double* const move_ = squares_ + padded(capacity_);
    double* const scratch_ = move_ + padded(capacity_);
    Index* const columns_;
    const double** const rows_;  ///< Of the Gram matrix.

    Index count_ = 0;
    Index anchor_ = 0;  ///< A position.
    double inverse_curvature_ = 0;
    double peak_growth_ = 0;
};

}  // namespace
}  // namespace partialmin::kernels
