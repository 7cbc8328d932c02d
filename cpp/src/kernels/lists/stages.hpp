// The Plackett-Luce likelihood of one list, in time linear in its items.
//
// Equal labels form a tier. With w = exp(s), let D be a tier's sum of w, and R that of the tiers
// below it. Each of a positive tier's m items stands for a stage, which picks from Z = R + c D,
// where c is 1 (Breslow) or runs through 1/m, 2/m, ..., 1 (Efron). The loss is sum(log Z - s).
//
// A stage that picks from a tier or below takes the tier with chance `upper` = D / (R + D), and
// goes on down with chance `lower` = R / (R + D). So one sweep from the top finds how often each
// item is expected to be picked, and the variance of that, as sums of positive terms. Only these
// ratios cross between tiers, so each tier may be shifted by the largest score up to it.
#pragma once

#include "base/workspace.hpp"
#include "kernels/lists/ranked_list.hpp"

namespace partialmin::kernels {
namespace {

/// A sum of logarithms, most of which are never taken: their arguments are multiplied instead.
class LogSum {
public:
    /// Requires a value within 1e±100.
    PARTIALMIN_INLINE void add_log(double value) {
        product_ *= value;
        if (product_ > 1e200 || product_ < 1e-200) [[unlikely]] {
            sum_ += __builtin_log(product_);
            product_ = 1;
        }
    }

    /// Keeps the digits of a tiny value. Requires one in [0, 1e100].
    PARTIALMIN_INLINE void add_log1p(double value) {
        excess_ = excess_ * (1 + value) + value;
        if (excess_ > 1e200) [[unlikely]] {
            sum_ += __builtin_log(excess_);
            excess_ = 0;
        }
    }

    PARTIALMIN_INLINE void add(double value) { sum_ += value; }

    [[nodiscard]] PARTIALMIN_INLINE double total() const {
        if (excess_ < 1 && product_ == 1) return sum_ + __builtin_log1p(excess_);
        const double both = product_ * (1 + excess_);
        if (both < infinity<double>) return sum_ + __builtin_log(both);
        return sum_ + __builtin_log(product_) + __builtin_log(excess_);
    }

private:
    double sum_ = 0;
    double product_ = 1;
    double excess_ = 0;
};

class Stages {
public:
    Stages(const RankedList& list, bool efron, Workspace& workspace)
        : list_(list),
          efron_(efron),
          workspace_(workspace),
          starts_(workspace.take<Index>(list.size + 3)),
          gaps_(list.scores),
          terms_(list.terms) {
        starts_[0] = 0;
        Index count = 1;
        for (Index at = list.unranked; at < list.size; ++at) {
            starts_[count] = at;
            count += list.opens[at];
        }
        starts_[count] = list.size;
        count_ = count;
        masses_ = workspace.take<Mass>(count);
        const double* carries = terms_ == nullptr ? shift() : nullptr;
        double below = 0;
        for (Index tier = 0; tier < count; ++tier) {
            double own = 0;
            for (Index at = starts_[tier]; at < starts_[tier + 1]; ++at) own += terms_[at];
            if (carries != nullptr) below *= carries[tier];
            masses_[tier] = {below, own};
            below += own;
        }
    }

    /// Returns the loss, and writes its gradient.
    double loss(double* gradient) const {
        LogSum loss;
        double later = 0;  // The sum of 1 / Z over the higher tiers' stages, times R + D.
        for (Index tier = count_ - 1; tier > 0; --tier) {
            const auto [below, own] = masses_[tier];
            const Index first = starts_[tier];
            const Index size = starts_[tier + 1] - first;
            const double inverse = 1 / (below + own);
            const double lower = below * inverse;
            if (size == 1) {
                // Neither of these rounds a clear winner's chance to 1.
                gradient[first] = own * inverse * later - lower;
                if (own > 1e-60) {
                    loss.add_log1p(below / own);
                } else {
                    loss.add(__builtin_log(below) - gaps_[first]);
                }
                later = lower * later + lower;
                continue;
            }
            double inverses = 0;
            double rate = later * inverse;
            for_each_stage(tier, [&](double fraction, double total, double reciprocal) {
                loss.add_log(total);
                inverses += reciprocal;
                rate += fraction * reciprocal;
            });
            for (Index at = first; at < first + size; ++at) {
                loss.add(-gaps_[at]);
                gradient[at] = terms_[at] * rate - 1;
            }
            later = lower * later + below * inverses;
        }
        const double rate = later * reciprocal_or_zero(masses_[0].own);
        for (Index at = 0; at < list_.unranked; ++at) gradient[at] = terms_[at] * rate;
        return loss.total();
    }

    /// Must come before `diagonal` or `multiply`.
    void find_curvature() {
        curvatures_ = workspace_.take<Curvature>(count_);
        double later = 0;
        for (Index tier = count_ - 1; tier >= 0; --tier) {
            const Mass mass = masses_[tier];
            const double inverse = reciprocal_or_zero(mass.below + mass.own);
            Curvature& here = curvatures_[tier];
            here.lower = mass.below * inverse;
            here.upper = mass.own * inverse;
            here.scale = reciprocal_or_zero(mass.own);
            here.picks = here.upper * later;
            here.coupling = here.lower * here.picks;
            later *= here.lower;
            if (tier > 0) {
                for_each_stage(tier, [&](double fraction, double, double reciprocal) {
                    const double hit = fraction * mass.own * reciprocal;
                    const double miss = mass.below * reciprocal;
                    here.picks += hit;
                    here.coupling += hit * miss;
                    later += miss;
                });
            }
            // An empty tier of unranked items borrows the next one's first.
            here.top = starts_[tier];
            for (Index at = here.top + 1; at < starts_[tier + 1]; ++at) {
                here.top = terms_[at] > terms_[here.top] ? at : here.top;
            }
        }
    }

    void diagonal(double* out) const {
        double later = 0;  // The variance of the higher tiers' picks from this one and below.
        for (Index tier = count_ - 1; tier >= 0; --tier) {
            const Curvature& here = curvatures_[tier];
            const double variance = here.coupling + here.upper * here.upper * later;
            later = here.coupling + here.lower * here.lower * later;
            if (starts_[tier + 1] == 0) break;
            double rest = 0;  // 1 less the top's share, without the cancellation.
            for (Index at = starts_[tier]; at < starts_[tier + 1]; ++at) {
                const double share = terms_[at] * here.scale;
                rest += at == here.top ? 0 : share;
                out[at] = share * ((1 - share) * here.picks + share * variance);
            }
            const double share = terms_[here.top] * here.scale;
            out[here.top] = share * (rest * here.picks + share * variance);
        }
    }

    /// Each tier is measured from its likeliest item, so an outlier elsewhere costs no digits.
    template <int N>
    void multiply(Columns<N> columns) const {
        using V = Vec<double, N>;
        struct Moments {
            V mean;  ///< From the tier's top.
            V pull;  ///< The coupling, times the lead of that mean over the lower tiers'.
        };
        auto* moments = workspace_.take<Moments>(count_);
        V last_origin{};
        V running{};  // The mean of the tiers so far, from `last_origin`.
        for (Index tier = 0; tier < count_; ++tier) {
            const Curvature& here = curvatures_[tier];
            const V origin = columns.read(list_.rows[here.top]);
            V mean{};
            for (Index at = starts_[tier]; at < starts_[tier + 1]; ++at) {
                mean += terms_[at] * here.scale * (columns.read(list_.rows[at]) - origin);
            }
            const V lead = (origin - last_origin) + (mean - running);
            moments[tier] = {mean, here.coupling * lead};
            running = mean - here.lower * lead;
            last_origin = origin;
        }
        V later{};
        for (Index tier = count_ - 1; tier >= 0; --tier) {
            const Curvature& here = curvatures_[tier];
            const V origin = columns.read(list_.rows[here.top]);
            const V common = here.upper * later + moments[tier].pull;
            later = here.lower * later - moments[tier].pull;
            for (Index at = starts_[tier]; at < starts_[tier + 1]; ++at) {
                const V centred = columns.read(list_.rows[at]) - origin - moments[tier].mean;
                const double share = terms_[at] * here.scale;
                columns.write(list_.rows[at],
                              list_.weight * share * (here.picks * centred + common));
            }
        }
    }

private:
    struct Mass {
        double below;  ///< R
        double own;    ///< D
    };

    struct Curvature {
        double lower;
        double upper;
        double scale;     ///< 1 / D
        double picks;     ///< How many picks are expected to fall in the tier.
        double coupling;  ///< Minus the covariance of those and the picks below it.
        Index top;        ///< Its likeliest item.
    };

    PARTIALMIN_INLINE static double reciprocal_or_zero(double mass) {
        return mass >= smallest_normal<double> ? 1 / mass : 0;
    }

    /// Calls visit(c, Z, 1 / Z).
    template <class Visit>
    PARTIALMIN_INLINE void for_each_stage(Index tier, const Visit& visit) const {
        const auto [below, own] = masses_[tier];
        const Index size = starts_[tier + 1] - starts_[tier];
        const double increment = efron_ ? 1 / static_cast<double>(size) : 0;
        for (Index taken = 0; taken < size; ++taken) {
            const double fraction = efron_ ? static_cast<double>(taken + 1) * increment : 1;
            const double total = below + fraction * own;
            visit(fraction, total, 1 / total);
        }
    }

    /// Finds the shifted terms. Returns the factors that bring R from one tier's shift to the next.
    const double* shift() {
        auto* gaps = workspace_.take<double>(list_.size + count_);
        auto* terms = workspace_.take<double>(list_.size + count_ + step);
        double peak = -largest<double>;
        for (Index tier = 0; tier < count_; ++tier) {
            const double previous = peak;
            const Index end = starts_[tier + 1];
            for (Index at = starts_[tier]; at < end; ++at) peak = max(peak, list_.scores[at]);
            for (Index at = starts_[tier]; at < end; ++at) gaps[at] = list_.scores[at] - peak;
            gaps[list_.size + tier] = previous - peak;
        }
        exponentiate(gaps, list_.size + count_, terms);
        gaps_ = gaps;
        terms_ = terms;
        return terms + list_.size;
    }

    const RankedList& list_;
    bool efron_;
    Workspace& workspace_;
    Index* starts_;  ///< Of the tiers. The first holds the unranked items, and may be empty.
    Index count_ = 0;
    const double* gaps_;
    const double* terms_;
    Mass* masses_ = nullptr;
    Curvature* curvatures_ = nullptr;
};

}  // namespace
}  // namespace partialmin::kernels
