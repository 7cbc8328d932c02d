// Feasible starting points, and the measure of a point's optimality.
#pragma once

#include "kernels/nnls/table.hpp"
#include "kernels/nnls/triangle.hpp"
#include "nnls/problem.hpp"

namespace partialmin::kernels {
namespace {

/// The sizes against which everything is measured, so that no answer depends on units.
struct Scales {
    Index size;
    const double* norms;
    double target_norm;

    /// |b| + sum |a_j| |x_j|: the size of the terms in the residual.
    [[nodiscard]] PARTIALMIN_INLINE double magnitude(const double* x) const {
        Doubles sum{};
        for (Index at = 0; at < size; at += step) sum += load(norms + at) * abs(load(x + at));
        return target_norm + reduce(sum, plus);
    }
};

/// Of the eligible variables, the one that disturbs the fit least for each unit of the total.
template <class Predicate>
Index lightest(const Scales& scales, const double* shares, const Predicate& eligible) {
    Index best = no_column;
    for (Index j = 0; j < scales.size; ++j) {
        if (!eligible(j)) continue;
        if (best == no_column || scales.norms[j] / shares[j] < scales.norms[best] / shares[best]) {
            best = j;
        }
    }
    return best;
}

PARTIALMIN_INLINE double clamp(double value, const Settings& settings, Index j) {
    return min(max(value, settings.lower[j]), settings.upper[j]);
}

/// Moves the lightest variables until x meets the total.
inline void meet_total(const Scales& scales, const Settings& settings, double* x) {
    const double* shares = settings.shares;
    const double sum = dot(shares, x, scales.size);
    // A miss within rounding must not take a variable off its bound.
    if (abs(sum - settings.total) <= 2 * epsilon * abs(sum)) return;
    const bool rising = sum < settings.total;
    const double* limits = rising ? settings.upper : settings.lower;
    for (;;) {
        const double missing = settings.total - dot(shares, x, scales.size);
        const Index j = lightest(scales, shares, [&](Index i) { return x[i] != limits[i]; });
        if (j == no_column || !(rising ? missing > 0 : missing < 0)) return;
        x[j] = clamp(x[j] + missing / shares[j], settings, j);
        if (x[j] != limits[j]) return;
    }
}

/// The feasible point near `guess`, or near the origin if that is null. Zeroes x's padding.
PARTIALMIN_INLINE void make_feasible(const Scales& scales, const Settings& settings,
                                     const double* guess, double* x) {
    for (Index at = 0; at < scales.size; at += step) {
        const Doubles wanted = guess != nullptr ? load(guess + at) : Doubles{};
        store(x + at, min(max(wanted, load(settings.lower + at)), load(settings.upper + at)));
    }
    if (settings.shares == nullptr) return;
    // If huge values cancel in the first pass, the total is lost in their rounding.
    meet_total(scales, settings, x);
    meet_total(scales, settings, x);
}

/// The largest slope along a feasible direction, relative to the terms that make it up.
///
/// With a total, `multiplier` is its Lagrange multiplier and `anchor_weight` the norm per share
/// of the variable that gave it.
inline double kkt_residual(const Scales& scales, const Settings& settings, const double* x,
                           const double* gradient, double multiplier, double anchor_weight) {
    double worst = 0;
    const double magnitude = scales.magnitude(x);
    for (Index j = 0; j < scales.size; ++j) {
        const double share = settings.shares != nullptr ? settings.shares[j] : 0;
        const double slope = gradient[j] - share * multiplier;
        const double violation =
            max(x[j] < settings.upper[j] ? -slope : 0, x[j] > settings.lower[j] ? slope : 0);
        const double norm = scales.norms[j] + share * anchor_weight;
        worst = max(worst, violation / (norm > 0 ? norm : 1));
    }
    return worst / (magnitude > 0 ? magnitude : 1);
}

}  // namespace
}  // namespace partialmin::kernels
