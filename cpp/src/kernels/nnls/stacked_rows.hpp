// A whole least-squares problem as one tile of rows, and a box for the variables.
#pragma once

#include "kernels/linalg/cholesky.hpp"
#include "kernels/nnls/table.hpp"

namespace partialmin::kernels {
namespace {

/// Soft rows, which are the weighted data and the penalty, add the squares of their products with
/// x to the objective. Hard rows, which are the constraints and the total, have products of 0.
///
/// To that end x goes on past the problem's variables: first -1, for the column of b, and then the
/// value of each constraint, between that constraint's limits. All the arrays are padded.
struct StackedRows {
    StackedRows(const Rows& data, const Settings& settings, Workspace& workspace)
        : variables(data.a.columns),
          soft(data.a.rows + settings.penalty.rows),
          width(variables + 1 + settings.constraints.matrix.rows),
          rows(workspace.tile(
              soft + settings.constraints.matrix.rows + (settings.shares != nullptr ? 1 : 0),
              width)),
          lower(extend(settings.lower, workspace)),
          upper(extend(settings.upper, workspace)),
          l1(extend(settings.l1, workspace)),
          l2(extend(settings.l2, workspace)),
          norms(extend(nullptr, workspace)),
          scales(extend(nullptr, workspace)) {
        for (Index i = 0; i < rows.rows; ++i) {
            const Index unwritten = i < data.a.rows ? vector_start(variables) : 0;
            for (Index at = unwritten; at < rows.stride; at += step) store(rows[i] + at, Doubles{});
        }
        PARTIALMIN_ISA::row_passes.copy(data, {rows.data, data.a.rows, variables + 1, rows.stride});
        for (Index i = 0; i < settings.penalty.rows; ++i) {
            copy(rows[data.a.rows + i], settings.penalty[i], variables);
        }
        lower[variables] = upper[variables] = -1;
        const LinearRows& constraints = settings.constraints;
        for (Index i = 0; i < constraints.matrix.rows; ++i) {
            copy(rows[soft + i], constraints.matrix[i], variables);
            rows[soft + i][value_of(i)] = -1;
            lower[value_of(i)] = constraints.lower[i];
            upper[value_of(i)] = constraints.upper[i];
        }
        if (settings.shares == nullptr) return;
        copy(rows[rows.rows - 1], settings.shares, variables);
        rows[rows.rows - 1][variables] = settings.total;
    }

    [[nodiscard]] Index value_of(Index constraint) const { return variables + 1 + constraint; }

    /// Fills the norms and the scales. False if a square is out of range, or not a number.
    bool measure() {
        // Until the end, the norms hold their squares, and the scales the sums of magnitudes.
        for (Index i = 0; i < soft; ++i) {
            for (Index at = 0; at < width; at += step) {
                const Doubles entries = load(rows[i] + at);
                store(norms + at, mul_add(entries, entries, load(norms + at)));
                store(scales + at, load(scales + at) + abs(entries));
            }
        }
        double heaviest = 0;
        for (Index j = 0; j <= variables; ++j) {
            const bool is_negligible = scales[j] == 0 || (norms[j] < 1 && l2[j] > 1e-100);
            if (!is_safe_square(norms[j]) && !is_negligible) return false;
            if (j < variables) heaviest = max(heaviest, norms[j]);
        }
        const double typical = heaviest > 0 ? heaviest : 1;
        // Hard rows can move a variable however light its column is.
        const double least = rows.rows > soft ? 1e-6 * typical : 0;
        for (Index j = 0; j < rows.stride; ++j) {
            const double stand_in = l2[j] > 0 ? l2[j] : typical;
            scales[j] = norms[j] > 0 ? max(norms[j], least) : stand_in;
        }
        for (Index at = 0; at < width; at += step) store(norms + at, sqrt(load(norms + at)));
        for (Index i = 0; value_of(i) < width; ++i) scales[value_of(i)] = 1 / compliance(soft + i);
        return true;
    }

    /// How far a unit of pull moves a hard row's product, if the columns are orthogonal.
    [[nodiscard]] double compliance(Index row) const {
        double sum = 0;
        for (Index j = 0; j < variables; ++j)
            sum += rows[row][j] * rows[row][j] / (scales[j] + l2[j]);
        return sum > 0 ? sum : 1;
    }

    /// out = the sum of weights[i] * row i, for the rows in [first, end).
    void combine(const double* weights, Index first, Index end, double* out) const {
        for_each_band(rows.slice(first, end - first), [&](Tile band, Index offset) {
            for (Index at = 0; at < width; at += step) {
                const Doubles part = combine_rows(band, weights + first + offset, at);
                store(out + at, offset == 0 ? part : load(out + at) + part);
            }
        });
    }

    [[nodiscard]] double product(Index row, const double* x) const {
        constexpr int ways = 4;
        Doubles sums[ways] = {};
        const double* entries = rows[row];
        Index at = 0;
        for (; at + ways * step <= width; at += ways * step) {
            for (int way = 0; way < ways; ++way) {
                const Index column = at + way * step;
                sums[way] = mul_add(load(entries + column), load(x + column), sums[way]);
            }
        }
        for (; at < width; at += step) sums[0] = mul_add(load(entries + at), load(x + at), sums[0]);
        return reduce((sums[0] + sums[1]) + (sums[2] + sums[3]), plus);
    }

    double* extend(const double* values, Workspace& workspace) const {
        auto* extended = workspace.zeros<double>(rows.stride);
        if (values != nullptr) copy(extended, values, variables);
        return extended;
    }

    Index variables;
    Index soft;
    Index width;
    Tile rows;
    double* lower;
    double* upper;
    double* l1;
    double* l2;
    double* norms;   ///< Of the columns' soft parts.
    double* scales;  ///< Positive: the squared norms, or stand-ins where those are 0.
};

}  // namespace
}  // namespace partialmin::kernels
