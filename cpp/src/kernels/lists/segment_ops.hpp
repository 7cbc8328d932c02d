// The mathematics of each function on lists, apart from the order in which rows are visited.
//
// A list is shifted by its peak m = max(s), and an item's term is t = e exp(s - m). Terms are
// added in two parts: `top` for the items at the peak and `rest` for the others. A clear winner
// thus keeps the digits of its tiny loss and gradient, which top + rest would round away.
//
// An op says what an item adds to its list's sums (contribute), what it remembers (keep), how the
// sums become the list's value and constants (finish), and how those give an item's result (emit).
#pragma once

#include "kernels/base/math.hpp"

namespace partialmin::kernels {
namespace {

/// One item in each lane. A lane without one has a score of -inf, and zeros.
template <class V>
struct Item {
    V score;
    V label;
    V exposure;
    V direction;
};

template <class V>
struct Term {
    V gap;  ///< s - m
    V value;
    V top;
    V rest;
};

template <class V>
PARTIALMIN_INLINE Term<V> term_of(const Item<V>& item, V peak, bool is_exposed) {
    // Items at an infinite peak share it, rather than giving inf - inf.
    const auto at_peak = item.score == peak;
    const V gap = at_peak ? V{} : item.score - peak;
    V value = exp<ExpDomain::not_positive>(gap);
    if (is_exposed) value *= item.exposure;
    return {gap, value, at_peak ? value : V{}, at_peak ? V{} : value};
}

/// log(top + rest), with the part of `rest` that the sum lost put back.
template <class V>
PARTIALMIN_INLINE V log_of_sum(V top, V rest) {
    const V sum = top + rest;
    return log(sum) + (sum == 0 ? V{} : ((top - sum) + rest) / sum);
}

/// scale * value, but exactly 0 where `scale` is, whatever the value.
template <class V>
PARTIALMIN_INLINE V unless_zero(V scale, V value) {
    return scale == 0 ? V{} : scale * value;
}

template <class V, int Constants>
struct Finished {
    V value;
    Array<V, Constants> constants;
};

struct LogSumExp {
    static constexpr int sums = 2;
    static constexpr int constants = 1;
    static constexpr bool emits = false;
    static constexpr bool reads_exposure = false;  ///< If the problem has one.
    static constexpr bool reads_labels = false;
    static constexpr bool reads_direction = false;

    template <class V>
    PARTIALMIN_INLINE static Array<V, sums> contribute(const Item<V>&, const Term<V>& term) {
        return {term.top, term.rest};
    }

    template <class V>
    PARTIALMIN_INLINE static V keep(const Term<V>& term) {
        return term.value;
    }

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V peak, const Array<V, sums>& sum, V) {
        return {peak + log_of_sum(sum[0], sum[1]), {}};
    }
};

struct OptimalU : LogSumExp {
    static constexpr bool reads_exposure = true;

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V peak, const Array<V, sums>& sum, V) {
        return {sum[0] + sum[1] == 0 ? V{} : -peak - log_of_sum(sum[0], sum[1]), {}};
    }
};

struct Softmax : LogSumExp {
    static constexpr int sums = 1;
    static constexpr bool emits = true;

    template <class V>
    PARTIALMIN_INLINE static Array<V, sums> contribute(const Item<V>&, const Term<V>& term) {
        return {term.value};
    }

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V, const Array<V, sums>& sum, V) {
        return {V{}, {sum[0] == 0 ? V{} : 1 / sum[0]}};
    }

    template <class V>
    PARTIALMIN_INLINE static V emit(V term, const Item<V>&, const Array<V, constants>& constant) {
        return term * constant[0];
    }
};

struct LogSoftmax : LogSumExp {
    static constexpr bool emits = true;

    template <class V>
    PARTIALMIN_INLINE static V keep(const Term<V>& term) {
        return term.gap;
    }

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V, const Array<V, sums>& sum, V) {
        return {V{}, {sum[0] + sum[1] == 0 ? V{} : log_of_sum(sum[0], sum[1])}};
    }

    template <class V>
    PARTIALMIN_INLINE static V emit(V gap, const Item<V>&, const Array<V, constants>& constant) {
        return gap - constant[0];
    }
};

/// With S = top + rest, the value is v (Y log S - sum y (s - m)), and the gradient v (Y t / S - y).
struct Loss : LogSumExp {
    static constexpr int sums = 4;
    static constexpr int constants = 4;
    static constexpr bool emits = true;
    static constexpr bool reads_exposure = true;
    static constexpr bool reads_labels = true;

    template <class V>
    PARTIALMIN_INLINE static Array<V, sums> contribute(const Item<V>& item, const Term<V>& term) {
        return {term.top, term.rest, item.label, unless_zero(item.label, term.gap)};
    }

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V, const Array<V, sums>& sum, V weight) {
        const auto [top, rest, total, reward] = sum.values;
        const auto masked = top + rest == 0;
        const V live_weight = total == 0 ? V{} : weight;
        const V loss = masked ? splat(infinity<Scalar<V>>) : total * log_of_sum(top, rest) - reward;
        const V scale = masked ? V{} : unless_zero(live_weight, 1 / (top + rest));
        return {unless_zero(live_weight, loss), {top, rest, total, scale}};
    }

    template <class V>
    PARTIALMIN_INLINE static V emit(V term, const Item<V>& item,
                                    const Array<V, constants>& constant) {
        const auto [top, rest, total, scale] = constant.values;
        return unless_zero(scale, (total * term - item.label * top) - item.label * rest);
    }
};

/// v Y p (1 - p), where p = t / S.
struct HessianDiagonal : Loss {
    static constexpr int sums = 3;

    template <class V>
    PARTIALMIN_INLINE static Array<V, sums> contribute(const Item<V>& item, const Term<V>& term) {
        return {term.top, term.rest, item.label};
    }

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V, const Array<V, sums>& sum, V weight) {
        const auto [top, rest, total] = sum.values;
        return {V{}, {top, rest, top + rest == 0 ? V{} : 1 / (top + rest), weight * total}};
    }

    template <class V>
    PARTIALMIN_INLINE static V emit(V term, const Item<V>&, const Array<V, constants>& constant) {
        const auto [top, rest, inverse, scale] = constant.values;
        return unless_zero(scale, (term * inverse) * (((top - term) + rest) * inverse));
    }
};

/// v Y p (x - sum p x), for the direction x.
struct HessianProduct : Loss {
    static constexpr int sums = 5;
    static constexpr int constants = 6;
    static constexpr bool reads_direction = true;

    template <class V>
    PARTIALMIN_INLINE static Array<V, sums> contribute(const Item<V>& item, const Term<V>& term) {
        return {term.top, term.rest, item.label, term.top * item.direction,
                term.rest * item.direction};
    }

    template <class V>
    PARTIALMIN_INLINE static Finished<V, constants> finish(V, const Array<V, sums>& sum, V weight) {
        const auto [top, rest, total, top_moment, rest_moment] = sum.values;
        const V inverse = top + rest == 0 ? V{} : 1 / (top + rest);
        return {V{}, {top, rest, top_moment, rest_moment, inverse, weight * total}};
    }

    template <class V>
    PARTIALMIN_INLINE static V emit(V term, const Item<V>& item,
                                    const Array<V, constants>& constant) {
        const auto [top, rest, top_moment, rest_moment, inverse, scale] = constant.values;
        const V x = item.direction;
        const V excess = (x * top - top_moment) + (x * rest - rest_moment);
        return unless_zero(scale, (term * inverse) * (excess * inverse));
    }
};

}  // namespace
}  // namespace partialmin::kernels
