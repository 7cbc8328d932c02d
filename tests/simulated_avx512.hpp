// The AVX-512 intrinsics that the kernels call, as plain loops, for `make avx512`.
//
// The compiler splits the kernels' other 64-byte vectors by itself. So this tests their logic at
// that width on a machine with only AVX2, but not the instructions that a real build would have.
#pragma once

#include <immintrin.h>

#include <cmath>

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*)
namespace simulated {
namespace {

template <class V>
constexpr int lanes = sizeof(V) / sizeof(V{}[0]);

/// value(i) in each lane i that the mask has, and 0 in the others.
template <class V, class Value>
V masked(unsigned mask, const Value& value) {
    V result{};
    for (int i = 0; i < lanes<V>; ++i) {
        if (((mask >> i) & 1) != 0) result[i] = value(i);
    }
    return result;
}

template <class V>
unsigned compare(V a, V b, int predicate) {
    if (predicate != _CMP_LT_OQ && predicate != _CMP_NLT_UQ) __builtin_trap();
    unsigned mask = 0;
    for (int i = 0; i < lanes<V>; ++i) {
        mask |= unsigned{(a[i] < b[i]) == (predicate == _CMP_LT_OQ)} << i;
    }
    return mask;
}

template <class V>
V fused(V a, V b, V c) {
    return masked<V>(~0U, [&](int i) { return std::fma(a[i], b[i], c[i]); });
}

template <class V>
V scale(unsigned mask, V value, V exponent) {
    return masked<V>(mask, [&](int i) {
        if (std::isnan(exponent[i])) return exponent[i];
        const double bounded = std::fmin(std::fmax(std::floor(exponent[i]), -1e4), 1e4);
        return std::ldexp(value[i], static_cast<int>(bounded));
    });
}

template <class T, class V>
void store(T* to, unsigned mask, V value) {
    for (int i = 0; i < lanes<V>; ++i) {
        if (((mask >> i) & 1) != 0) to[i] = value[i];
    }
}

inline __m512d load(unsigned mask, const double* from) {
    return masked<__m512d>(mask, [&](int i) { return from[i]; });
}

/// Each lane of the result from the same lane of `narrow`.
template <class V, class Narrow>
V widen(unsigned mask, Narrow narrow) {
    return masked<V>(mask, [&](int i) { return narrow[i]; });
}

template <class Keys, class V>
V permute(unsigned mask, Keys keys, V table) {
    return masked<V>(mask, [&](int i) { return table[keys[i] & (lanes<V> - 1)]; });
}

inline __m512 insert(__m512 whole, __m128 block, int place) {
    for (int i = 0; i < 4; ++i) whole[4 * place + i] = block[i];
    return whole;
}

}  // namespace
}  // namespace simulated

#define __AVX512F__ 1
#define _mm512_castps128_ps512(block) simulated::insert(__m512{}, block, 0)
#define _mm512_cmp_pd_mask simulated::compare
#define _mm512_cmp_ps_mask simulated::compare
#define _mm512_cmplt_epi32_mask(a, b) simulated::compare(__v16si(a), __v16si(b), _CMP_LT_OQ)
#define _mm512_cmplt_epi64_mask(a, b) simulated::compare(a, b, _CMP_LT_OQ)
#define _mm512_fmadd_pd simulated::fused
#define _mm512_fmadd_ps simulated::fused
#define _mm512_insertf32x4 simulated::insert
#define _mm512_mask_storeu_pd simulated::store
#define _mm512_mask_storeu_ps simulated::store
#define _mm512_maskz_cvtepu8_epi32(mask, bytes) simulated::widen<__v16si>(mask, __v16qu(bytes))
#define _mm512_maskz_cvtepu8_epi64(mask, bytes) simulated::widen<__v8di>(mask, __v16qu(bytes))
#define _mm512_maskz_cvtps_pd simulated::widen<__m512d>
#define _mm512_maskz_loadu_pd simulated::load
#define _mm512_maskz_permutexvar_pd simulated::permute
#define _mm512_maskz_permutexvar_ps simulated::permute
#define _mm512_maskz_scalef_pd simulated::scale
#define _mm512_maskz_scalef_ps simulated::scale
// NOLINTEND(*-reserved-identifier, cert-dcl*)
