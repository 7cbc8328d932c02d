#include "c_api/solvers.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <span>

namespace partialmin::c_api {

namespace {

/// Names the first few rows that have a multiplier, and allocates nothing.
pm_status report_conflict(std::span<const double> multipliers) noexcept {
    constexpr int most_named = 20;
    thread_local std::array<char, 128 + 24 * most_named> text;
    std::size_t length = 0;
    const auto append = [&](const char* words) {
        length += std::snprintf(&text.at(length), text.size() - length, "%s", words);
    };
    append(
        "no point is feasible: given the bounds and any total, these rows of the constraints "
        "conflict:");
    int named = 0;
    for (std::size_t row = 0; row < multipliers.size() && named <= most_named; ++row) {
        if (multipliers[row] == 0) continue;
        std::array<char, 24> number{};
        std::snprintf(number.data(), number.size(), "%s %zu", named > 0 ? "," : "", row);
        append(named++ < most_named ? number.data() : " and more");
    }
    return report(PM_INFEASIBLE, text.data());
}

/// The caller's struct at this version's size.
pm_sized_options resized(const pm_sized_options* given) {
    // A smaller object is no pm_sized_options, so only its bytes may be read.
    const auto* bytes = reinterpret_cast<const char*>(given);
    Index size = 0;
    std::memcpy(&size, bytes, sizeof size);
    require(size >= 8 && size <= 4096 && size % 8 == 0,
            "the size of the options must be sizeof(pm_sized_options)");
    pm_sized_options known{};
    const Index shared = std::min<Index>(size, sizeof known);
    std::memcpy(&known, bytes, shared);
    require(std::all_of(bytes + shared, bytes + size, [](char byte) { return byte == 0; }),
            "an option is set that this version of the library does not know");
    return known;
}

/// A vector with an entry per variable is one row.
Matrix rows_over_variables(Call& call, const pm_array* array, Index size, const char* message) {
    if (array == nullptr) return {};
    const Matrix matrix = call.read(array, message);
    if (matrix.columns == size) return matrix;
    require(matrix.columns == 1 && matrix.rows == size, message);
    return as_row(matrix.column(0), size);
}

Numbers take_l2(Call& call, const pm_sized_options& given, Index size) {
    if (given.l2 == 0) {
        return one_or_each(call, given.l2_each, size,
                           "l2 must have one entry, or one per variable");
    }
    require(given.l2_each == nullptr, "l2 must be 0 if l2_each is given");
    auto* scalar = call.workspace().take<double>(1);
    *scalar = given.l2;
    return {scalar, Dtype::float64, 0};
}

ConstraintOptions take_constraints(Call& call, const pm_sized_options& given, Index size) {
    if (given.constraints == nullptr) {
        require(given.constraints_lower == nullptr && given.constraints_upper == nullptr,
                "the constraints have limits, but no matrix");
        return {};
    }
    const Matrix matrix = rows_over_variables(call, given.constraints, size,
                                              "the constraints must have one column per variable");
    const char* rule = "a limit of the constraints must have one entry, or one per row";
    return {matrix, one_or_each(call, given.constraints_lower, matrix.rows, rule),
            one_or_each(call, given.constraints_upper, matrix.rows, rule)};
}

/// For options that the core has refused. Shows it one kind at a time.
const char* fault_of(const SolverOptions& options, Index size, Workspace& workspace) {
    const auto refuses = [&](auto field) {
        SolverOptions alone;
        alone.*field = options.*field;
        return !read_options(alone, size, workspace);
    };
    if (refuses(&SolverOptions::l1)) {
        return "the options are unusable: l1 must be finite and not negative";
    }
    if (refuses(&SolverOptions::l2)) {
        return "the options are unusable: l2 must be finite and not negative";
    }
    if (refuses(&SolverOptions::penalty)) {
        return "the options are unusable: the penalty must be finite";
    }
    if (refuses(&SolverOptions::constraints)) {
        return "the options are unusable: the constraints' matrix must be finite, and each row's "
               "limits must be in order, not NaN, and infinite only outwards";
    }
    return "the options are unusable: no point meets the bounds and the total, the start is not "
           "finite, or the iteration limit is negative";
}

}  // namespace

Numbers one_or_each(Call& call, const pm_array* array, Index size, const char* message) {
    const bool is_scalar = array != nullptr && array->rows == 1;
    Numbers numbers = call.optional_vector(array, is_scalar ? 1 : size, message);
    if (is_scalar) numbers.stride = 0;
    return numbers;
}

SolverOptions take_options(Call& call, const pm_sized_options* sized, Index size) {
    SolverOptions options;
    if (sized == nullptr) return options;
    const pm_sized_options given = resized(sized);
    const char* bound_rule = "a bound must have one entry, or one per variable";
    options.lower = one_or_each(call, given.lower, size, bound_rule);
    options.upper = one_or_each(call, given.upper, size, bound_rule);
    options.start =
        call.optional_vector(given.start, size, "the start must have one entry per variable");
    if (given.total != nullptr) options.total = *given.total;
    options.constraints = take_constraints(call, given, size);
    options.l1 = one_or_each(call, given.l1, size, "l1 must have one entry, or one per variable");
    options.l2 = take_l2(call, given, size);
    options.penalty = rows_over_variables(call, given.penalty, size,
                                          "the penalty must have one column per variable");
    options.max_iterations = given.max_iterations;
    const Workspace::Scope scope(call.workspace());
    if (!read_options(options, size, call.workspace())) {
        throw Invalid{fault_of(options, size, call.workspace())};
    }
    return options;
}

pm_status report_stop(const Solution& solution, Index constraints) noexcept {
    if (solution.status == Status::optimal) return PM_OK;
    if (solution.status == Status::infeasible) {
        return report_conflict({solution.multipliers, static_cast<std::size_t>(constraints)});
    }
    if (solution.status == Status::unbounded)
        return report(PM_UNBOUNDED, "the objective falls without limit");
    return report(PM_ITERATION_LIMIT, "the solver reached its limit of iterations");
}

Outputs::Outputs(Call& call, pm_solution* given, Index size, Index constraints)
    : scratch{call.workspace().take<double>(size), call.workspace().take<double>(size)},
      given_(present(given)),
      size_(size),
      constraints_(constraints),
      dual_size_(given_.dual != nullptr && given_.dual->rows > size ? size + constraints : size),
      x_(call.optional_output<double>(&present(given_.x), Dtype::float64, size,
                                      "x must have one double per variable")),
      dual_(call.optional_output<double>(given_.dual, Dtype::float64, dual_size_,
                                         "the dual must have one double per variable, and may "
                                         "have one more for each row of the constraints")) {
    if (constraints > 0) scratch.multipliers = call.workspace().take<double>(constraints);
}

pm_status Outputs::deliver(const Solution& solution) const {
    std::copy_n(solution.x, size_, x_);
    if (dual_ != nullptr) std::copy_n(solution.dual, size_, dual_);
    if (dual_size_ > size_) std::copy_n(solution.multipliers, constraints_, dual_ + size_);
    given_.value = solution.value;
    given_.kkt = solution.kkt;
    given_.iterations = solution.iterations;
    return report_stop(solution, constraints_);
}

}  // namespace partialmin::c_api
