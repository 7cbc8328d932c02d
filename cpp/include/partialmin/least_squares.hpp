// Least squares with constraints and penalties. Data is float or double, and answers are double.
#pragma once

#include <optional>
#include <tuple>

#include "partialmin/base.hpp"

namespace partialmin {
inline namespace v1 {

/// Where a solver puts its answer. The dual is optional. If it has room for one more entry per row
/// of the constraints, those get the multipliers.
struct Answer {
    Output x;
    Output dual{};
};

/// All but the slopes are optional.
struct GroupedAnswer {
    Answer slopes;
    Output intercepts{};    ///< One double per group.
    Output unidentified{};  ///< One byte per column.
};

struct BatchAnswer {
    Output x;         ///< One row per problem.
    Output rnorms;    ///< One double per problem.
    Output statuses;  ///< One byte per problem: a pm_status, which may be PM_INVALID_INPUT.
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
    const Status status = check_stop(solve(&solution));
    return {status, solution.value, solution.kkt, solution.iterations};
}

}  // namespace detail
}  // namespace v1

inline namespace v2 {

/// lower <= matrix x <= upper. A limit has one entry per row, or one for all, or is absent.
struct Constraints {
    Input matrix{};
    Input lower{};
    Input upper{};
};

/// The penalties are sum(l1 |x|) + sum(l2 x^2) / 2 + |penalty x|^2 / 2.
struct Options {
    Input lower{};                  ///< One entry per variable, or one for all. Absent means 0.
    Input upper{};                  ///< The same. Absent means infinity.
    Input start{};                  ///< A guess, feasible or not.
    std::optional<double> total{};  ///< Adds sum(x) = total.
    double l2 = 0;
    std::int64_t max_iterations = 0;  ///< 0 for the default.
    Input l1{};                       ///< One entry per variable, or one for all. Absent means 0.
    Input l2_each{};                  ///< The same, in place of `l2`.
    Input penalty{};                  ///< With a column per variable.
    Constraints constraints{};

    /// For the C functions whose names end in _sized. It points into this object.
    [[nodiscard]] pm_sized_options sized() const {
        return {.size = sizeof(pm_sized_options),
                .lower = lower.get(),
                .upper = upper.get(),
                .start = start.get(),
                .total = total ? &*total : nullptr,
                .l2 = l2,
                .max_iterations = max_iterations,
                .l1 = l1.get(),
                .l2_each = l2_each.get(),
                .penalty = penalty.get(),
                .constraints = constraints.matrix.get(),
                .constraints_lower = constraints.lower.get(),
                .constraints_upper = constraints.upper.get()};
    }

    /// The same, for those that take a pm_options. Throws if that lacks an option that is set.
    [[nodiscard]] pm_options get() const {
        for (const Input* later : {&l1, &l2_each, &penalty, &constraints.matrix}) {
            if (later->get() == nullptr) continue;
            throw std::invalid_argument("pm_options cannot hold these options; use sized()");
        }
        return {lower.get(), upper.get(),   start.get(), total ? &*total : nullptr,
                l2,          max_iterations};
    }

    /// A structured binding names the first six fields, however many follow them.
    template <std::size_t At, class Self>
        requires std::is_same_v<std::remove_cvref_t<Self>, Options>
    friend auto& get(Self&& self) {
        return std::get<At>(
            std::tie(self.lower, self.upper, self.start, self.total, self.l2, self.max_iterations));
    }
};

/// min sum w (Ax - b)^2 / 2 plus the penalties.
inline Report nnls(Input a, Input b, const Answer& answer, const Options& options = {},
                   Input weights = {}, Workspace* workspace = nullptr) {
    const pm_sized_options settings = options.sized();
    return detail::report(answer, [&](pm_solution* solution) {
        return pm_nnls_sized(a.get(), b.get(), weights.get(), &settings, solution,
                             Workspace::get(workspace));
    });
}

/// min x'Hx / 2 - c'x plus the penalties.
inline Report nnls_gram(Input h, Input c, const Answer& answer, const Options& options = {},
                        Workspace* workspace = nullptr) {
    const pm_sized_options settings = options.sized();
    return detail::report(answer, [&](pm_solution* solution) {
        return pm_nnls_gram_sized(h.get(), c.get(), &settings, solution, Workspace::get(workspace));
    });
}

/// min sum w (Z coef + intercepts[group] - p)^2 / 2 plus the penalties.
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

}  // namespace v2
}  // namespace partialmin

template <>
struct std::tuple_size<partialmin::Options> : std::integral_constant<std::size_t, 6> {};

template <std::size_t At>
struct std::tuple_element<At, partialmin::Options> {
    using type = std::remove_reference_t<decltype(get<At>(std::declval<partialmin::Options&>()))>;
};
