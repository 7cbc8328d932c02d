// Vectors of the instruction set being compiled for, through the compilers' vector extensions.
// Every intrinsic of the library is in this file.
//
// This folder is compiled once per instruction set, so all its code is in unnamed namespaces or in
// PARTIALMIN_ISA, and calls no template of the standard library: the linker would keep just one
// copy of a shared function, and it might be the AVX-512 one.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>  // A twentieth of the time to parse.
#endif

#include "base/views.hpp"

namespace partialmin::kernels {
namespace {

#ifdef __AVX512F__
constexpr int vector_bytes = 64;
#elif defined(__AVX2__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif

template <class T>
constexpr int lanes = vector_bytes / static_cast<int>(sizeof(T));

template <class T, int N>
struct VectorOf {
    using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

template <class T>
struct VectorOf<T, 1> {
    using Type = T;
};

/// N values of T. One value is a plain scalar, which the compilers handle better.
template <class T, int N = lanes<T>>
using Vec = typename VectorOf<T, N>::Type;  // NOLINT(*-redundant-typename): for Clang 14 and 15.

using Doubles = Vec<double>;

constexpr int step = lanes<double>;

/// The start of the vector that holds `column`.
PARTIALMIN_INLINE Index vector_start(Index column) {
    return column & -Index{step};
}

template <class V>
using Scalar = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

/// The integer vector with V's shape, which is also the type of a comparison.
template <class V>
using Bits = decltype(std::declval<V>() < std::declval<V>());

template <class T>
constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T largest = std::numeric_limits<T>::max();
template <class T>
constexpr T smallest_normal = std::numeric_limits<T>::min();
constexpr double epsilon = std::numeric_limits<double>::epsilon();

template <class T>
constexpr Dtype dtype_of = sizeof(T) == 4 ? Dtype::float32 : Dtype::float64;

/// std::array, with members that are private to this instruction set.
template <class T, int N>
struct Array {
    T values[N];

    PARTIALMIN_INLINE T& operator[](int at) { return values[at]; }
    PARTIALMIN_INLINE const T& operator[](int at) const { return values[at]; }

    PARTIALMIN_INLINE void operator+=(const Array& other) {
        for (int at = 0; at < N; ++at) values[at] += other[at];
    }
};

// Memory.

template <class T, int N = lanes<T>>
PARTIALMIN_INLINE Vec<T, N> load(const T* from) {
    Vec<T, N> value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T, class V>
PARTIALMIN_INLINE void store(T* to, V value) {
    // Unlike memcpy, a typed store does not force the compiler to reload all other memory.
    using Unaligned [[gnu::aligned(alignof(T))]] = V;
    *reinterpret_cast<Unaligned*>(to) = value;
}

template <class T>
PARTIALMIN_INLINE void copy(T* to, const T* from, Index count) {
    std::memcpy(to, from, static_cast<std::size_t>(count) * sizeof(T));
}

/// Up to `count` values, then zeros. Reads nothing beyond them.
template <class T>
PARTIALMIN_INLINE Vec<T> load_first(const T* from, int count) {
    if (count >= lanes<T>) return load(from);
#ifdef __AVX512F__
    if constexpr (std::is_same_v<T, double>) return _mm512_maskz_loadu_pd((1U << count) - 1, from);
#elif defined(__AVX2__)
    if constexpr (std::is_same_v<T, double>) {
        return _mm256_maskload_pd(from, __m256i{0, 1, 2, 3} < count);
    }
#endif
    if constexpr (lanes<T> == 2) return Vec<T>{count > 0 ? *from : 0};
    T values[lanes<T>] = {};
    copy(values, from, count);
    return load(values);
}

/// Stores up to `count` lanes.
template <class T>
PARTIALMIN_INLINE void store_first(T* to, Vec<T> value, int count) {
    if (count >= lanes<T>) {
        store(to, value);
        return;
    }
#ifdef __AVX512F__
    if constexpr (std::is_same_v<T, float>) {
        _mm512_mask_storeu_ps(to, (1U << count) - 1, value);
    } else {
        _mm512_mask_storeu_pd(to, (1U << count) - 1, value);
    }
#else
    T values[lanes<T>];
    store(values, value);
    copy(to, values, count);
#endif
}

/// Stores past the caches, which spares the read of each line before it is written. Requires
/// 16-byte alignment, and a call of finish_streaming() afterwards.
template <class T, class V>
PARTIALMIN_INLINE void stream(T* to, V value) {
#ifdef __SSE2__
    if constexpr (sizeof value >= 16) {
        const auto words = __builtin_bit_cast(Vec<long long, sizeof value / 8>, value);
#pragma GCC unroll 4
        for (int at = 0; at < int{sizeof value / 16}; ++at) {
            _mm_stream_si128(reinterpret_cast<__m128i*>(to) + at,
                             __m128i{words[2 * at], words[2 * at + 1]});
        }
        return;
    }
#endif
    store(to, value);
}

PARTIALMIN_INLINE void finish_streaming() {
#ifdef __SSE2__
    _mm_sfence();
#endif
}

/// Starts to fetch the line `bytes` after `base`, which need not be a valid address.
template <int Cache = 1>
PARTIALMIN_INLINE void prefetch(const void* base, Index bytes = 0) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave its array.
    __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<Index>(base) + bytes), 0,
                       4 - Cache);
}

template <class T>
PARTIALMIN_INLINE void prefetch_values(const T* base, Index first, Index count) {
    constexpr Index size = sizeof(T);
    for (Index at = 0; at < count * size; at += cache_line) prefetch(base, first * size + at);
}

/// Starts to fetch a much later row into the second-level cache, since waiting for memory would tie
/// up the first level's few requests. Rows under 4 wide would repeat the same line too often.
template <class T, class Width>
PARTIALMIN_INLINE void prefetch_stream(const T* row, Index stride, Width width) {
    constexpr Index size = sizeof(T);
    const Index lead = (width <= 32 ? 128 : 16) * stride * size;
    if (width < 4) return;
    for (Index at = 0; at < width * size; at += cache_line) prefetch<2>(row, lead + at);
}

/// How far ahead a plain scan prefetches. The hardware's prefetcher stops at each page boundary.
constexpr Index scan_lead = 3072;

// Arithmetic.

template <class T>
PARTIALMIN_INLINE Vec<T> splat(T value) {
    return value - Vec<T>{};
}

/// The larger of the two; `a` if either is NaN.
template <class V>
PARTIALMIN_INLINE V max(V a, V b) {
    return b > a ? b : a;
}

/// The smaller of the two; `a` if either is NaN.
template <class V>
PARTIALMIN_INLINE V min(V a, V b) {
    return b < a ? b : a;
}

PARTIALMIN_INLINE double abs(double value) {
    return __builtin_fabs(value);
}

PARTIALMIN_INLINE Doubles abs(Doubles value) {
    return __builtin_bit_cast(Doubles, __builtin_bit_cast(Bits<Doubles>, value) & INT64_MAX);
}

PARTIALMIN_INLINE double sqrt(double value) {
    return __builtin_sqrt(value);
}

PARTIALMIN_INLINE Doubles sqrt(Doubles value) {
    for (int lane = 0; lane < lanes<double>; ++lane) value[lane] = __builtin_sqrt(value[lane]);
    return value;
}

/// a * b + c, fused where the hardware can. Nothing else is ever fused, because several
/// formulas rely on equal products cancelling exactly.
template <class V>
PARTIALMIN_INLINE V mul_add(V a, V b, V c) {
    [[maybe_unused]] constexpr bool single = std::is_same_v<Scalar<V>, float>;
#ifdef __AVX512F__
    if constexpr (single) {
        return _mm512_fmadd_ps(a, b, c);
    } else {
        return _mm512_fmadd_pd(a, b, c);
    }
#elif defined(__AVX2__)
    if constexpr (single) {
        return _mm256_fmadd_ps(a, b, c);
    } else {
        return _mm256_fmadd_pd(a, b, c);
    }
#else
    return a * b + c;
#endif
}

#ifdef __AVX512F__
/// value * 2^exponent, or 0 where `x < cutoff`. Masked lanes take no slow path for underflow.
template <class V>
PARTIALMIN_INLINE V scale_unless_below(V value, V exponent, V x, V cutoff) {
    if constexpr (std::is_same_v<Scalar<V>, float>) {
        return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, cutoff, _CMP_NLT_UQ), value, exponent);
    } else {
        return _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask(x, cutoff, _CMP_NLT_UQ), value, exponent);
    }
}
#endif

// Conversions.

/// N values of float or double, as doubles.
template <int N, class T>
PARTIALMIN_INLINE Vec<double, N> load_doubles(const T* from) {
    const Vec<T, N> value = load<T, N>(from);
    if constexpr (N == 1 || std::is_same_v<T, double>) {
        return value;
        // GCC would convert the halves of a wide vector one by one.
#ifdef __AVX512F__
    } else if constexpr (N == 8) {
        return _mm512_maskz_cvtps_pd(0xff, value);
#endif
#ifdef __AVX2__
    } else if constexpr (N == 4) {
        return _mm256_cvtps_pd(value);
#endif
    } else {
        return __builtin_convertvector(value, Vec<double, N>);
    }
}

/// Stores N doubles as float or double.
template <int N, bool Streamed = false, class T>
PARTIALMIN_INLINE void store_doubles(T* to, Vec<double, N> value) {
    if constexpr (N == 1) {
        *to = static_cast<T>(value);
    } else if constexpr (Streamed) {
        stream(to, __builtin_convertvector(value, Vec<T, N>));
    } else {
        store(to, __builtin_convertvector(value, Vec<T, N>));
    }
}

// Work across lanes.

/// Lane i of the result is lane pick(i) of a followed by b.
template <class V, class Pick>
PARTIALMIN_INLINE V shuffle(V a, V b, Pick) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
#ifdef __clang__
        return __builtin_shufflevector(a, b, Pick{}(Lane)...);
#else
        return __builtin_shuffle(a, b, Bits<V>{Pick{}(Lane)...});
#endif
    }(std::make_integer_sequence<int, lanes<Scalar<V>>>{});
}

/// The even (Parity 0) or odd runs of Run lanes of a followed by b.
template <int Parity, int Run = 1, class V>
PARTIALMIN_INLINE V unzip(V a, V b) {
    return shuffle(a, b, [](int lane) { return (2 * (lane / Run) + Parity) * Run + lane % Run; });
}

/// The lanes of the first (Half 0) or second halves of a and b, in alternation.
template <int Half, class V>
PARTIALMIN_INLINE V zip(V a, V b) {
    return shuffle(a, b, [](int lane) {
        constexpr int width = lanes<Scalar<V>>;
        return lane % 2 * width + Half * width / 2 + lane / 2;
    });
}

/// As unzip, but within each 128-bit block, where x86 shuffles are cheapest.
template <int Parity, class V>
PARTIALMIN_INLINE V unzip_within_blocks(V a, V b) {
    return shuffle(a, b, [](int lane) {
        constexpr int block = 16 / sizeof(Scalar<V>);
        const int source = 2 * (lane % block) + Parity;
        return source / block * lanes<Scalar<V>> + lane / block * block + source % block;
    });
}

/// Lane i of the result combines all the lanes of vectors[i], of which there is one per lane.
///
/// Costs two shuffles per vector, where reducing each on its own costs log2(lanes).
template <class V, class Combine, int Count = lanes<Scalar<V>>>
PARTIALMIN_INLINE V reduce_each(const V* vectors, Combine combine) {
    if constexpr (Count == 1) {
        return vectors[0];
    } else {
        constexpr int block = 16 / sizeof(Scalar<V>);
        const V a = reduce_each<V, Combine, Count / 2>(vectors, combine);
        const V b = reduce_each<V, Combine, Count / 2>(vectors + Count / 2, combine);
        if constexpr (Count <= block) {
            return combine(unzip_within_blocks<0>(a, b), unzip_within_blocks<1>(a, b));
        } else {
            return combine(unzip<0, block>(a, b), unzip<1, block>(a, b));
        }
    }
}

template <class V, class Combine, int Distance = lanes<Scalar<V>> / 2>
PARTIALMIN_INLINE Scalar<V> reduce(V value, Combine combine) {
    if constexpr (Distance == 0) {
        return value[0];
    } else {
        const V partner = shuffle(value, value, [](int lane) { return lane ^ Distance; });
        return reduce<V, Combine, Distance / 2>(combine(value, partner), combine);
    }
}

constexpr auto plus = [](auto a, auto b) { return a + b; };
constexpr auto larger = [](auto a, auto b) { return max(a, b); };

template <class Mask>
PARTIALMIN_INLINE bool all_true(Mask mask) {
    return reduce(mask, [](Mask a, Mask b) { return a & b; }) != 0;
}

/// Bit i is set if a[i] < b[i].
template <class V>
PARTIALMIN_INLINE std::uint64_t lanes_below(V a, V b) {
    using T = Scalar<V>;
#ifdef __AVX512F__
    if constexpr (std::is_same_v<T, float>) {
        return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ);
    } else if constexpr (std::is_same_v<T, double>) {
        return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
    } else {
        const auto left = __builtin_bit_cast(__m512i, a);
        const auto right = __builtin_bit_cast(__m512i, b);
        if constexpr (sizeof(T) == 4) return _mm512_cmplt_epi32_mask(left, right);
        return _mm512_cmplt_epi64_mask(left, right);
    }
#elif defined(__AVX2__)
    return static_cast<unsigned>(sizeof(T) == 4
                                     ? _mm256_movemask_ps(__builtin_bit_cast(__m256, a < b))
                                     : _mm256_movemask_pd(__builtin_bit_cast(__m256d, a < b)));
#elif defined(__SSE2__)
    return static_cast<unsigned>(sizeof(T) == 4
                                     ? _mm_movemask_ps(__builtin_bit_cast(__m128, a < b))
                                     : _mm_movemask_pd(__builtin_bit_cast(__m128d, a < b)));
#else
    std::uint64_t bits = 0;
    for (int lane = 0; lane < lanes<T>; ++lane) bits |= std::uint64_t{a[lane] < b[lane]} << lane;
    return bits;
#endif
}

/// table[keys[i]] in lane i, for keys below a vector's length. Reads a whole vector of the table.
template <class T>
PARTIALMIN_INLINE Vec<T> pick(const T* table, const std::uint8_t* keys) {
#ifdef __AVX2__
    long long words[2] = {};
    std::memcpy(words, keys, lanes<T>);
    const __m128i bytes{words[0], words[1]};
#ifdef __AVX512F__
    if constexpr (sizeof(T) == 4) {
        return _mm512_maskz_permutexvar_ps(0xffff, _mm512_maskz_cvtepu8_epi32(0xffff, bytes),
                                           load(table));
    } else {
        return _mm512_maskz_permutexvar_pd(0xff, _mm512_maskz_cvtepu8_epi64(0xff, bytes),
                                           load(table));
    }
#else
    if constexpr (sizeof(T) == 4) {
        return _mm256_permutevar8x32_ps(load(table), _mm256_cvtepu8_epi32(bytes));
    } else {
        // Key k picks the halves 2 k and 2 k + 1.
        const __m128i even = _mm_add_epi8(bytes, bytes);
        const __m128i halves = _mm_unpacklo_epi8(even, even | _mm_set1_epi8(1));
        return _mm256_castps_pd(
            _mm256_permutevar8x32_ps(_mm256_castpd_ps(load(table)), _mm256_cvtepu8_epi32(halves)));
    }
#endif
#else
    Vec<T> values{};
    for (int lane = 0; lane < lanes<T>; ++lane) values[lane] = table[keys[lane]];
    return values;
#endif
}

/// A vector whose 128-bit block k is read from source(k).
template <class T, class Source>
PARTIALMIN_INLINE Vec<T> load_blocks(const Source& source) {
    const auto block = [&](int k) __attribute__((always_inline)) {
        return __builtin_bit_cast(Vec<float, 4>, load<T, 16 / sizeof(T)>(source(k)));
    };
#ifdef __AVX512F__
    const __m512 half = _mm512_insertf32x4(_mm512_castps128_ps512(block(0)), block(1), 1);
    return __builtin_bit_cast(
        Vec<T>, _mm512_insertf32x4(_mm512_insertf32x4(half, block(2), 2), block(3), 3));
#elif defined(__AVX2__)
    return __builtin_bit_cast(Vec<T>, _mm256_set_m128(block(1), block(0)));
#else
    return __builtin_bit_cast(Vec<T>, block(0));
#endif
}

/// The lanes of `value` folded into doubles, so that long sums of floats stay accurate.
template <class V>
PARTIALMIN_INLINE Doubles widen_and_fold(V value) {
    if constexpr (std::is_same_v<Scalar<V>, double>) {
        return value;
    } else {
        float halves[lanes<float>];
        store(halves, value);
        return load_doubles<lanes<double>>(halves) +
               load_doubles<lanes<double>>(halves + lanes<double>);
    }
}

PARTIALMIN_INLINE Doubles lane_numbers() {
    return []<int... Lane>(std::integer_sequence<int, Lane...>) {
        return Doubles{Lane...};
    }(std::make_integer_sequence<int, lanes<double>>{});
}

/// True in the first `count` lanes.
template <class T>
PARTIALMIN_INLINE Bits<Vec<T>> first_lanes(int count) {
    using Mask = Bits<Vec<T>>;
    // 32-bit comparisons, because SSE2 has no wider ones.
    using Words = Vec<std::int32_t>;
    constexpr int words_per_lane = sizeof(T) / 4;
    const Words lane = []<int... Word>(std::integer_sequence<int, Word...>) {
        return Words{(Word / words_per_lane)...};
    }(std::make_integer_sequence<int, lanes<std::int32_t>>{});
    if constexpr (vector_bytes == 16 || sizeof(T) == 4) {
        return __builtin_bit_cast(Mask, lane < count);
    } else {
        return (__builtin_bit_cast(Mask, lane) & 0xff) < Scalar<Mask>{count};
    }
}

/// `value` in the first `count` lanes, and `filler` in the others.
template <class V>
PARTIALMIN_INLINE V keep_first(V value, int count, V filler = V{}) {
    const Bits<V> kept = first_lanes<Scalar<V>>(count);
    if constexpr (vector_bytes > 16) return kept ? value : filler;
    // SSE2 cannot test 64-bit lanes, so for a choice GCC would branch on each.
    const auto bits = [](V floats) { return __builtin_bit_cast(Bits<V>, floats); };
    return __builtin_bit_cast(V, (bits(value) & kept) | (bits(filler) & ~kept));
}

/// Calls piece.operator()<N>(column) so that the pieces cover [0, width) exactly: whole vectors,
/// then ever shorter ones. Rows of any width are thus handled without masks.
template <int N = lanes<double>, class Piece>
PARTIALMIN_INLINE void for_each_piece(Index width, const Piece& piece) {
    if constexpr (N == lanes<double>) {
        for (Index column = 0; column + N <= width; column += N) {
            piece.template operator()<N>(column);
        }
    } else if ((width & N) != 0) {
        piece.template operator()<N>(width & -Index{2} * N);
    }
    if constexpr (N > 1) for_each_piece<N / 2>(width, piece);
}

/// The same, without the pieces that this width lacks, which would cost time to compile.
template <int N = lanes<double>, Index Width, class Piece>
PARTIALMIN_INLINE void for_each_piece(std::integral_constant<Index, Width> width,
                                      const Piece& piece) {
    if constexpr (N == lanes<double> && Width >= N) {
        for (Index column = 0; column + N <= Width; column += N) {
            piece.template operator()<N>(column);
        }
    } else if constexpr ((Width & N) != 0) {
        piece.template operator()<N>(Width & -Index{2} * N);
    }
    if constexpr (Width % N != 0) for_each_piece<N / 2>(width, piece);
}

/// A fold, since a recursion would have the compiler inline and optimise each body many times.
template <Index... Less, class Body>
PARTIALMIN_INLINE void with_one_of(std::integer_sequence<Index, Less...>, Index width,
                                   const Body& body) {
    if (!((width == Less + 1 && (body(std::integral_constant<Index, Less + 1>{}), true)) || ...)) {
        body(width);
    }
}

/// Calls body(width), with a compile-time constant if it is at most Most, so narrow rows unroll.
template <int Most, class Body>
PARTIALMIN_INLINE void with_constant(Index width, const Body& body) {
    with_one_of(std::make_integer_sequence<Index, Most>{}, width, body);
}

/// Calls body(T{}) with the float type that `dtype` names.
template <class Body>
PARTIALMIN_INLINE auto with_float_type(Dtype dtype, const Body& body) {
    return dtype == Dtype::float32 ? body(float{}) : body(double{});
}

}  // namespace
}  // namespace partialmin::kernels
