// The quick way to the optimum of a well-conditioned problem with linear rows or l1: the dual
// method of Goldfarb and Idnani, on a tableau.
//
// Each quantity has a known and an unknown: its value and its slope if it is held, and its slope
// and its value if it is free. The tableau maps changes of the knowns to changes of the unknowns.
// First every held quantity with the wrong slope is freed. Then each free one that lies beyond an
// edge is pushed back by raising its slope, which frees any held one whose slope gives way. The
// objective only rises, so in exact arithmetic no state comes twice. A step costs O((k + rows)^2).
//
// Rounding builds up in a tableau. So the end point must pass a Certificate, and at the least
// doubt, or if the problem seems infeasible, the caller turns to ConstrainedActiveSet.
#pragma once

#include "base/interrupt.hpp"
#include "kernels/nnls/certificate.hpp"
#include "kernels/nnls/feasibility.hpp"
#include "kernels/nnls/gram_model.hpp"

namespace partialmin::kernels {
namespace {

class DualTableau {
public:
    /// With many rows, most of a tableau would be idle.
    static bool suits(const Region& region) {
        return region.size() > 0 && region.quantities() <= index_bits &&
               region.rows().rows <= 3 * region.size() + 64;
    }

    DualTableau(const GramProblem& problem, const Region& region, const Settings& settings,
                Workspace& workspace)
        : problem_(problem),
          region_(region),
          settings_(settings),
          size_(region.size()),
          count_(region.quantities()),
          width_(vector_start(count_ + step - 1)),
          stride_(padded(count_ + 1)),
          // A Gram matrix that is all there is must be solved as it stands.
          trusted_growth_(problem.has_fallback ? trusted_growth : 1e9),
          vectors_(workspace.zeros<double>(vector_count * stride_)),
          columns_(workspace.zeros<double>(count_ * width_)),
          certificate_(region, workspace) {}

    /// False if in doubt, and then `solution` is untouched.
    bool solve(Solution& solution) {
        if (!start()) return false;
        const Index most = min(settings_.max_iterations, 6 * count_ + 16);
        for (Index q = most_violated<true>(); q != no_column; q = most_violated<true>()) {
            if (++pivots_ > most || !release(q, unknown()[q] < least()[q])) return false;
        }
        for (Index q = most_violated<false>(); q != no_column; q = most_violated<false>()) {
            if (!push_back(q, most)) return false;
        }
        for (int refinements = 0; !is_optimal(); ++refinements) {
            if (refinements == 2) return false;
            refine();
        }
        if (!is_beyond_doubt()) return false;
        certificate_.report(solution);
        solution.status = Status::optimal;
        solution.iterations = pivots_;
        return true;
    }

private:
    using Integers = Bits<Doubles>;

    static constexpr Index index_bits = 1023;
    static constexpr Index vector_count = 12;

    /// A rate below this, between quantities in their own units, counts as 0.
    static constexpr double least_rate = 1e-10;

    [[nodiscard]] double* known() const { return vectors_; }
    [[nodiscard]] double* unknown() const { return vectors_ + stride_; }
    [[nodiscard]] double* least() const { return vectors_ + 2 * stride_; }
    [[nodiscard]] double* most() const { return vectors_ + 3 * stride_; }

    /// A value times its norm, and a slope over it, are in the units of the residual.
    [[nodiscard]] double* norms() const { return vectors_ + 4 * stride_; }

    /// The norm of each free quantity, and 0 for the others.
    [[nodiscard]] double* freedom() const { return vectors_ + 5 * stride_; }

    /// The reciprocal norm of each held quantity, and 0 for the others.
    [[nodiscard]] double* holding() const { return vectors_ + 6 * stride_; }
    [[nodiscard]] double* x() const { return vectors_ + 7 * stride_; }
    [[nodiscard]] double* gradient() const { return vectors_ + 8 * stride_; }
    [[nodiscard]] double* gradient_scales() const { return vectors_ + 9 * stride_; }
    [[nodiscard]] double* multipliers() const { return vectors_ + 10 * stride_; }
    [[nodiscard]] double* scratch() const { return vectors_ + 11 * stride_; }
    [[nodiscard]] double* column(Index q) const { return columns_ + q * width_; }
    [[nodiscard]] bool is_free(Index q) const { return freedom()[q] > 0; }

    /// Holds the variables and frees the rows. A guess then says which of them swap roles.
    bool start() {
        const double* guess = settings_.start;
        for (Index j = 0; j < size_; ++j) {
            const bool stays = guess != nullptr && region_.is_edge(j, guess[j]);
            x()[j] = region_.clamp(j, stays ? guess[j] : 0);
            norms()[j] = max(problem_.norms[j], 0x1p-250);
            copy(column(j), problem_.gram[j], size_);
            set_held(j, x()[j]);
        }
        find_slopes(problem_.gram, x(), gradient(), gradient_scales());
        copy(unknown(), gradient(), size_);
        for (Index q = size_; q < count_; ++q) add_row(q);
        if (guess == nullptr) return true;

        for (Index j = 0; j < size_; ++j) {
            if (region_.is_edge(j, guess[j])) continue;
            if (!is_trusted(j)) return false;
            move_to(j, -region_.l1_slope(j, guess[j], true));
            swap_roles(j);
            set_free(j, guess[j], true);
        }
        for (Index q = size_; q < count_; ++q) {
            const double limit = region_.limit_met(q - size_, guess);
            if (!__builtin_isnan(limit) && can_move(q)) hold(q, limit);
        }
        return true;
    }

    void add_row(Index q) {
        const double* row = region_.rows()[q - size_];
        Doubles squares{};
        for (Index at = 0; at < size_; at += step) {
            const Doubles ratio = load(row + at) / max(load(problem_.norms + at), splat(0x1p-250));
            squares = mul_add(ratio, ratio, squares);
            store(column(q) + at, -load(row + at));
        }
        for (Index j = 0; j < size_; ++j) column(j)[q] = row[j];
        norms()[q] = 1 / max(sqrt(reduce(squares, plus)), 0x1p-250);
        unknown()[q] = dot(row, x(), size_);
        set_free(q, 0, true);
    }

    void set_held(Index q, double value) {
        const Interval slopes = region_.resting_slopes(q, value);
        known()[q] = value;
        least()[q] = slopes.least;
        most()[q] = slopes.most;
        freedom()[q] = 0;
        holding()[q] = 1 / norms()[q];
    }

    void set_free(Index q, double from, bool above) {
        const Interval values = region_.stretch(q, from, above);
        known()[q] = -region_.l1_slope(q, from, above);
        least()[q] = values.least;
        most()[q] = values.most;
        freedom()[q] = norms()[q];
        holding()[q] = 0;
    }

    /// The low bits of each score give way to its quantity, so that one reduction finds both.
    static Doubles labelled(Doubles scores, Index at) {
        const Integers quantities = __builtin_convertvector(lane_numbers(), Integers) + at;
        return __builtin_bit_cast(
            Doubles, (__builtin_bit_cast(Integers, scores) & ~index_bits) | quantities);
    }

    static Index label_of(double score) { return __builtin_bit_cast(Index, score) & index_bits; }

    /// Of the held quantities or of the free ones, that whose unknown is furthest out.
    template <bool Held>
    [[nodiscard]] Index most_violated() const {
        Doubles worst{};
        Doubles size = splat(Held ? problem_.target_norm : 0);
        for (Index at = 0; at < width_; at += step) {
            const Doubles value = load(unknown() + at);
            const Doubles weight = load((Held ? holding() : freedom()) + at);
            const Doubles excess = max(load(least() + at) - value, value - load(most() + at));
            worst = max(worst, labelled(max(Doubles{}, excess) * weight, at));
            size = max(size, abs(value) * weight);
        }
        const double winner = reduce(worst, larger);
        const double rounding = (Held ? 1 : 8) * epsilon * reduce(size, larger);
        return winner > max(rounding, 0x1p-900) ? label_of(winner) : no_column;
    }

    /// GramModel's test of the direction along which a held quantity would move.
    [[nodiscard]] bool is_trusted(Index q) const {
        Doubles squares{};
        for (Index at = 0; at < size_; at += step) {
            const Doubles error = load(column(q) + at) * load(freedom() + at);
            const auto is_variable = lane_numbers() < static_cast<double>(size_ - at);
            squares += is_variable ? error * error : Doubles{};
        }
        const double own = q < size_ ? norms()[q] * norms()[q] : 0;
        return own + reduce(squares, plus) < trusted_growth_ * column(q)[q];
    }

    /// Whether a free quantity is independent of the held ones.
    [[nodiscard]] bool can_move(Index q) const {
        return column(q)[q] * norms()[q] * norms()[q] > least_rate;
    }

    void change_known(Index q, double change) {
        for (Index at = 0; at < width_; at += step) {
            store(unknown() + at,
                  mul_add(splat(change), load(column(q) + at), load(unknown() + at)));
        }
        known()[q] += change;
    }

    void move_to(Index q, double target) {
        change_known(q, (target - unknown()[q]) / column(q)[q]);
    }

    /// Frees a held quantity to rise or to fall.
    bool release(Index q, bool rises) {
        if (!is_trusted(q)) return false;
        const double edge = known()[q];
        move_to(q, rises ? least()[q] : most()[q]);
        swap_roles(q);
        set_free(q, edge, rises);
        return true;
    }

    void hold(Index q, double edge) {
        move_to(q, edge);
        swap_roles(q);
        set_held(q, edge);
    }

    /// Brings a free quantity back to the edge that it has passed, or frees it beyond a kink.
    bool push_back(Index q, Index most_pivots) {
        const bool rises = unknown()[q] < least()[q];
        const double sign = rises ? 1 : -1;
        const double edge = rises ? least()[q] : most()[q];
        const Interval slopes = region_.resting_slopes(q, edge);
        while (++pivots_ <= most_pivots) {
            const double to_edge =
                can_move(q) ? sign * (edge - unknown()[q]) / column(q)[q] : infinity<double>;
            const double to_kink = sign * ((rises ? slopes.most : slopes.least) - known()[q]);
            const Index blocker = first_to_give_way(q, sign, min(to_edge, to_kink));
            if (blocker != no_column) {
                const double rate = sign * column(q)[blocker];
                const double gap = (rate > 0 ? most() : least())[blocker] - unknown()[blocker];
                change_known(q, sign * max(gap / rate, 0.0));
                if (!release(blocker, rate < 0)) return false;
            } else if (to_kink < to_edge) {
                change_known(q, sign * to_kink);
                set_free(q, edge, !rises);
                return true;
            } else {
                if (to_edge < infinity<double>) hold(q, edge);
                return to_edge < infinity<double>;
            }
        }
        return false;
    }

    /// The held quantity whose slope first leaves its interval as q's changes by up to `length`.
    [[nodiscard]] Index first_to_give_way(Index q, double sign, double length) const {
        const double least_pull = least_rate / norms()[q];
        Doubles urgency{};  // The reciprocal of the length.
        for (Index at = 0; at < width_; at += step) {
            const Doubles rate = sign * load(column(q) + at);
            const Doubles slope = load(unknown() + at);
            const Doubles gap = rate > 0 ? load(most() + at) - slope : slope - load(least() + at);
            const auto is_pulled = abs(rate) * load(holding() + at) > least_pull;
            const Doubles score = is_pulled ? abs(rate) / max(gap, splat(0x1p-600)) : Doubles{};
            urgency = max(urgency, labelled(score, at));
        }
        const double winner = reduce(urgency, larger);
        return winner > 0x1p-900 && winner * length > 1 ? label_of(winner) : no_column;
    }

    /// The unknown takes the known's value. The caller sets the new known.
    void swap_roles(Index q) {
        if (count_ >= 128) check_interrupt();
        double* pivot = column(q);
        const double inverse = 1 / pivot[q];
        unknown()[q] = known()[q];
        double* factors = scratch();
        for (Index other = 0; other < count_; ++other) factors[other] = -column(other)[q] * inverse;
        for (Index other = 0; other < count_; ++other) {
            if (other == q) continue;
            double* entries = column(other);
            const Doubles factor = splat(factors[other]);
            for (Index at = 0; at < width_; at += step) {
                store(entries + at, mul_add(factor, load(pivot + at), load(entries + at)));
            }
            entries[q] = factors[other];
        }
        for (Index at = 0; at < width_; at += step) store(pivot + at, load(pivot + at) * inverse);
        pivot[q] = inverse;
    }

    [[nodiscard]] double within_interval(Index q) const {
        return min(max(unknown()[q], least()[q]), most()[q]);
    }

    bool is_optimal() {
        for (Index j = 0; j < size_; ++j) x()[j] = is_free(j) ? within_interval(j) : known()[j];
        magnitude_ = Scales{size_, problem_.norms, problem_.target_norm}.magnitude(x());
        for (Index j = 0; j < size_; ++j) {
            // Refining never quite reaches a zero that the rows force.
            if (is_free(j) && abs(x()[j]) * norms()[j] < 1e-26 * magnitude_) {
                x()[j] = region_.clamp(j, 0);
            }
        }
        double* sizes = scratch();
        for (Index q = size_; q < count_; ++q) {
            multipliers()[q - size_] = is_free(q) ? 0 : within_interval(q);
            sizes[q - size_] = abs(multipliers()[q - size_]);
        }
        find_slopes(problem_.gram, x(), gradient(), gradient_scales());
        for (Index at = 0; at < size_; at += step) {
            store(gradient_scales() + at, load(problem_.norms + at) * magnitude_);
        }
        const Evidence evidence{x(), x(), gradient(), gradient_scales(), multipliers(), sizes};
        return certificate_.check(evidence) <= 8 * epsilon && magnitude_ < 0x1p500;
    }

    /// One Newton step, from the errors that the certificate found in the knowns.
    void refine() {
        double* errors = scratch();
        for (Index q = 0; q < count_; ++q) {
            const bool is_variable = q < size_;
            const double value = is_variable ? x()[q] : certificate_.row_values()[q - size_];
            const double slope = is_variable ? certificate_.slopes()[q] : multipliers()[q - size_];
            errors[q] = (is_free(q) ? slope : value) - known()[q];
            unknown()[q] = is_free(q) ? value : slope;
        }
        const Tile columns{columns_, count_, count_, width_};
        for (Index at = 0; at < width_; at += step) {
            store(unknown() + at, load(unknown() + at) - combine_rows(columns, errors, at));
        }
    }

    /// Huge multipliers that cancel would pass any check. And a slope lost in rounding may still
    /// hide a gain, if its direction is nearly flat.
    [[nodiscard]] bool is_beyond_doubt() const {
        for (Index j = 0; j < size_; ++j) {
            const double own_terms = gradient_scales()[j] + region_.l1(j);
            if (is_free(j) && certificate_.pulls()[j] > 1e3 * own_terms) return false;
        }
        for (Index q = 0; problem_.has_fallback && q < count_; ++q) {
            const double margin = min(unknown()[q] - least()[q], most()[q] - unknown()[q]);
            const bool is_doubtful = margin * holding()[q] <= doubtful_slope * magnitude_;
            if (!is_free(q) && is_doubtful && !is_trusted(q)) return false;
        }
        return true;
    }

    const GramProblem& problem_;
    const Region& region_;
    const Settings& settings_;
    Index size_;
    Index count_;
    Index width_;
    Index stride_;
    double trusted_growth_;
    double* vectors_;
    double* columns_;
    Certificate certificate_;
    Index pivots_ = 0;
    double magnitude_ = 0;
};

}  // namespace
}  // namespace partialmin::kernels
