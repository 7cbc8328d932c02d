// Newton's method on the dual, for a penalised problem with fewer rows than columns.
//
// The dual has a variable y for each row: the residual of a soft row, and the multiplier of a hard
// one. Given y, each variable follows by itself from the pull of its column a:
//
//     x = clip(shrink(a.y, l1) / l2).
//
// The dual is concave and piecewise quadratic. A step solves a system with one equation per row,
// and searches along the line; the first that stays within one piece ends at the maximum.
//
// A small or zero l2 makes the kinks sharp. So each variable is also tethered to where it last was,
// by a quadratic term that is loosened in stages, until it is gone or its force is lost in
// rounding.
//
// Dividing by a small l2 magnifies the rounding of a.y. So within a stage the pulls are updated and
// never recomputed: their error is then a fixed, harmless change of the problem.
#include "kernels/nnls/feasibility.hpp"
#include "kernels/nnls/row_system.hpp"
#include "kernels/nnls/stacked_rows.hpp"
#include "kernels/nnls/wide.hpp"

namespace partialmin::kernels {
namespace {

/// The tightness of the tethers in the first stage, and its ratio from one stage to the next.
constexpr double loosening = 1.0 / 32;

class DualNewton {
public:
    DualNewton(const StackedRows& problem, const Settings& settings, Workspace& workspace)
        : problem_(problem),
          settings_(settings),
          height_(problem.rows.rows),
          width_(problem.width),
          x_(problem.extend(nullptr, workspace)),
          centres_(problem.extend(nullptr, workspace)),
          tethers_(problem.extend(nullptr, workspace)),
          inverses_(problem.extend(nullptr, workspace)),
          rising_(problem.extend(nullptr, workspace)),
          falling_(problem.extend(nullptr, workspace)),
          rates_(problem.extend(nullptr, workspace)),
          weights_(problem.extend(nullptr, workspace)),
          y_(workspace.zeros<double>(padded(height_))),
          gradient_(workspace.zeros<double>(padded(height_))),
          direction_(workspace.zeros<double>(padded(height_))),
          base_(workspace.take<double>(height_)),
          system_(problem.rows, base_, workspace) {
        // Hard rows have no curvature of their own, and may be dependent. This only damps steps.
        const double damping = 1e-10 / static_cast<double>(width_);
        for (Index i = 0; i < height_; ++i) {
            base_[i] = i < problem.soft ? 1 : damping * problem.compliance(i);
        }
    }

    bool solve(Index data_rows, Solution& solution) {
        if (settings_.start != nullptr && solve_warm() && report(data_rows, solution)) return true;
        start_at(nullptr);
        steps_left_ = 400 + 10 * height_;
        return loosen_from(loosening, false) && report(data_rows, solution);
    }

private:
    /// Where the variables go, and which are free there.
    struct Response {
        Doubles x;
        Bits<Doubles> is_free;
    };

    /// The dual along the direction.
    struct Probe {
        double slope;
        double curvature;
        bool is_same_piece;
    };

    [[nodiscard]] double residual_norm() const {
        double squares = 0;
        for (Index i = 0; i < problem_.soft; ++i) squares += y_[i] * y_[i];
        return sqrt(squares);
    }

    [[nodiscard]] double magnitude() const {
        return Scales{width_, problem_.norms, 0}.magnitude(x_);
    }

    void start_at(const double* guess) {
        for (Index j = 0; j < width_; ++j) {
            double wanted = 0;
            if (guess != nullptr && j != problem_.variables) {
                const Index row = problem_.soft + j - problem_.value_of(0);
                wanted = j < problem_.variables ? guess[j] : value_at_start(row, j);
            }
            x_[j] = min(max(wanted, problem_.lower[j]), problem_.upper[j]);
        }
        for (Index i = 0; i < height_; ++i) y_[i] = 0;
        iterations_ = 0;
    }

    /// A constraint that the guess meets to within rounding starts at its limit.
    double value_at_start(Index row, Index j) {
        x_[j] = 0;
        const double value = problem_.product(row, x_);
        const double rounding = 64 * epsilon * terms_of(row);
        if (value <= problem_.lower[j] + rounding) return problem_.lower[j];
        return value >= problem_.upper[j] - rounding ? problem_.upper[j] : value;
    }

    /// A guess that is near enough saves the early stages. Any other is soon given up.
    bool solve_warm() {
        start_at(nullptr);
        const double cold_magnitude = magnitude();
        start_at(settings_.start);
        steps_left_ = 24;
        return magnitude() <= 1e6 * cold_magnitude && loosen_from(1e-8, true);
    }

    /// `tightness` is the least curvature of a variable, relative to its column's squared norm.
    bool loosen_from(double tightness, bool has_guess) {
        double first_magnitude = 0;
        for (;; tightness *= loosening, has_guess = true) {
            tether(tightness);
            if (has_guess) step_within_piece();
            if (!maximise()) return false;
            if (is_untethered()) return true;
            if (first_magnitude == 0) first_magnitude = magnitude();
            // As a fit becomes exact its rounding vanishes too, and no force is ever lost in that.
            if (tightness < 1e-21)
                return tether_energy() <= 1e-20 * first_magnitude * first_magnitude;
        }
    }

    [[nodiscard]] double tether_energy() const {
        double sum = 0;
        for (Index j = 0; j < width_; ++j) {
            sum += tethers_[j] * (x_[j] - centres_[j]) * (x_[j] - centres_[j]);
        }
        return sum;
    }

    void tether(double tightness) {
        copy(centres_, x_, problem_.rows.stride);
        problem_.combine(y_, 0, height_, rates_);
        largest_residual_ = residual_norm();
        for (Index at = 0; at < width_; at += step) {
            const Doubles l2 = load(problem_.l2 + at);
            const Doubles curvature = max(l2, tightness * load(problem_.scales + at));
            const Doubles pull = load(rates_ + at);
            const Doubles held_back = (curvature - l2) * load(x_ + at);
            store(tethers_ + at, curvature - l2);
            store(inverses_ + at, 1 / curvature);
            store(rising_ + at, (pull - load(problem_.l1 + at)) + held_back);
            store(falling_ + at, (pull + load(problem_.l1 + at)) + held_back);
        }
    }

    /// Whether the tethers pull no harder than the rounding of A could, and the pulls have not
    /// kept the rounding of a much larger residual.
    [[nodiscard]] bool is_untethered() const {
        const double residual = residual_norm() + 1e-13 * magnitude();
        Bits<Doubles> is_slack = Doubles{} == Doubles{};
        for (Index at = 0; at < width_; at += step) {
            const Doubles force = load(tethers_ + at) * abs(load(x_ + at) - load(centres_ + at));
            is_slack &= force <= 4 * epsilon * residual * sqrt(load(problem_.scales + at));
        }
        return all_true(is_slack) && largest_residual_ <= 1e3 * residual;
    }

    [[nodiscard]] PARTIALMIN_INLINE Response respond(Doubles rising, Doubles falling,
                                                     Index at) const {
        const Doubles zero{};
        const Doubles wanted = (max(rising, zero) + min(falling, zero)) * load(inverses_ + at);
        const Doubles lower = load(problem_.lower + at);
        const Doubles upper = load(problem_.upper + at);
        return {min(max(wanted, lower), upper),
                (lower < wanted) & (wanted < upper) & ((rising >= 0) | (falling <= 0))};
    }

    void follow_pulls() {
        for (Index at = 0; at < width_; at += step) {
            const Response response = respond(load(rising_ + at), load(falling_ + at), at);
            store(x_ + at, response.x);
            store(weights_ + at, response.is_free ? load(inverses_ + at) : Doubles{});
        }
    }

    /// The step that is exact if the variables that are free at x stay so. After the tethers have
    /// changed, the pulls alone would say little about that.
    void step_within_piece() {
        for (Index at = 0; at < width_; at += step) {
            const Doubles x = load(x_ + at);
            const auto is_free = (load(problem_.lower + at) < x) & (x < load(problem_.upper + at)) &
                                 ((x != 0) | (load(problem_.l1 + at) == 0));
            const Doubles pull = x > 0 ? load(rising_ + at) : load(falling_ + at);
            store(x_ + at, is_free ? pull * load(inverses_ + at) : x);
            store(weights_ + at, is_free ? load(inverses_ + at) : Doubles{});
        }
        find_gradient();
        find_direction();
        advance(1);
    }

    /// The size of the terms in a hard row's product. It does not vanish with the variables in it.
    [[nodiscard]] double terms_of(Index row) const {
        Doubles terms{};
        Doubles entries{};
        Doubles values{};
        for (Index at = 0; at < width_; at += step) {
            const Doubles entry = abs(load(problem_.rows[row] + at));
            const Doubles value = abs(load(x_ + at));
            const auto is_variable = lane_numbers() < static_cast<double>(problem_.variables - at);
            terms = mul_add(entry, value, terms);
            entries = max(entries, is_variable ? entry : Doubles{});
            values = max(values, is_variable ? value : Doubles{});
        }
        return reduce(terms, plus) + 1e-6 * reduce(entries, larger) * reduce(values, larger);
    }

    /// Returns the gradient's size relative to its terms.
    double find_gradient() {
        const auto relative = [](double size, double terms) {
            return size == 0 ? 0 : size / terms;
        };
        double squares = 0;
        double hard = 0;
        for (Index i = 0; i < height_; ++i) {
            gradient_[i] = -problem_.product(i, x_);
            if (i < problem_.soft) {
                gradient_[i] -= y_[i];
                squares += gradient_[i] * gradient_[i];
            } else {
                hard += relative(abs(gradient_[i]), terms_of(i));
            }
        }
        return relative(sqrt(squares), magnitude()) + hard;
    }

    void find_direction() {
        system_.factorise(weights_);
        copy(direction_, gradient_, height_);
        system_.solve(direction_);
        problem_.combine(direction_, 0, height_, rates_);
    }

    void advance(double length) {
        for (Index i = 0; i < height_; ++i) y_[i] += length * direction_[i];
        for (Index at = 0; at < width_; at += step) {
            const Doubles change = length * load(rates_ + at);
            store(rising_ + at, load(rising_ + at) + change);
            store(falling_ + at, load(falling_ + at) + change);
        }
        largest_residual_ = max(largest_residual_, residual_norm());
    }

    /// The columns' part of how the slope has changed after a step of that length.
    [[nodiscard]] Probe probe(double length) const {
        Doubles fall{};
        Doubles curvature{};
        Bits<Doubles> is_same = Doubles{} == Doubles{};
        for (Index at = 0; at < width_; at += step) {
            const Doubles rate = load(rates_ + at);
            const Doubles before = load(x_ + at);
            const auto [x, is_free] = respond(load(rising_ + at) + length * rate,
                                              load(falling_ + at) + length * rate, at);
            const auto was_free = load(weights_ + at) > 0;
            const auto keeps_side = ((x > 0) == (before > 0)) | (load(problem_.l1 + at) == 0);
            fall = mul_add(rate, x - before, fall);
            curvature += is_free ? rate * (rate * load(inverses_ + at)) : Doubles{};
            is_same &= (is_free & was_free & keeps_side) | (x == before);
        }
        return {-reduce(fall, plus), reduce(curvature, plus), all_true(is_same)};
    }

    /// The length at which the slope vanishes, by Newton's method within a bracket. Infinite if
    /// the dual rises for ever, as it does if no point is feasible.
    double search_line(bool is_nearly_done) {
        const double first_slope = dot(direction_, gradient_, height_);
        double own_curvature = 0;
        for (Index i = 0; i < problem_.soft; ++i) own_curvature += direction_[i] * direction_[i];
        double low = 0;
        double high = infinity<double>;
        double length = 1;
        for (int turn = 0; turn < 100; ++turn) {
            const Probe columns = probe(length);
            const double slope = first_slope - length * own_curvature + columns.slope;
            if (turn == 0 && columns.is_same_piece && (is_nearly_done || slope < first_slope / 2)) {
                return 1;
            }
            if (turn == 0) ++iterations_;
            if (abs(slope) <= first_slope / 100) return length;
            (slope > 0 ? low : high) = length;
            if (high - low <= epsilon * low) return high;
            length += slope / (own_curvature + columns.curvature);
            if (low < length && length < high) continue;
            if (high == infinity<double>) {
                length = 16 * low;
            } else {
                length = high > 16 * low ? max(sqrt(low * high), high / 1024) : (low + high) / 2;
            }
        }
        return high;
    }

    /// True once the gradient is down to its rounding.
    bool maximise() {
        const double rounding = epsilon * (16 + sqrt(static_cast<double>(width_)));
        double last_error = infinity<double>;
        for (;; --steps_left_) {
            check_interrupt();
            follow_pulls();
            const double error = find_gradient();
            if (error <= 2 * epsilon || (error <= rounding && error > last_error / 4)) return true;
            if (steps_left_ == 0 || !(error < infinity<double>)) return false;
            last_error = error;
            find_direction();
            const double length = search_line(error < 1e-12);
            if (!(length < infinity<double>) || iterations_ > settings_.max_iterations)
                return false;
            advance(length);
        }
    }

    /// A multiplier is exactly 0 unless its constraint is at the limit that its sign speaks of.
    void tidy_multipliers() {
        for (Index i = 0; problem_.value_of(i) < width_; ++i) {
            const Index j = problem_.value_of(i);
            double& multiplier = y_[problem_.soft + i];
            if (x_[j] != (multiplier > 0 ? problem_.lower : problem_.upper)[j]) multiplier = 0;
        }
    }

    /// As kkt_residual, with what the hard rows pull among the terms. That is capped, lest huge
    /// multipliers of dependent rows excuse anything.
    [[nodiscard]] double measure_optimality(const double* dual, const double* pulls) const {
        const Index size = problem_.variables;
        const auto norm = [&](Index j) {
            return sqrt(problem_.norms[j] * problem_.norms[j] + problem_.l2[j]);
        };
        double magnitude = problem_.norms[size];
        double heaviest = 0;
        for (Index j = 0; j < size; ++j) {
            magnitude += norm(j) * abs(x_[j]);
            heaviest = max(heaviest, norm(j));
        }
        double worst = magnitude < 1e140 ? 0 : infinity<double>;
        for (Index j = 0; j < size; ++j) {
            const double slope = dual[j] - pulls[j];
            const double descent =
                max(x_[j] < problem_.upper[j] ? -slope : 0, x_[j] > problem_.lower[j] ? slope : 0);
            if (descent <= 0) continue;
            double hard = 0;
            for (Index i = problem_.soft; i < height_; ++i)
                hard += abs(y_[i] * problem_.rows[i][j]);
            const double own = (norm(j) > 0 ? norm(j) : heaviest) * magnitude;
            worst = max(worst, descent / (own + min(hard, 16 * heaviest * magnitude)));
        }
        return worst;
    }

    /// Checks x against the rows themselves. Spends the method's arrays.
    bool report(Index data_rows, Solution& solution) {
        const Index size = problem_.variables;
        const Index constraints = settings_.constraints.matrix.rows;
        double* dual = rising_;
        double* pulls = falling_;
        double squares = 0;
        for (Index i = 0; i < problem_.soft; ++i) {
            gradient_[i] = problem_.product(i, x_);
            if (i < data_rows) squares += gradient_[i] * gradient_[i];
        }
        tidy_multipliers();
        problem_.combine(gradient_, 0, problem_.soft, dual);
        problem_.combine(y_, problem_.soft, height_, pulls);
        for (Index j = 0; j < size; ++j) {
            dual[j] += problem_.l2[j] * x_[j];
            dual[j] += l1_slope(settings_, j, x_[j], pulls[j] - dual[j]);
        }
        const double kkt = measure_optimality(dual, pulls);
        if (!(kkt < 1e-13)) return false;
        copy(solution.x, x_, size);
        copy(solution.dual, dual, size);
        if (solution.multipliers != nullptr)
            copy(solution.multipliers, y_ + problem_.soft, constraints);
        solution.status = Status::optimal;
        solution.iterations = iterations_;
        solution.kkt = kkt;
        solution.value = sqrt(squares);
        return true;
    }

    const StackedRows& problem_;
    const Settings& settings_;
    Index height_;
    Index width_;
    double* x_;
    double* centres_;   ///< Where the tethers are tied.
    double* tethers_;   ///< Their curvatures.
    double* inverses_;  ///< 1 / (l2 + tether).
    double* rising_;    ///< The pull less l1. It has digits of its own, as it may be far smaller.
    double* falling_;   ///< The pull plus l1.
    double* rates_;     ///< How the pulls change along the direction.
    double* weights_;   ///< The inverses of the free variables, and 0 for the others.
    double* y_;
    double* gradient_;
    double* direction_;
    double* base_;
    RowSystem system_;
    double largest_residual_ = 0;
    Index steps_left_ = 0;
    Index iterations_ = 0;  ///< The steps that left their piece.
};

}  // namespace

bool PARTIALMIN_ISA::solve_by_dual(const Rows& rows, const Settings& settings, Solution& solution,
                                   Workspace& workspace) {
    StackedRows problem(rows, settings, workspace);
    return problem.measure() &&
           DualNewton(problem, settings, workspace).solve(rows.a.rows, solution);
}

}  // namespace partialmin::kernels
