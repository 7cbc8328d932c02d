// Principal pivoting: the quick way to the optimum of a well-conditioned problem with bounds.
//
// Each variable has a known and an unknown: x and its slope if it is held, and the slope (0) and x
// if it is free. The tableau maps changes of the knowns to changes of the unknowns. A pivot takes
// the unknown that is furthest outside its interval, puts it on the edge, and swaps its role.
// That is one rank-one update, with no branch that depends on the data.
//
// The points on the way need not be feasible, and nothing proves that they converge. So the end
// point is checked against the Gram matrix itself, and ActiveSet takes over at the least doubt.
#pragma once

#include "kernels/nnls/feasibility.hpp"
#include "kernels/nnls/gram_model.hpp"

namespace partialmin::kernels {
namespace {

/// `Width` is the number of variables, rounded up to whole vectors.
template <class Width>
class Tableau {
public:
    PARTIALMIN_INLINE Tableau(const GramProblem& problem, const Settings& settings, Width width,
                              KeptTableau& kept)
        : problem_(problem),
          settings_(settings),
          size_(problem.gram.columns - 1),
          width_(width),
          memory_(kept.memory),
          is_reusable_(kept.is_reusable) {}

    /// False if in doubt, and then `solution` is untouched.
    PARTIALMIN_INLINE bool solve(Solution& solution) {
        if (!start()) return false;
        const Index most = min(settings_.max_iterations, 3 * size_ + 8);
        Index pivots = 0;
        for (Index j = most_violated(); j != no_column; j = most_violated()) {
            is_reusable_ = false;
            if (pivots++ == most || !pivot(j)) return false;
        }
        for_each_vector([&](Index at) {
            const Doubles x = load(freedom() + at) > 0 ? load(unknown() + at) : load(known() + at);
            store(known() + at, within_bounds(x, at));
        });
        double kkt = 0;
        if (!is_optimal(kkt)) {
            refine();
            if (!is_optimal(kkt)) return false;
        }
        if (!held_columns_are_trusted()) return false;
        for_each_vector([&](Index at) {
            const auto count = static_cast<int>(size_ - at);
            store_first(solution.x + at, load(known() + at), count);
            store_first(solution.dual + at, load(unknown() + at), count);
        });
        solution.status = Status::optimal;
        solution.iterations = pivots;
        solution.kkt = kkt;
        return true;
    }

private:
    // Once the pivoting is over, known() holds x and unknown() the slopes.
    [[nodiscard]] double* known() const { return memory_; }
    [[nodiscard]] double* unknown() const { return memory_ + width_; }
    [[nodiscard]] double* least() const { return memory_ + 2 * width_; }
    [[nodiscard]] double* most() const { return memory_ + 3 * width_; }
    [[nodiscard]] double* inverse_norms() const { return memory_ + 4 * width_; }
    [[nodiscard]] double* tolerances() const { return memory_ + 5 * width_; }

    /// The norm of each free column, and 0 for the others.
    [[nodiscard]] double* freedom() const { return memory_ + 6 * width_; }
    [[nodiscard]] double* column(Index j) const {
        return memory_ + (KeptTableau::vectors + j) * width_;
    }

    template <class Visitor>
    PARTIALMIN_INLINE void for_each_vector(const Visitor& visit) const {
        for (Index at = 0; at < width_; at += step) visit(at);
    }

    [[nodiscard]] PARTIALMIN_INLINE Doubles within_bounds(Doubles x, Index at) const {
        return min(max(x, load(settings_.lower + at)), load(settings_.upper + at));
    }

    /// The interval of the slopes at which x would stay where it is.
    [[nodiscard]] PARTIALMIN_INLINE Array<Doubles, 2> resting_slopes(Doubles x, Index at) const {
        return {x < load(settings_.upper + at) ? Doubles{} : splat(-infinity<double>),
                x > load(settings_.lower + at) ? Doubles{} : splat(infinity<double>)};
    }

    /// A guess only says which variables are free, and on which bound the others lie.
    [[nodiscard]] PARTIALMIN_INLINE Bits<Doubles> starts_free(Index at) const {
        if (settings_.start == nullptr) return Bits<Doubles>{};
        const Doubles guess = load(settings_.start + at);
        return load(settings_.lower + at) < guess && guess < load(settings_.upper + at);
    }

    PARTIALMIN_INLINE bool start() {
        if (!is_reusable_ || !has_starting_roles()) is_reusable_ = build();
        if (!is_reusable_) return false;
        Bits<Doubles> at_origin = Doubles{} == Doubles{};
        for_each_vector([&](Index at) {
            const Doubles guess = settings_.start ? load(settings_.start + at) : Doubles{};
            const Doubles x = within_bounds(starts_free(at) ? Doubles{} : guess, at);
            const auto [low, high] = resting_slopes(x, at).values;
            at_origin &= x == 0;
            store(known() + at, x);
            store(unknown() + at, -load(problem_.gram[size_] + at));
            store(least() + at, starts_free(at) ? load(settings_.lower + at) : low);
            store(most() + at, starts_free(at) ? load(settings_.upper + at) : high);
        });
        if (!all_true(at_origin)) find_slopes(problem_.gram, known(), unknown(), tolerances());
        if (settings_.start == nullptr) return true;
        follow_newton_step([&](Index at, Doubles change) {
            const Doubles x = load(known() + at);
            store(unknown() + at, (starts_free(at) ? x : load(unknown() + at)) - change);
            store(known() + at, starts_free(at) ? Doubles{} : x);
        });
        return true;
    }

    [[nodiscard]] PARTIALMIN_INLINE bool has_starting_roles() const {
        Bits<Doubles> same = Doubles{} == Doubles{};
        for_each_vector([&](Index at) { same &= starts_free(at) == (load(freedom() + at) > 0); });
        return all_true(same);
    }

    /// Frees the guess's variables in order, so the tableau depends on nothing but H and them.
    PARTIALMIN_INLINE bool build() {
        for_each_vector([&](Index at) {
            for (Index j = 0; j < size_; ++j) store(column(j) + at, load(problem_.gram[j] + at));
            store(inverse_norms() + at, 1 / max(load(problem_.norms + at), splat(0x1p-500)));
            store(freedom() + at, Doubles{});
        });
        const double* guess = settings_.start;
        for (Index j = 0; guess != nullptr && j < size_; ++j) {
            if (!(settings_.lower[j] < guess[j] && guess[j] < settings_.upper[j])) continue;
            if (!is_trusted(j)) return false;
            swap_roles(j, 1 / column(j)[j]);
        }
        return true;
    }

    /// Calls visit(at, change) with how far each unknown falls if the free slopes fall to 0.
    template <class Visitor>
    PARTIALMIN_INLINE void follow_newton_step(const Visitor& visit) {
        double* free_slopes = tolerances();
        for_each_vector([&](Index at) {
            store(free_slopes + at, load(freedom() + at) > 0 ? load(unknown() + at) : Doubles{});
        });
        const Tile columns{column(0), size_, size_, width_};
        for_each_vector([&](Index at) { visit(at, combine_rows(columns, free_slopes, at)); });
    }

    [[nodiscard]] PARTIALMIN_INLINE Index most_violated() const {
        // The low bits of each violation give way to its column, so one reduction finds both.
        using Integers = Bits<Doubles>;
        Integers columns = __builtin_convertvector(lane_numbers(), Integers);
        Doubles worst{};
        for_each_vector([&](Index at) {
            const Doubles value = load(unknown() + at);
            const Doubles free = load(freedom() + at);
            const Doubles violation = max(load(least() + at) - value, value - load(most() + at)) *
                                      (free > 0 ? free : load(inverse_norms() + at));
            const Integers bits = __builtin_bit_cast(Integers, violation) & ~column_bits;
            worst = max(worst, __builtin_bit_cast(Doubles, bits | columns));
            columns += step;
        });
        const double winner = reduce(worst, larger);
        if (!(winner > max(epsilon * problem_.target_norm, 0x1p-900))) return no_column;
        return __builtin_bit_cast(Index, winner) & column_bits;
    }

    /// GramModel's test of a held column.
    [[nodiscard]] PARTIALMIN_INLINE bool is_trusted(Index j) const {
        Doubles squares{};
        for_each_vector([&](Index at) {
            const Doubles error = load(column(j) + at) * load(freedom() + at);
            squares = mul_add(error, error, squares);
        });
        const double squared_noise = problem_.norms[j] * problem_.norms[j] + reduce(squares, plus);
        return squared_noise < trusted_growth * column(j)[j];
    }

    PARTIALMIN_INLINE bool pivot(Index j) {
        const bool was_free = freedom()[j] > 0;
        if (!was_free && !is_trusted(j)) return false;
        const double inverse = 1 / column(j)[j];
        const double edge = was_free ? clamp(unknown()[j], settings_, j) : 0;
        const double change = (edge - unknown()[j]) * inverse;
        const double released = known()[j] + change;
        for_each_vector([&](Index at) {
            const auto here = lane_numbers() == static_cast<double>(j - at);
            const auto set = [&](double* values, Doubles own, Doubles others) {
                store(values + at, here ? own : others);
            };
            const auto [low, high] = resting_slopes(splat(edge), at).values;
            set(unknown(), splat(released),
                mul_add(splat(change), load(column(j) + at), load(unknown() + at)));
            set(known(), splat(edge), load(known() + at));
            set(least(), was_free ? low : load(settings_.lower + at), load(least() + at));
            set(most(), was_free ? high : load(settings_.upper + at), load(most() + at));
        });
        swap_roles(j, inverse);
        return true;
    }

    PARTIALMIN_INLINE void swap_roles(Index j, double inverse) {
        const Index own = vector_start(j);
        const auto here = lane_numbers() == static_cast<double>(j % step);
        const Doubles before = load(freedom() + own);
        const Doubles swapped = before > 0 ? Doubles{} : load(problem_.norms + own);
        store(freedom() + own, here ? swapped : before);
        // Row j supplies the multipliers, so the vector that holds it is updated last.
        for_each_vector([&](Index at) {
            if (at != own) eliminate(j, at, inverse, Bits<Doubles>{});
        });
        eliminate(j, own, inverse, here);
    }

    PARTIALMIN_INLINE void eliminate(Index j, Index at, double inverse, Bits<Doubles> here) {
        const Doubles ratios = here ? splat(inverse) : load(column(j) + at) * inverse;
#pragma GCC unroll 4
        for (Index other = 0; other < size_; ++other) {
            double* entries = column(other);
            const Doubles kept = here ? Doubles{} : load(entries + at);
            store(entries + at, mul_add(splat(entries[j]), -ratios, kept));
        }
        store(column(j) + at, ratios);
    }

    PARTIALMIN_INLINE bool is_optimal(double& kkt) {
        find_slopes(problem_.gram, known(), unknown(), tolerances());
        Bits<Doubles> within_rounding = Doubles{} == Doubles{};
        Doubles worst{};
        for_each_vector([&](Index at) {
            const Doubles slope = load(unknown() + at);
            const auto [low, high] = resting_slopes(load(known() + at), at).values;
            const Doubles descent = max(low - slope, slope - high);
            within_rounding &= descent <= load(tolerances() + at);
            worst = max(worst, descent * load(inverse_norms() + at));
        });
        magnitude_ = Scales{size_, problem_.norms, problem_.target_norm}.magnitude(known());
        kkt = reduce(worst, larger) / (magnitude_ > 0 ? magnitude_ : 1);
        return all_true(within_rounding) && magnitude_ < 0x1p500;
    }

    /// One Newton step on the free variables, whose block of the tableau is the inverse of H's.
    void refine() {
        follow_newton_step([&](Index at, Doubles change) {
            const Doubles x = load(known() + at);
            store(known() + at, load(freedom() + at) > 0 ? within_bounds(x - change, at) : x);
        });
    }

    /// A slope lost in rounding may still hide a gain, if its column is nearly dependent.
    [[nodiscard]] PARTIALMIN_INLINE bool held_columns_are_trusted() const {
        const double doubtful = doubtful_slope * magnitude_;
        Bits<Doubles> clear = Doubles{} == Doubles{};
        for_each_vector([&](Index at) {
            clear &= (load(freedom() + at) > 0) |
                     (load(least() + at) < 0 && load(most() + at) > 0) |
                     (abs(load(unknown() + at)) * load(inverse_norms() + at) > doubtful);
        });
        if (all_true(clear)) return true;
        for (Index j = 0; j < size_; ++j) {
            const bool in_doubt = abs(unknown()[j]) * inverse_norms()[j] <= doubtful;
            if (in_doubt && freedom()[j] == 0 && !is_trusted(j)) return false;
        }
        return true;
    }

    static constexpr Index column_bits = 255;

    const GramProblem& problem_;
    const Settings& settings_;
    Index size_;
    Width width_;
    double* memory_;
    bool& is_reusable_;
    double magnitude_ = 0;
};

/// False if the problem is not one for pivoting, and then `solution` is untouched.
inline bool solve_by_pivoting(const GramProblem& problem, const Settings& settings,
                              Solution& solution, Workspace& workspace) {
    const Index size = problem.gram.columns - 1;
    if (settings.shares != nullptr || size == 0 || size > KeptTableau::most_variables) return false;
    const Index width = vector_start(size + step - 1);
    KeptTableau fresh;
    if (problem.kept == nullptr) fresh.memory = workspace.take<double>(KeptTableau::doubles(size));
    KeptTableau& kept = problem.kept != nullptr ? *problem.kept : fresh;
    const auto solve = [&](auto fixed_width) {
        return Tableau(problem, settings, fixed_width, kept).solve(solution);
    };
    return width == padded(1) ? solve(std::integral_constant<Index, padded(1)>{}) : solve(width);
}

}  // namespace
}  // namespace partialmin::kernels
