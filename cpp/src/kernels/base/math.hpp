// Vectorised exp and log. Over all inputs, subnormal ones and subnormal results included, the
// error of each is at most 1.5 ULP. Infinities, zeros and NaN behave as in <cmath>.
//
// The polynomials are Chebyshev fits on the reduced ranges, highest degree first.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace {

template <class T>
struct MathConstants;

template <>
struct MathConstants<float> {
    static constexpr int fraction_bits = 23;
    static constexpr int bias = 127;
    static constexpr float exp_is_zero_below = -103.98F;
    static constexpr float exp_is_infinite_above = 89.0F;
    // The high part is short enough that its product with any exponent is exact.
    static constexpr float ln2_high = 0x1.62ep-1F;
    static constexpr float ln2_low = 0x1.0bfbe8p-15F;
    static constexpr float exp_terms[] = {0x1.6d110ap-10F, 0x1.120b6ep-7F, 0x1.55551ap-5F,
                                          0x1.5554dcp-3F, 0x1p-1F};
    static constexpr float log_terms[] = {0x1.2ee656p-2F, 0x1.997c2ep-2F, 0x1.55555cp-1F};
};

template <>
struct MathConstants<double> {
    static constexpr int fraction_bits = 52;
    static constexpr int bias = 1023;
    static constexpr double exp_is_zero_below = -745.14;
    static constexpr double exp_is_infinite_above = 710.0;
    static constexpr double ln2_high = 0x1.62e42ffp-1;
    static constexpr double ln2_low = -0x1.718432a1b0e26p-35;
    static constexpr double exp_terms[] = {
        0x1.af38a9b0ec855p-26, 0x1.289185613a3d6p-22, 0x1.71de0dae63bb3p-19, 0x1.a019b90d2ae7ap-16,
        0x1.a01a01a7c41d5p-13, 0x1.6c16c1788bd90p-10, 0x1.11111111109b3p-7,  0x1.5555555553d63p-5,
        0x1.5555555555556p-3,  0x1.0000000000001p-1};
    static constexpr double log_terms[] = {
        0x1.2b5900de53b32p-3, 0x1.39fe51a7c18f9p-3, 0x1.7462b51cb66b1p-3, 0x1.c71c62e3f11e6p-3,
        0x1.2492492df281ap-2, 0x1.99999999952d7p-2, 0x1.5555555555558p-1};
};

template <class T>
using Unsigned = Vec<std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class V>
PARTIALMIN_INLINE auto bits_of(V value) {
    return __builtin_bit_cast(Unsigned<Scalar<V>>, value);
}

/// Adding this rounds a number to an integer, and leaves that integer in the low bits.
template <class T>
constexpr T rounder = T{1.5} * static_cast<T>(Index{1} << MathConstants<T>::fraction_bits);

template <class T, int Count>
PARTIALMIN_INLINE Vec<T> polynomial(Vec<T> x, const T (&terms)[Count]) {
    Vec<T> value = splat(terms[0]);
#pragma GCC unroll 16
    for (int i = 1; i < Count; ++i) value = mul_add(value, x, splat(terms[i]));
    return value;
}

/// 2^(n + offset), from n + rounder. The result must be a normal number.
template <class T>
PARTIALMIN_INLINE Vec<T> power_of_two(Vec<T> rounded, int offset) {
    using C = MathConstants<T>;
    const auto biased = bits_of(rounded) + (C::bias + offset);
    return __builtin_bit_cast(Vec<T>, biased << C::fraction_bits);
}

/// Each is cheaper than the one before. `not_positive` in fact holds up to 40, and `moderate` is
/// from -80 to 80.
enum class ExpDomain : std::uint8_t { any, not_positive, moderate };

/// exp(x) = 2^n (1 + r + r^2 q(r)), where x = n log(2) + r and |r| <= log(2) / 2.
template <ExpDomain Domain = ExpDomain::any, class V>
PARTIALMIN_INLINE V exp(V x) {
    using T = Scalar<V>;
    using C = MathConstants<T>;
    const V one = splat(T{1});
    const V cutoff = splat(C::exp_is_zero_below);
    if constexpr (Domain == ExpDomain::any) x = min(x, splat(C::exp_is_infinite_above));
#ifndef __AVX512F__
    // Masked items arrive as -inf, and must not pay for the CPU's slow handling of underflow.
    const auto vanishes = x < cutoff;
    if constexpr (Domain != ExpDomain::moderate) x = vanishes ? V{} : x;
#endif
    const V rounded = mul_add(x, splat(static_cast<T>(1.4426950408889634)), splat(rounder<T>));
    const V n = rounded - rounder<T>;
    const V r = mul_add(n, splat(-C::ln2_low), mul_add(n, splat(-C::ln2_high), x));
    const V value = mul_add(mul_add(polynomial(r, C::exp_terms), r, one), r, one);
    if constexpr (Domain == ExpDomain::moderate) {
        return __builtin_bit_cast(V, bits_of(value) + (bits_of(rounded) << C::fraction_bits));
    }
#ifdef __AVX512F__
    return scale_unless_below(value, n, x, cutoff);
#else
    // 2^n may be out of range where the result is not, so it is applied in two steps.
    if constexpr (Domain == ExpDomain::not_positive) {
        return value * power_of_two<T>(rounded, 64) * (vanishes ? V{} : splat(T{0x1p-64}));
    } else {
        const V half = mul_add(n, splat(T{0.5}), splat(rounder<T>));
        const V rest = power_of_two<T>(rounded - (half - rounder<T>), 0);
        return value * power_of_two<T>(half, 0) * (vanishes ? V{} : rest);
    }
#endif
}

/// log(x / 2^lift), for a positive normal x.
///
/// log(x) = n log(2) + 2 atanh(s), where x = 2^n (1 + f), s = f / (2 + f) and |s| < 0.172.
template <class V>
PARTIALMIN_INLINE V log_of_normal(V x, V lift = V{}) {
    using T = Scalar<V>;
    using C = MathConstants<T>;
    // The offset makes the exponent step at sqrt(2) rather than at 2.
    const auto one = bits_of(splat(T{1}));
    const auto offset = one - bits_of(splat(static_cast<T>(0.7071067811865476)));
    const auto exponent = (bits_of(x) + offset) >> C::fraction_bits;
    const V f = __builtin_bit_cast(V, bits_of(x) - (exponent << C::fraction_bits) + one) - 1;
    const V n = __builtin_bit_cast(V, exponent + bits_of(splat(rounder<T>))) -
                (rounder<T> + C::bias + lift);

    // 2 s = f - f^2 / 2 + s f^2 / 2, which keeps the leading term exact.
    const V s = f / (2 + f);
    const V square = s * s;
    const V half_f_squared = T{0.5} * f * f;
    const V series = mul_add(square, polynomial(square, C::log_terms), half_f_squared);
    const V small = mul_add(s, series, n * C::ln2_low) - half_f_squared;
    return mul_add(n, splat(C::ln2_high), f + small);
}

template <class V>
PARTIALMIN_INLINE V log(V x) {
    using T = Scalar<V>;
    const auto subnormal = x < smallest_normal<T>;
    const V value = log_of_normal(x * (subnormal ? splat(T{0x1p64}) : splat(T{1})),
                                  subnormal ? splat(T{64}) : V{});
    const V not_positive = x == 0 ? splat(-infinity<T>) : splat(static_cast<T>(__builtin_nan("")));
    return x > 0 ? (x < infinity<T> ? value : x) : not_positive;
}

}  // namespace
}  // namespace partialmin::kernels
