// Numbers held as the unrounded sum of two doubles, which gives them about 32 digits.
// `V` is a double or a vector of them.
#pragma once

#include "base/views.hpp"

namespace partialmin {

template <class V>
struct Wide {
    V high{};
    V low{};
};

template <class V>
PARTIALMIN_INLINE Wide<V> exact_sum(V a, V b) {
    const V sum = a + b;
    const V from_b = sum - a;
    return {sum, (a - (sum - from_b)) + (b - from_b)};
}

/// The same, where `small` is at most a few rounding errors of `large`.
template <class V>
PARTIALMIN_INLINE Wide<V> normalised(V large, V small) {
    const V sum = large + small;
    return {sum, small - (sum - large)};
}

/// Dekker's product, which needs no fused multiplication.
template <class V>
PARTIALMIN_INLINE Wide<V> exact_product(V a, V b) {
    constexpr double splitter = 0x1p27 + 1;
    const V a_head = splitter * a - (splitter * a - a);
    const V b_head = splitter * b - (splitter * b - b);
    const V a_tail = a - a_head;
    const V b_tail = b - b_head;
    const V product = a * b;
    return {product,
            (((a_head * b_head - product) + a_head * b_tail) + a_tail * b_head) + a_tail * b_tail};
}

/// The error is relative to the terms, and not to the sum.
template <class V>
PARTIALMIN_INLINE Wide<V> operator+(Wide<V> a, Wide<V> b) {
    const Wide<V> sum = exact_sum(a.high, b.high);
    return normalised(sum.high, sum.low + (a.low + b.low));
}

template <class V>
PARTIALMIN_INLINE Wide<V> operator-(Wide<V> a, Wide<V> b) {
    return a + Wide<V>{-b.high, -b.low};
}

template <class V>
PARTIALMIN_INLINE Wide<V> operator*(Wide<V> a, Wide<V> b) {
    const Wide<V> product = exact_product(a.high, b.high);
    return normalised(product.high, product.low + (a.high * b.low + a.low * b.high));
}

template <class V>
PARTIALMIN_INLINE Wide<V> operator/(Wide<V> a, Wide<V> b) {
    const V quotient = a.high / b.high;
    return normalised(quotient, (a - b * Wide<V>{quotient}).high / b.high);
}

}  // namespace partialmin
