#include "kernels/base/math.hpp"
#include "kernels/base/numbers.hpp"
#include "kernels/base/table.hpp"

namespace partialmin::kernels {
namespace {

constexpr Index block = 512;

/// Floats are judged as they are, since widening would halve the speed. `inside(vector)` gives a
/// mask, and must hold for `filler`.
template <class T, class Test>
bool all_lanes(const T* values, Index count, T filler, const Test& inside) {
    Bits<Vec<T>> good = inside(splat(filler));
    Index at = 0;
    for (; at + lanes<T> <= count; at += lanes<T>) {
        prefetch(values + at, scan_lead);
        good &= inside(load(values + at));
    }
    for (; at < count; ++at) good &= inside(splat(values[at]));
    return all_true(good);
}

/// A quicker test for limits that are not negative, since such floats are ordered as their bits
/// are. It fails on -0.0.
[[maybe_unused]] bool bits_within(const float* values, Index count, float low, float high) {
    const auto bits = [](Vec<float> value) { return __builtin_bit_cast(Unsigned<float>, value); };
    const auto lowest = bits(splat(low));
    Unsigned<float> furthest{};
    Index at = 0;
    for (; at + 64 <= count; at += 64) {
        prefetch_values(values, at + scan_lead / 4, 64);
#pragma GCC unroll 8
        for (int i = 0; i < 64; i += lanes<float>) {
            furthest = max(furthest, bits(load(values + at + i)) - lowest);
        }
    }
    return all_true(furthest <= bits(splat(high)) - lowest) &&
           all_lanes(values + at, count - at, low,
                     [&](Vec<float> v) { return (v >= low) & (v <= high); });
}

template <class T>
bool floats_within(const T* values, Index count, double lowest, double highest) {
    // A positive limit must not round to zero.
    const auto low =
        static_cast<T>(max<double>(lowest, lowest > 0 ? smallest_normal<T> : -largest<T>));
    const auto high = static_cast<T>(min<double>(highest, largest<T>));
    if constexpr (std::is_same_v<T, float> && vector_bytes > 16) {
        if (0 <= low && low <= high && bits_within(values, count, low, high)) return true;
    }
    return all_lanes(values, count, low, [&](Vec<T> v) { return (v >= low) & (v <= high); });
}

template <class T>
Extent extent_of(const T* values, Index stride, Index count) {
    T lowest = values[0];
    T highest = values[0];
    Index at = 0;
    if constexpr (sizeof(T) >= 4) {
        Vec<T> low = splat(lowest);
        Vec<T> high = low;
        for (; stride == 1 && at + lanes<T> <= count; at += lanes<T>) {
            prefetch(values + at, scan_lead);
            low = min(low, load(values + at));
            high = max(high, load(values + at));
        }
        lowest = reduce(low, [](auto a, auto b) { return min(a, b); });
        highest = reduce(high, larger);
    }
    with_constant<1>(stride, [&](auto apart) {
        for (Index i = at; i < count; ++i) {
            lowest = min(lowest, values[i * apart]);
            highest = max(highest, values[i * apart]);
        }
    });
    return {lowest, highest};
}

Extent integer_extent(Numbers numbers, Index count) {
    return with_data(numbers, [&]<class T>(const T* values) -> Extent {
        if constexpr (std::is_integral_v<T>) return extent_of(values, numbers.stride, count);
        return {};
    });
}

bool all_within(Numbers numbers, Index count, double lowest, double highest) {
    if (count == 0) return true;
    if (numbers.dtype != Dtype::float32 && numbers.dtype != Dtype::float64) {
        const Extent extent = integer_extent(numbers, count);
        return static_cast<double>(extent.lowest) >= lowest &&
               static_cast<double>(extent.highest) <= highest;
    }
    return with_float_type(numbers.dtype, [&]<class T>(T) {
        if (numbers.stride == 1) {
            return floats_within(static_cast<const T*>(numbers.data), count, lowest, highest);
        }
        T buffer[block];
        for (Index first = 0; first < count; first += block) {
            const Index size = min(block, count - first);
            convert(numbers.skip(first), size, buffer);
            if (!floats_within(buffer, size, lowest, highest)) return false;
        }
        return true;
    });
}

bool exposures_within(Numbers exposure, Numbers labels, Index count, double lowest,
                      double highest) {
    double exposure_buffer[block];
    double label_buffer[block] = {};
    for (Index first = 0; first < count; first += block) {
        const Index size = min(block, count - first);
        if (all_within(exposure.skip(first), size, lowest, highest)) continue;
        const double* e = fetch(exposure.skip(first), size, exposure_buffer);
        const double* y = labels ? fetch(labels.skip(first), size, label_buffer) : label_buffer;
        Index good = 0;
        for (Index i = 0; i < size; ++i) {
            const double judged = e[i] + y[i] == 0 ? lowest : e[i];
            good += static_cast<Index>(e[i] >= 0) & static_cast<Index>(judged >= lowest) &
                    static_cast<Index>(judged <= highest);
        }
        if (good < size) return false;
    }
    return true;
}

/// Appends `first` plus the position of each set bit. Eight are written whether or not there are so
/// many, since a branch for each would be random.
PARTIALMIN_INLINE Index* append_bits(std::uint64_t bits, Index first, Index* out) {
    Index* const end = out + __builtin_popcountll(bits);
    for (; out < end; out += 8) {
#pragma GCC unroll 8
        for (int at = 0; at < 8; ++at, bits &= bits - 1) {
            out[at] = first + __builtin_ctzll(bits | std::uint64_t{1} << 63);
        }
    }
    return end;
}

template <class T>
Index rises_of(const T* ids, Index row, Index last, Index* rises) {
    Index* out = rises;
    for (; row + 64 <= last; row += 64) {
        std::uint64_t rising = 0;
        Bits<Vec<T>> falling{};
        prefetch_values(ids, row + scan_lead / Index{sizeof(T)}, 64);
#pragma GCC unroll 16
        for (int at = 0; at < 64; at += lanes<T>) {
            const Vec<T> before = load(ids + row + at - 1);
            const Vec<T> own = load(ids + row + at);
            rising |= lanes_below(before, own) << at;
            falling |= own < before;
        }
        if (lanes_below(falling, Bits<Vec<T>>{}) != 0) return -1;
        out = append_bits(rising, row, out);
    }
    for (; row < last; ++row) {
        if (ids[row] < ids[row - 1]) return -1;
        *out = row;
        out += ids[row] > ids[row - 1] ? 1 : 0;
    }
    return out - rises;
}

Index find_rises(Numbers ids, Index first, Index last, Index* rises) {
    return ids.dtype == Dtype::int32
               ? rises_of(static_cast<const std::int32_t*>(ids.data), first, last, rises)
               : rises_of(static_cast<const std::int64_t*>(ids.data), first, last, rises);
}

bool never_falls(const Code* codes, Index count) {
    for (Index first = 1; first < count; first += block) {
        const Index last = min(first + block, count);
        Code falls = 0;
        for (Index i = first; i < last; ++i) falls |= codes[i] - codes[i - 1];
        if (falls < 0) return false;
    }
    return true;
}

void gather(Numbers numbers, const Index* positions, Index count, double* out) {
    with_data(numbers, [&](const auto* values) {
        for (Index i = 0; i < count; ++i) {
            out[i] = static_cast<double>(values[positions[i] * numbers.stride]);
        }
    });
}

template <auto Function>
void apply(Numbers numbers, Index count, void* out) {
    with_float_type(numbers.dtype, [&]<class T>(T) {
        for (Index first = 0; first < count; first += lanes<T>) {
            const Index size = min<Index>(lanes<T>, count - first);
            T values[lanes<T>] = {};
            convert(numbers.skip(first), size, values);
            store(values, Function(load(values)));
            copy(static_cast<T*>(out) + first, values, size);
        }
    });
}

constexpr auto any_exp = [](auto x) { return exp(x); };
constexpr auto falling_exp = [](auto x) { return exp<ExpDomain::not_positive>(x); };
constexpr auto any_log = [](auto x) { return log(x); };

}  // namespace

constinit const Scans PARTIALMIN_ISA::scans = {
    all_within, exposures_within, integer_extent, find_rises,         never_falls,
    convert,    gather,           apply<any_exp>, apply<falling_exp>, apply<any_log>};

}  // namespace partialmin::kernels
