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

bool are_intervals(const double* lower, const double* upper, Index size) {
    for (Index j = 0; j < size; ++j) {
        if (!(lower[j] <= upper[j] && lower[j] < infinity && upper[j] > -infinity)) return false;
    }
    return true;
}

/// Leaves `strengths` null if they are all 0. False if one is negative or not finite.
bool read_strengths(Numbers given, Index size, const double*& strengths, Workspace& workspace) {
    if (!given) return true;
    const double* values = read_padded(given, 0, size, workspace);
    if (std::any_of(values, values + size, [](double x) { return x != 0; })) strengths = values;
    return std::all_of(values, values + size, [](double x) { return x >= 0 && x < infinity; });
}

/// A copy in a tile of so many columns. Empty if an entry is not finite.
std::optional<Tile> read_matrix(Matrix given, Index columns, Workspace& workspace) {
    const Tile copy = workspace.zero_tile(given.rows, columns);
    for (Index i = 0; i < given.rows; ++i) {
        active_kernels().scans->to_doubles(given.row(i), given.columns, copy[i]);
    }
    return all_finite({copy.data}, copy.rows * copy.stride) ? std::optional(copy) : std::nullopt;
}

bool read_constraints(const ConstraintOptions& given, Index size, LinearRows& rows,
                      Workspace& workspace) {
    const Index count = given.matrix.rows;
    if (count == 0) return true;
    if (given.matrix.columns != size) return false;
    const std::optional<Tile> matrix = read_matrix(given.matrix, size, workspace);
    if (!matrix) return false;
    rows = {*matrix, read_padded(given.lower, -infinity, count, workspace),
            read_padded(given.upper, infinity, count, workspace)};
    return are_intervals(rows.lower, rows.upper, count);
}

/// Most penalties are banded, so this visits only each row's run of entries.
Tile gram_of_penalty(Tile penalty, Index size, Workspace& workspace) {
    const Tile gram = workspace.zero_tile(size, size);
    for (Index row = 0; row < penalty.rows; ++row) {
        const double* entries = penalty[row];
        Index first = 0;
        Index end = size;
        while (first < end && entries[first] == 0) ++first;
        while (first < end && entries[end - 1] == 0) --end;
        for (Index i = first; i < end; ++i) {
            const double entry = entries[i];
            for (Index j = first; entry != 0 && j < end; ++j) gram[i][j] += entry * entries[j];
        }
    }
    return gram;
}

bool read_penalty(Matrix given, Index size, Settings& settings, Workspace& workspace) {
    if (given.rows == 0) return true;
    if (given.columns != size) return false;
    const std::optional<Tile> penalty = read_matrix(given, size + 1, workspace);
    if (!penalty) return false;
    settings.penalty = *penalty;
    settings.penalty_gram = gram_of_penalty(*penalty, size, workspace);
    return true;
}

}  // namespace

std::optional<Settings> read_options(const SolverOptions& options, Index size,
                                     Workspace& workspace) {
    if (options.max_iterations < 0) return {};
    Settings settings;
    const double* lower = settings.lower = read_padded(options.lower, 0, size, workspace);
    const double* upper = settings.upper = read_padded(options.upper, infinity, size, workspace);
    if (!are_intervals(lower, upper, size) ||
        !read_strengths(options.l1, size, settings.l1, workspace) ||
        !read_strengths(options.l2, size, settings.l2, workspace) ||
        !read_penalty(options.penalty, size, settings, workspace) ||
        !read_constraints(options.constraints, size, settings.constraints, workspace)) {
        return {};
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
    const Index by_default = 30 * (size + settings.constraints.matrix.rows) + 300;
    settings.max_iterations = options.max_iterations > 0 ? options.max_iterations : by_default;
    return settings;
}

bool has_overflowed(const Solution& solution, Index size) {
    return solution.status != Status::infeasible &&
           !std::all_of(solution.x, solution.x + size, [](double x) { return std::isfinite(x); });
}

void tidy_dual(const Settings& settings, Index size, Solution& solution) {
    const bool has_rows = settings.shares != nullptr || settings.constraints.matrix.rows > 0;
    if (has_rows || !(solution.kkt < 1e-11)) return;
    for (Index j = 0; j < size; ++j) {
        const double x = solution.x[j];
        const double most = x > settings.lower[j] ? 0 : infinity;
        const double least = x < settings.upper[j] ? 0 : -infinity;
        solution.dual[j] = std::min(std::max(solution.dual[j], least), most);
    }
}

}  // namespace partialmin
