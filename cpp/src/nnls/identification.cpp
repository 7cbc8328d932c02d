// A direction is undetermined if it moves neither the fit nor an equality. So the equalities join
// the data as rows, and the columns are tested again. Only flagged columns can take part, and each
// is brought to unit length, so that no row is judged by columns in other units.
#include "nnls/identification.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "base/values.hpp"

namespace partialmin {
namespace {

/// The total's row, and then the equalities.
std::span<const double*> find_equalities(const Settings& settings, Workspace& workspace) {
    const LinearRows& rows = settings.constraints;
    auto* found = workspace.take<const double*>(rows.matrix.rows + 1);
    std::size_t count = 0;
    if (settings.shares != nullptr) found[count++] = settings.shares;
    for (Index i = 0; i < rows.matrix.rows; ++i) {
        if (rows.lower[i] == rows.upper[i]) found[count++] = rows.matrix[i];
    }
    return {found, count};
}

void scale_to_unit_peak(std::span<double> row) {
    double peak = 0;
    for (const double entry : row) peak = std::max(peak, std::abs(entry));
    for (double& entry : row) entry /= peak > 0 ? peak : 1;
}

}  // namespace

void clear_settled(const kernels::DataProblem& problem, const Settings& settings,
                   bool* unidentified, Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    const auto [data, noise] = problem;
    const Index size = data.columns - 1;
    const Index count = std::count(unidentified, unidentified + size, true);
    const std::span<const double*> equalities = find_equalities(settings, workspace);
    if (count == 0 || equalities.empty()) return;

    const Tile both = workspace.zero_tile(data.rows + std::ssize(equalities), count + 1);
    const Tile below = both.slice(data.rows, std::ssize(equalities));
    auto* blur = workspace.zeros<double>(both.stride);
    for (Index j = 0, at = 0; j < size; ++j) {
        if (!unidentified[j]) continue;
        const double norm = column_norm(data, j);
        const double unit = norm > 0 ? norm : 1;
        for (Index i = 0; i < data.rows; ++i) both[i][at] = data[i][j] / unit;
        for (Index i = 0; i < below.rows; ++i) below[i][at] = equalities[i][j] / unit;
        blur[at++] = noise[j] / unit;
    }
    for (Index i = 0; i < below.rows; ++i) scale_to_unit_peak({below[i], below[i] + count});
    const double rounding = epsilon * (8 + std::sqrt(static_cast<double>(both.rows)));
    for (Index at = 0; at < count; ++at) blur[at] += rounding * column_norm(both, at);

    auto* remains = workspace.take<bool>(count);
    active_kernels().solvers->find_dependent({both, blur}, remains, workspace);
    for (Index j = 0, at = 0; j < size; ++j) {
        if (unidentified[j]) unidentified[j] = remains[at++];
    }
}

}  // namespace partialmin
