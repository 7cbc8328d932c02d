// Block pivoting: the quick way to the optimum of a well-conditioned problem with many variables.
//
// Coordinate sweeps guess which variables are free. Each round then solves for those by Cholesky's
// method, holds all that left their intervals, and frees all whose slopes point inwards. With l1,
// zero is a bound too, and a free variable keeps to one side of it.
//
// A round costs s^3 / 3 for s free variables, and a few rounds are usual. Nothing proves that they
// converge, so the end point is checked, and so is the conditioning of its free columns.
#include "base/interrupt.hpp"
#include "kernels/linalg/cholesky.hpp"
#include "kernels/nnls/feasibility.hpp"
#include "kernels/nnls/gram_model.hpp"
#include "kernels/nnls/wide.hpp"

namespace partialmin::kernels {
namespace {

class BlockPivoting {
public:
    BlockPivoting(const GramProblem& problem, const Settings& settings, Workspace& workspace)
        : problem_(problem),
          settings_(settings),
          size_(problem.gram.columns - 1),
          scales_{size_, problem.norms, problem.target_norm},
          l1_(settings.l1 != nullptr ? settings.l1 : vector(workspace)),
          x_(vector(workspace)),
          slopes_(vector(workspace)),
          tolerances_(vector(workspace)),
          change_(vector(workspace)),
          response_(vector(workspace)),
          roles_(workspace.take<Role>(size_)),
          first_roles_(workspace.take<Role>(size_)),
          free_(workspace.take<Index>(size_)),
          factor_(size_, workspace) {}

    bool solve(Solution& solution) {
        start();
        const Index most_sweeps = 6 + size_ / 48;
        for (Index sweeps = 0; sweeps < most_sweeps; ++sweeps) {
            if (sweep() == 0) break;
        }
        refresh();
        if (!pivot()) return false;

        // As many steps as a method that moves one variable at a time would need at the least.
        Index iterations = 0;
        for (Index j = 0; j < size_; ++j) iterations += roles_[j] != first_roles_[j] ? 1 : 0;
        if (iterations > settings_.max_iterations || !is_trusted()) return false;
        report(solution);
        solution.iterations = iterations;
        return true;
    }

private:
    /// A variable without l1 is free on both sides of zero.
    enum class Role : std::uint8_t { at_lower, at_upper, at_zero, free, positive, negative };

    [[nodiscard]] double* vector(Workspace& workspace) const {
        return workspace.zeros<double>(padded(size_ + 1));
    }

    [[nodiscard]] bool has_total() const { return settings_.shares != nullptr; }
    [[nodiscard]] bool is_free(Index j) const { return roles_[j] >= Role::free; }

    [[nodiscard]] Role role_at(Index j, double x) const {
        if (x == settings_.lower[j]) return Role::at_lower;
        if (x == settings_.upper[j]) return Role::at_upper;
        if (l1_[j] == 0) return Role::free;
        if (x == 0) return Role::at_zero;
        return x > 0 ? Role::positive : Role::negative;
    }

    /// The objective's slope in a free variable, without the total's part.
    [[nodiscard]] double free_slope(Index j) const {
        return slopes_[j] + (roles_[j] == Role::negative ? -l1_[j] : l1_[j]);
    }

    /// How quickly the objective falls as a held variable rises, or as it falls.
    [[nodiscard]] double rising_gain(Index j) const {
        if (x_[j] == settings_.upper[j]) return -infinity<double>;
        return multiplier_ - slopes_[j] - (x_[j] < 0 ? -l1_[j] : l1_[j]);
    }

    [[nodiscard]] double falling_gain(Index j) const {
        if (x_[j] == settings_.lower[j]) return -infinity<double>;
        return slopes_[j] + (x_[j] > 0 ? l1_[j] : -l1_[j]) - multiplier_;
    }

    /// The rounding of a long sum grows with the root of its length.
    [[nodiscard]] double tolerance(Index j) const {
        return slack_ * (tolerances_[j] + (anchor_ != no_column ? tolerances_[anchor_] : 0));
    }

    [[nodiscard]] double missing_total() const {
        return settings_.total - dot(settings_.shares, x_, size_);
    }

    void start() {
        Settings bounds = settings_;
        bounds.shares = nullptr;
        make_feasible(scales_, bounds, nullptr, x_);
        if (settings_.start != nullptr) {
            make_feasible(scales_, bounds, settings_.start, change_);
            if (scales_.magnitude(change_) <= 1e3 * scales_.magnitude(x_)) copy(x_, change_, size_);
        }
        for (Index j = 0; j < size_; ++j) first_roles_[j] = roles_[j] = role_at(j, x_[j]);
        list_free();
        refresh();
    }

    void list_free() {
        count_ = 0;
        for (Index j = 0; j < size_; ++j) {
            free_[count_] = j;
            count_ += is_free(j) ? 1 : 0;
        }
        slack_ = 2 + sqrt(static_cast<double>(count_)) / 4;
        if (has_total()) {
            anchor_ = lightest(scales_, settings_.shares, [&](Index j) { return is_free(j); });
        }
    }

    void refresh() {
        find_slopes_by_rows(problem_.gram, x_, slopes_, tolerances_);
        if (anchor_ != no_column) multiplier_ = free_slope(anchor_);
    }

    void move(Index j, double x) {
        if (x != x_[j]) add_multiple(slopes_, x - x_[j], problem_.gram[j], size_);
        x_[j] = x;
    }

    /// The weight of a penalty on missing the total, at which a sweep makes up most of the miss.
    [[nodiscard]] double total_stiffness() const {
        double compliance = 0;
        for (Index j = 0; j < size_; ++j) {
            if (is_free(j) || count_ == 0) compliance += 1 / problem_.gram[j][j];
        }
        return 4 / compliance;
    }

    /// Minimises over each variable in turn, and returns how many changed their roles. A total is
    /// approached by the method of multipliers.
    Index sweep() {
        check_interrupt();
        const double stiffness = has_total() ? total_stiffness() : 0;
        double missing = has_total() ? missing_total() : 0;
        Index changes = 0;
        for (Index j = 0; j < size_; ++j) {
            const double curvature = problem_.gram[j][j] + stiffness;
            if (!(curvature > 0)) continue;
            const double inverse = 1 / curvature;
            const double pull = x_[j] + (multiplier_ + stiffness * missing - slopes_[j]) * inverse;
            const double shrinkage = min(max(pull, -l1_[j] * inverse), l1_[j] * inverse);
            const double x = clamp(pull - shrinkage, settings_, j);
            missing -= x - x_[j];
            move(j, x);
            const Role role = role_at(j, x);
            changes += role != roles_[j] ? 1 : 0;
            roles_[j] = role;
        }
        multiplier_ += stiffness * missing;
        list_free();
        return changes + (has_total() && count_ == 0 ? 1 : 0);
    }

    bool factorise() {
        const Tile negated = factor_.start(count_);
        for (Index i = 0; i < count_; ++i) {
            const double* row = problem_.gram[free_[i]];
            double* entries = negated[i];
            for (Index at = 0; at <= i; ++at) entries[at] = -row[free_[at]];
        }
        return factor_.factorise(1e-12);
    }

    /// To the minimum over the free variables, whatever their bounds.
    void take_newton_step() {
        for (Index i = 0; i < count_; ++i) change_[i] = multiplier_ - free_slope(free_[i]);
        factor_.solve(change_);
        if (has_total()) {
            double missing = missing_total();
            double compliance = 0;
            for (Index i = 0; i < count_; ++i) response_[i] = 1;
            factor_.solve(response_);
            for (Index i = 0; i < count_; ++i) {
                missing -= change_[i];
                compliance += response_[i];
            }
            add_multiple(change_, missing / compliance, response_, count_);
        }
        for (Index i = 0; i < count_; ++i) x_[free_[i]] += change_[i];
        refresh();
    }

    /// A free variable is held if it has left its interval, or if only rounding keeps it inside.
    [[nodiscard]] Role next_role(Index j) const {
        const double least =
            roles_[j] == Role::positive ? max(settings_.lower[j], 0.0) : settings_.lower[j];
        const double most =
            roles_[j] == Role::negative ? min(settings_.upper[j], 0.0) : settings_.upper[j];
        const double margin = tolerance(j) / (8 * problem_.gram[j][j]);
        const bool is_low = x_[j] - least < most - x_[j];
        if (is_low ? x_[j] - least > margin : most - x_[j] > margin) return roles_[j];
        return role_at(j, is_low ? least : most);
    }

    /// Returns how many variables swapped roles.
    Index swap_roles() {
        Index swaps = 0;
        for (Index j = 0; j < size_; ++j) {
            if (is_free(j)) {
                roles_[j] = next_role(j);
                swaps += is_free(j) ? 0 : 1;
            } else if (max(rising_gain(j), falling_gain(j)) > tolerance(j)) {
                const bool is_positive = x_[j] == 0 ? rising_gain(j) > 0 : x_[j] > 0;
                const Role side = is_positive ? Role::positive : Role::negative;
                roles_[j] = l1_[j] == 0 ? Role::free : side;
                ++swaps;
            }
        }
        for (Index i = 0; i < count_; ++i) {
            const Index j = free_[i];
            if (roles_[j] == Role::at_lower) move(j, settings_.lower[j]);
            if (roles_[j] == Role::at_upper) move(j, settings_.upper[j]);
            if (roles_[j] == Role::at_zero) move(j, 0);
        }
        list_free();
        return swaps;
    }

    [[nodiscard]] bool is_stationary() const {
        for (Index i = 0; i < count_; ++i) {
            const Index j = free_[i];
            if (!(abs(free_slope(j) - multiplier_) <= tolerance(j))) return false;
        }
        if (!has_total()) return true;
        const double terms = Scales{size_, settings_.shares, 0}.magnitude(x_);
        // The total's rounding, which falls on the free variables, must not disturb the fit.
        return abs(missing_total()) <= 4 * slack_ * epsilon * terms &&
               terms * scales_.norms[anchor_] <= 16 * scales_.magnitude(x_);
    }

    /// True at an optimum, and then the factor is that of its free variables.
    bool pivot() {
        constexpr int most_rounds = 40;
        constexpr int most_setbacks = 4;
        Index fewest = size_ + 1;
        Index swaps = size_;
        for (int round = 0, setbacks = 0; round < most_rounds && setbacks < most_setbacks;
             ++round) {
            if (has_total() && count_ == 0) return false;
            if (swaps > 0 && !factorise()) return false;
            take_newton_step();
            swaps = swap_roles();
            if (swaps == 0 && is_stationary()) return true;
            setbacks = swaps < fewest ? 0 : setbacks + 1;
            fewest = min(fewest, swaps);
        }
        return false;
    }

    /// The norm of the inverse of the factorised block, scaled to a unit diagonal, by power steps.
    double estimate_growth() {
        std::uint64_t state = 1;
        for (Index i = 0; i < count_; ++i) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            change_[i] = static_cast<double>(state >> 11) * 0x1p-52 - 1;
        }
        double growth = 1;
        for (int turn = 0; turn < 3; ++turn) {
            for (Index i = 0; i < count_; ++i) change_[i] *= scales_.norms[free_[i]] / growth;
            factor_.solve(change_);
            double squares = 0;
            for (Index i = 0; i < count_; ++i) {
                change_[i] *= scales_.norms[free_[i]];
                squares += change_[i] * change_[i];
            }
            growth = sqrt(squares);
        }
        return growth;
    }

    /// A slope lost in rounding may still hide a gain if its column is nearly dependent, so such
    /// columns are judged along with the free ones.
    bool is_trusted() {
        const double magnitude = scales_.magnitude(x_);
        if (!(magnitude < 0x1p500)) return false;
        if (!problem_.has_fallback) return estimate_growth() < 1e11;
        const Index free_count = count_;
        const double anchor_norm = anchor_ != no_column ? scales_.norms[anchor_] : 0;
        for (Index j = 0; j < size_; ++j) {
            const double doubtful = doubtful_slope * magnitude * (scales_.norms[j] + anchor_norm);
            if (!is_free(j) && max(rising_gain(j), falling_gain(j)) > -doubtful)
                free_[count_++] = j;
        }
        // This measure is the largest over all directions, and trusted_growth that along a few.
        return (count_ == free_count || factorise()) && estimate_growth() < 10 * trusted_growth;
    }

    void report(Solution& solution) const {
        copy(solution.x, x_, size_);
        for (Index j = 0; j < size_; ++j) {
            solution.dual[j] = slopes_[j] + l1_slope(settings_, j, x_[j], multiplier_ - slopes_[j]);
        }
        solution.kkt = kkt_residual(scales_, settings_, x_, solution.dual, multiplier_,
                                    anchor_ != no_column ? scales_.norms[anchor_] : 0);
        solution.status = Status::optimal;
    }

    const GramProblem& problem_;
    const Settings& settings_;
    Index size_;
    Scales scales_;
    const double* l1_;
    double* x_;
    double* slopes_;
    double* tolerances_;
    double* change_;
    double* response_;
    Role* roles_;
    Role* first_roles_;
    Index* free_;
    Cholesky factor_;
    Index count_ = 0;
    Index anchor_ = no_column;  ///< The lightest free variable, whose slope is the multiplier.
    double multiplier_ = 0;     ///< That of the total.
    double slack_ = 1;
};

}  // namespace

bool PARTIALMIN_ISA::solve_by_blocks(const GramProblem& problem, const Settings& settings,
                                     Solution& solution, Workspace& workspace) {
    return BlockPivoting(problem, settings, workspace).solve(solution);
}

}  // namespace partialmin::kernels
