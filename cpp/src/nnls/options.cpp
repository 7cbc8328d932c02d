#include "nnls/options.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/values.hpp"

namespace partialmin {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

double* read_padded(Numbers numbers, double otherwise, Index size, Workspace& workspace) {
    auto* values = workspace.take<double>(padded(size + 1));
    std::fill_n(values + padded(size + 1) - padded(1), padded(1), 0.0);
    if (numbers) {
        active_kernels().scans->to_doubles(numbers, size, values);
    } else {
        std::fill_n(values, size, otherwise);
    }
    return values;
}

/// sum(bounds) - total, less the rounding that makes ten bounds of 0.1 miss a total of 1.
double excess(const double* bounds, Index size, double total) {
    double sum = -total;
    double magnitude = std::abs(total);
    for (Index j = 0; j < size; ++j) {
        sum += bounds[j];
        magnitude += std::abs(bounds[j]);
    }
    const double rounding = static_cast<double>(size) * epsilon;
    return std::isfinite(sum) && std::abs(sum) <= rounding * magnitude ? 0 : sum;
}

}  // namespace

std::optional<Settings> read_options(const SolverOptions& options, Index size,
                                     Workspace& workspace) {
    if (!(options.l2 >= 0 && options.l2 < infinity) || options.max_iterations < 0) return {};
    Settings settings;
    settings.l2 = options.l2;
    const double* lower = settings.lower = read_padded(options.lower, 0, size, workspace);
    const double* upper = settings.upper = read_padded(options.upper, infinity, size, workspace);
    for (Index j = 0; j < size; ++j) {
        if (!(lower[j] <= upper[j] && lower[j] < infinity && upper[j] > -infinity)) return {};
    }
    if (options.start) {
        const double* start = settings.start = read_padded(options.start, 0, size, workspace);
        if (!std::all_of(start, start + size, [](double x) { return std::isfinite(x); })) return {};
    }
    if (options.total) {
        const double total = settings.total = *options.total;
        if (!std::isfinite(total)) return {};
        if (excess(lower, size, total) > 0 || excess(upper, size, total) < 0) return {};
        settings.shares = read_padded({}, 1, size, workspace);
    }
    settings.max_iterations = options.max_iterations > 0 ? options.max_iterations : 30 * size + 300;
    return settings;
}

void tidy_dual(const Settings& settings, Index size, Solution& solution) {
    if (settings.shares != nullptr || !(solution.kkt < 1e-11)) return;
    for (Index j = 0; j < size; ++j) {
        const double x = solution.x[j];
        const double most = x > settings.lower[j] ? 0 : infinity;
        const double least = x < settings.upper[j] ? 0 : -infinity;
        solution.dual[j] = std::min(std::max(solution.dual[j], least), most);
    }
}

}  // namespace partialmin
