#include "kernels/regression/likelihoods.hpp"

#include "kernels/base/math.hpp"

namespace partialmin::kernels {
namespace {

constexpr double largest_residual = 1e6;
constexpr double least_relative_curvature = 1e-100;

/// Rows that stay in the first-level cache between their vector pass and their scalar one.
constexpr Index stretch = 128;

/// Calls visit(row, count) for whole vectors, and then for what is left.
template <class Visit>
PARTIALMIN_INLINE void for_each_vector(Index first, Index last, const Visit& visit) {
    Index row = first;
    for (; row + step <= last; row += step) visit(row, step);
    if (row < last) visit(row, static_cast<int>(last - row));
}

/// 0 in the lanes beyond `count`.
PARTIALMIN_INLINE Doubles prior_weights(const Outcomes& outcomes, Index row, int count) {
    if (outcomes.weights) return load_first(outcomes.weights + row, count);
    return count < step ? keep_first(splat(1.0), count) : splat(1.0);
}

/// 0 where the weight is, whatever the term.
PARTIALMIN_INLINE Doubles weighted(Doubles weight, Doubles term) {
    return weight > 0 ? weight * term : Doubles{};
}

template <class Count>
PARTIALMIN_INLINE double dot(const double* a, const double* b, Count count) {
    double sum = 0;
    for (Index at = 0; at < count; ++at) sum += a[at] * b[at];
    return sum;
}

/// A row's loss is cumulant - linear, whose derivatives in eta are -score and curvature.
struct Terms {
    Doubles cumulant;
    Doubles linear;
    Doubles score;
    Doubles curvature;
};

PARTIALMIN_INLINE Terms poisson_terms(Doubles y, Doubles eta, double ceiling) {
    const Doubles capped = min(eta, splat(ceiling));
    const Doubles excess = eta - capped;
    const Doubles curvature = exp(capped);
    const Doubles mean = curvature * (1 + excess);
    return {mean + 0.5 * curvature * excess * excess, y * eta, y - mean, curvature};
}

/// The probabilities of 1 and of 0, each to full precision, and log(1 + exp(-|eta|)).
struct Odds {
    Doubles of_one;
    Doubles of_zero;
    Doubles softening;
};

PARTIALMIN_INLINE Odds odds_at(Doubles eta) {
    const Doubles ratio = exp<ExpDomain::not_positive>(-abs(eta));
    const Doubles total = 1 + ratio;
    const Doubles likelier = 1 / total;
    const Doubles rarer = ratio * likelier;
    const Doubles rounded_off = ratio - (total - 1);
    return {eta > 0 ? likelier : rarer, eta > 0 ? rarer : likelier,
            log(total) + rounded_off * likelier};
}

PARTIALMIN_INLINE Terms logit_terms(Doubles y, Doubles eta) {
    const Odds odds = odds_at(eta);
    return {odds.softening, eta > 0 ? (y - 1) * eta : y * eta,
            y * odds.of_zero - (1 - y) * odds.of_one, odds.of_one * odds.of_zero};
}

Loss weigh(const Outcomes& given, Index first, Index last, const double* eta, double ceiling,
           const WorkingTable& given_table, double* weights, double* residuals) {
    const Outcomes outcomes = given;
    const WorkingTable table = given_table;
    const Doubles greatest = outcomes.is_logit ? splat(1.0) : exp(splat(ceiling));
    const Doubles least = max(least_relative_curvature * greatest, splat(smallest_normal<double>));
    Doubles total{};
    Doubles total_size{};
    for (Index start = first; start < last; start += stretch) {
        const Index end = min(start + stretch, last);
        Doubles value{};
        Doubles size{};
        for_each_vector(start, end, [&](Index row, int count) {
            // The table's rows arrive while the exponentials are worked out.
            prefetch_values(table.values, row * (table.features + 1), step * (table.features + 1));
            const Doubles y = load_first(outcomes.y + row, count);
            const Doubles at = load_first(eta + row, count);
            const Doubles prior = prior_weights(outcomes, row, count);
            const Terms terms =
                outcomes.is_logit ? logit_terms(y, at) : poisson_terms(y, at, ceiling);
            const Doubles curvature =
                max(max(terms.curvature, least), abs(terms.score) * (1 / largest_residual));
            value += weighted(prior, terms.cumulant - terms.linear);
            size += weighted(prior, terms.cumulant + abs(terms.linear));
            store_first(weights + row, weighted(prior, curvature), count);
            store_first(residuals + row, prior > 0 ? terms.score / curvature : Doubles{}, count);
        });
        total += value;
        total_size += size;
        with_constant<4>(table.features, [=](auto features) {
            for (Index row = start; row < end; ++row) {
                double* values = table.values + row * (features + 1);
                values[features] = dot(values, table.coef, features) + residuals[row];
            }
        });
    }
    return {reduce(total, plus), reduce(total_size, plus)};
}

double advance(const Outcomes& given, Index first, Index last, const double* eta,
               const double* residuals, const WorkingTable& given_table, double* next) {
    const Outcomes outcomes = given;
    const WorkingTable table = given_table;
    Doubles most{};
    double misses[stretch];
    for (Index start = first; start < last; start += stretch) {
        const Index end = min(start + stretch, last);
        with_constant<4>(table.features, [&](auto features) {
            for (Index row = start; row < end; ++row) {
                const double* values = table.values + row * (features + 1);
                misses[row - start] = values[features] - dot(values, table.coef, features);
            }
        });
        for_each_vector(start, end, [&](Index row, int count) {
            const Doubles at = load_first(eta + row, count);
            const Doubles move =
                load_first(residuals + row, count) - load_first(misses + (row - start), count);
            store_first(next + row, at + move, count);
            const Doubles prior = prior_weights(outcomes, row, count);
            most = max(most, prior > 0 ? abs(move) / (1 + 0.001 * abs(at)) : Doubles{});
        });
    }
    return reduce(most, larger);
}

/// x log(x), which is 0 at 0.
PARTIALMIN_INLINE Doubles times_its_log(Doubles x) {
    return x > 0 ? x * log(x) : Doubles{};
}

/// y log(y) - y - log(y!), by Stirling's series at y, or at y + 8 if y is small.
PARTIALMIN_INLINE Doubles poisson_saturated(Doubles y) {
    static constexpr double series[] = {1.0 / 156,  -691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                        1.0 / 1260, -1.0 / 360,      1.0 / 12};
    constexpr double half_log_two_pi = 0.9189385332046728;
    const auto is_small = y < 8;
    const Doubles small = is_small ? y : Doubles{};
    const Doubles x = is_small ? y + 8 : y;
    const Doubles inverse = 1 / x;
    const Doubles log_x = log(x);
    const Doubles at_x =
        -half_log_two_pi - 0.5 * log_x - inverse * polynomial(inverse * inverse, series);
    Doubles rising = small + 1;
    for (int term = 2; term <= 8; ++term) rising *= small + static_cast<double>(term);
    const Doubles shift = times_its_log(small) + 8 - x * log_x + log(rising);
    return y > 0 ? (is_small ? at_x + shift : at_x) : Doubles{};
}

/// Looks up small counts, which most outcomes are.
class SaturatedCounts {
public:
    SaturatedCounts() {
        for (int y = 0; y < size; y += step) {
            store(known_ + y, poisson_saturated(lane_numbers() + static_cast<double>(y)));
        }
    }

    PARTIALMIN_INLINE Doubles operator()(Doubles y) const {
        const Doubles nearest = (min(y, splat(size - 1.0)) + rounder<double>)-rounder<double>;
        if (!all_true(nearest == y)) return poisson_saturated(y);
        Doubles found{};
        for (int lane = 0; lane < step; ++lane) found[lane] = known_[static_cast<int>(y[lane])];
        return found;
    }

private:
    static constexpr int size = 256;
    double known_[size] = {};
};

/// Half the deviance. In the ratio of the mean to y, a close fit cancels no large terms.
PARTIALMIN_INLINE Doubles poisson_shortfall(Doubles y, Doubles eta, Doubles mean) {
    const Doubles ratio = mean / (y > 0 ? y : splat(1.0));
    const auto is_in_range = (y == 0) | ((ratio > 1e-300) & (ratio < 1e300));
    const Doubles near = y * ((ratio - 1) - log(ratio));
    if (all_true(is_in_range)) return y > 0 ? near : mean;
    return (is_in_range & (y > 0)) ? near : mean - y - y * eta + times_its_log(y);
}

Goodness judge(const Outcomes& given, Index first, Index last, const double* eta, double* means) {
    const Outcomes outcomes = given;
    const SaturatedCounts saturated_at;
    Doubles shortfall{};
    Doubles saturated{};
    for_each_vector(first, last, [&](Index row, int count) {
        const Doubles y = load_first(outcomes.y + row, count);
        const Doubles at = load_first(eta + row, count);
        const Doubles prior = prior_weights(outcomes, row, count);
        if (outcomes.is_logit) {
            const Terms terms = logit_terms(y, at);
            const Doubles best = times_its_log(y) + times_its_log(1 - y);
            store_first(means + row, odds_at(at).of_one, count);
            shortfall += weighted(prior, best + terms.cumulant - terms.linear);
            saturated += weighted(prior, best);
        } else {
            const Doubles mean = exp(at);
            store_first(means + row, mean, count);
            shortfall += weighted(prior, poisson_shortfall(y, at, mean));
            saturated += weighted(prior, saturated_at(y));
        }
    });
    return {2 * reduce(shortfall, plus), reduce(saturated, plus)};
}

void rescale_and_sum(double* values, Index count, const Code* from, const double* multipliers,
                     const Code* to, double* sums) {
    for (Index row = 0; row < count; ++row) {
        prefetch<2>(sums + to[row + lookahead]);
        if (multipliers) values[row] *= multipliers[from[row]];
        sums[to[row]] += values[row];
    }
}

}  // namespace

constinit const Likelihoods PARTIALMIN_ISA::likelihoods = {weigh, advance, judge, rescale_and_sum};

}  // namespace partialmin::kernels
