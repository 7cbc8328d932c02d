// Least squares with bounds. Data is float or double, and answers are double.
#pragma once

#include <optional>

#include "partialmin/base.hpp"

namespace partialmin {
inline namespace v1 {

struct Options {
    Input lower{};                  ///< One entry per variable, or one for all. Absent means 0.
    Input upper{};                  ///< The same. Absent means infinity.
    Input start{};                  ///< A guess, feasible or not.
    std::optional<double> total{};  ///< Adds sum(x) = total.
    double l2 = 0;
    std::int64_t max_iterations = 0;  ///< 0 for the default.

    /// For the C functions whose names end in _sized. It points into this object.
    [[nodiscard]] pm_sized_options sized() const {
        return {sizeof(pm_sized_options),  lower.get(), upper.get(),   start.get(),
                total ? &*total : nullptr, l2,          max_iterations};
    }

    /// The same, for those that take a pm_options.
    [[nodiscard]] pm_options get() const {
        return {lower.get(), upper.get(),   start.get(), total ? &*total : nullptr,
                l2,          max_iterations};
    }
};

/// Where a solver puts its answer. The dual is optional.
struct Answer {
    Output x;
    Output dual{};
};

struct Report {
    Status status;
    double value;  ///< The residual norm, or for nnls_gram the objective.
    double kkt;    ///< A scale-free optimality residual, near 1e-16 at an optimum.
    std::int64_t iterations;
};

namespace detail {

template <class Solve>
Report report(const Answer& answer, const Solve& solve) {
    pm_solution solution{answer.x.get(), answer.dual.get(), 0, 0, 0};
    const Status status = check(solve(&solution));
    return {status, solution.value, solution.kkt, solution.iterations};
}

}  // namespace detail

/// min sum w (Ax - b)^2 + l2 |x|^2.
inline Report nnls(Input a, Input b, const Answer& answer, const Options& options = {},
                   Input weights = {}, Workspace* workspace = nullptr) {
    const pm_sized_options settings = options.sized();
    return detail::report(answer, [&](pm_solution* solution) {
        return pm_nnls_sized(a.get(), b.get(), weights.get(), &settings, solution,
                             Workspace::get(workspace));
    });
}

/// min x'(H + l2 I)x / 2 - c'x.
inline Report nnls_gram(Input h, Input c, const Answer& answer, const Options& options = {},
                        Workspace* workspace = nullptr) {
    const pm_sized_options settings = options.sized();
    return detail::report(answer, [&](pm_solution* solution) {
        return pm_nnls_gram_sized(h.get(), c.get(), &settings, solution, Workspace::get(workspace));
    });
}

/// All but the slopes are optional.
struct GroupedAnswer {
    Answer slopes;
    Output intercepts{};    ///< One double per group.
    Output unidentified{};  ///< One byte per column.
};

/// min sum w (Z coef + intercepts[group] - p)^2 + l2 |coef|^2.
inline Report grouped_nnls(Input z, Input p, const Groups& groups, const GroupedAnswer& answer,
                           const Options& options = {}, Input weights = {},
                           Workspace* workspace = nullptr) {
    const pm_sized_options settings = options.sized();
    return detail::report(answer.slopes, [&](pm_solution* solution) {
        return pm_grouped_nnls_sized(z.get(), p.get(), groups.get(), weights.get(), &settings,
                                     solution, answer.intercepts.get(), answer.unidentified.get(),
                                     Workspace::get(workspace));
    });
}

struct BatchAnswer {
    Output x;         ///< One row per problem.
    Output rnorms;    ///< One double per problem.
    Output statuses;  ///< One byte per problem: a pm_status, which may be PM_INVALID_INPUT.
};

/// One problem per row of `targets`. Their matrices lie `stride` elements apart; 0 shares one.
inline void nnls_batch(Input a, std::int64_t stride, Input targets, const BatchAnswer& answer,
                       const Options& options = {}, Input weights = {},
                       Workspace* workspace = nullptr) {
    const pm_sized_options settings = options.sized();
    detail::check(pm_nnls_batch_sized(a.get(), stride, targets.get(), weights.get(), &settings,
                                      answer.x.get(), answer.rnorms.get(), answer.statuses.get(),
                                      Workspace::get(workspace)));
}

/// A copy of one matrix, for many targets. Each solve starts from the last answer.
/// A thread that finds it in use gets std::runtime_error.
class Nnls {
public:
    explicit Nnls(Input a, const Options& options = {}, Input weights = {})
        : Nnls(a.get(), weights.get(), options.sized()) {}

    Report solve(Input b, const Answer& answer, Workspace* workspace = nullptr) {
        return detail::report(answer, [&](pm_solution* solution) {
            return pm_solver_solve(handle_.get(), b.get(), solution, Workspace::get(workspace));
        });
    }

private:
    Nnls(const pm_array* a, const pm_array* weights, const pm_sized_options& options)
        : handle_(detail::create(pm_solver_create_sized, pm_solver_destroy, a, weights, &options)) {
    }

    detail::Owner<pm_solver> handle_;
};

}  // namespace v1
}  // namespace partialmin
