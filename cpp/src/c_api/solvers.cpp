#include "c_api/solvers.hpp"

#include <algorithm>
#include <cstring>

namespace partialmin::c_api {

pm_status report_stop(Status status) noexcept {
    if (status == Status::optimal) return PM_OK;
    if (status == Status::unbounded)
        return report(PM_UNBOUNDED, "the objective falls without limit");
    return report(PM_ITERATION_LIMIT, "the solver reached its limit of iterations");
}

namespace {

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

}  // namespace

SolverOptions take_options(Call& call, const pm_sized_options* sized, Index size) {
    SolverOptions options;
    if (sized == nullptr) return options;
    const pm_sized_options given = resized(sized);
    const auto bound = [&](const pm_array* array) {
        const bool is_scalar = array != nullptr && array->rows == 1;
        Numbers numbers = call.optional_vector(array, is_scalar ? 1 : size,
                                               "a bound must have one entry, or one per variable");
        if (is_scalar) numbers.stride = 0;
        return numbers;
    };
    options.lower = bound(given.lower);
    options.upper = bound(given.upper);
    options.start =
        call.optional_vector(given.start, size, "the start must have one entry per variable");
    if (given.total != nullptr) options.total = *given.total;
    if (given.l2 != 0) {
        options.l2 = {&(*call.workspace().take<double>(1) = given.l2), Dtype::float64, 0};
    }
    options.max_iterations = given.max_iterations;
    const Workspace::Scope scope(call.workspace());
    require(read_options(options, size, call.workspace()).has_value(),
            "the options are unusable: no point meets the bounds and the total, the start is not "
            "finite, or l2 or the iteration limit is negative");
    return options;
}

Outputs::Outputs(Call& call, pm_solution* given, Index size)
    : scratch{call.workspace().take<double>(size), call.workspace().take<double>(size)},
      given_(present(given)),
      size_(size),
      x_(call.optional_output<double>(&present(given_.x), Dtype::float64, size,
                                      "x must have one double per variable")),
      dual_(call.optional_output<double>(given_.dual, Dtype::float64, size,
                                         "the dual must have one double per variable")) {}

pm_status Outputs::deliver(const Solution& solution) const {
    std::copy_n(solution.x, size_, x_);
    if (dual_ != nullptr) std::copy_n(solution.dual, size_, dual_);
    given_.value = solution.value;
    given_.kkt = solution.kkt;
    given_.iterations = solution.iterations;
    return report_stop(solution.status);
}

}  // namespace partialmin::c_api
