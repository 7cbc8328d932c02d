// Passes options as programs with older and newer headers would.
#include <partialmin/partialmin.h>

#include <cstddef>
#include <string_view>

#include "checks.hpp"

namespace {

/// min (x - 6)^2 + l2 x^2, or -1 if the options are refused.
double solve(const pm_sized_options* options) {
    const double one = 1;
    const double six = 6;
    double x = -1;
    const pm_array a = pm_vector(&one, PM_FLOAT64, 1);
    const pm_array b = pm_vector(&six, PM_FLOAT64, 1);
    const pm_array answer = pm_vector(&x, PM_FLOAT64, 1);
    pm_solution solution{&answer, nullptr, 0, 0, 0};
    const pm_status status = pm_nnls_sized(&a, &b, nullptr, options, &solution, nullptr);
    expect(status == (x < 0 ? PM_INVALID_INPUT : PM_OK));
    return x;
}

bool error_says(std::string_view words) {
    return std::string_view(pm_last_error()).find(words) != std::string_view::npos;
}

}  // namespace

int main() {
    struct {
        pm_sized_options options;
        int64_t unknown[2];
    } newer{};
    pm_sized_options& options = newer.options;
    const double four = 4;
    const pm_array upper = pm_vector(&four, PM_FLOAT64, 1);
    options.upper = &upper;
    options.l2 = 2;
    const auto solve_at = [&](int64_t size) {
        options.size = size;
        return solve(&options);
    };

    expect(near({solve(nullptr), solve_at(sizeof options)}, {6, 2}));
    expect(near({solve_at(offsetof(pm_sized_options, l2)), solve_at(8)}, {4, 6}));
    expect(near({solve_at(sizeof newer)}, {2}));
    newer.unknown[1] = 1;
    expect(solve_at(sizeof newer) == -1 && error_says("does not know"));
    expect(near({solve_at(sizeof newer - 8)}, {2}));
    for (const int64_t size : {0, -8, 12, 4104}) expect(solve_at(size) == -1 && error_says("size"));
    return conclude(pm_isa());
}
