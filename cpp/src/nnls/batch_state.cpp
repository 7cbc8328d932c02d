#include "nnls/batch_state.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/values.hpp"

namespace partialmin {
namespace {

/// Without the matrices, which are shared and have been read once for all.
SolverOptions vector_options_of(const Batch& batch, Index at) {
    const OwnOptions& own = batch.problem.own;
    const auto row_or = [at](Matrix rows, Numbers shared) {
        return rows.data != nullptr ? rows.row(at) : shared;
    };
    SolverOptions options;
    options.lower = row_or(own.lower, batch.options.lower);
    options.upper = row_or(own.upper, batch.options.upper);
    options.total = own.total ? number_at(own.total, at) : batch.options.total;
    options.l1 = row_or(own.l1, batch.options.l1);
    options.l2 = row_or(own.l2, batch.options.l2);
    return options;
}

bool has_nan(Numbers numbers, Index count) {
    for (Index j = 0; numbers && j < count; ++j) {
        if (std::isnan(number_at(numbers, j))) return true;
    }
    return false;
}

}  // namespace

std::optional<Settings> Batch::settings_of(Index at, Workspace& workspace) const {
    Settings own = settings;
    if (has_own_options()) {
        const std::optional<Settings> read =
            read_options(vector_options_of(*this, at), size(), workspace);
        if (!read) return {};
        own.lower = read->lower;
        own.upper = read->upper;
        own.shares = read->shares;
        own.total = read->total;
        own.l1 = read->l1;
        own.l2 = read->l2;
    }
    if (problem.own.start.data != nullptr) {
        auto* start = workspace.zeros<double>(padded(size() + 1));
        active_kernels().scans->to_doubles(problem.own.start.row(at), size(), start);
        if (all_finite({start}, size())) own.start = start;
    }
    return own;
}

Status Batch::fault_in_options(Index at, Workspace& workspace) const {
    const SolverOptions own = vector_options_of(*this, at);
    SolverOptions strengths;
    strengths.l1 = own.l1;
    strengths.l2 = own.l2;
    const bool is_valid = !has_nan(own.lower, size()) && !has_nan(own.upper, size()) &&
                          std::isfinite(own.total.value_or(0)) &&
                          read_options(strengths, size(), workspace);
    return is_valid ? Status::infeasible : Status::invalid_input;
}

Solution Batch::place_of(Index at) const {
    const Index count = settings.constraints.matrix.rows;
    const bool has_multipliers = count > 0 && solution.multipliers != nullptr;
    return {.x = solution.x + at * size(),
            .dual = solution.dual + at * size(),
            .multipliers = has_multipliers ? solution.multipliers + at * count : nullptr};
}

void Batch::store(Index at, const Solution& solved) const {
    solution.rnorm[at] = solved.value;
    solution.kkt[at] = solved.kkt;
    solution.iterations[at] = solved.iterations;
    solution.status[at] = solved.status;
}

void Batch::store_failure(Index at, Status status) const {
    constexpr double nan = std::numeric_limits<double>::quiet_NaN();
    const Solution place = place_of(at);
    std::fill_n(place.x, size(), nan);
    std::fill_n(place.dual, size(), nan);
    if (place.multipliers != nullptr) {
        std::fill_n(place.multipliers, settings.constraints.matrix.rows,
                    status == Status::infeasible ? 0 : nan);
    }
    store(at, {.status = status, .kkt = nan, .value = nan});
}

}  // namespace partialmin
