#include "kernels/base/numbers.hpp"

namespace partialmin::kernels {
namespace {

template <class T, class From>
PARTIALMIN_INLINE T convert_one(From value) {
    if constexpr (std::is_same_v<From, std::int64_t> && sizeof(T) == 8 && vector_bytes == 32) {
        // AVX2 has no such conversion. Each half goes into the digits of a large double, from
        // which it comes out exactly, so their sum is the only rounding.
        const auto bits = static_cast<std::uint64_t>(value);
        const auto low = __builtin_bit_cast(double, (bits & 0xffffffff) | 0x4330000000000000);
        const auto high = __builtin_bit_cast(double, (bits >> 32) ^ 0x4530000080000000);
        return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
    } else {
        return static_cast<T>(value);
    }
}

template <class T>
void convert_to(Numbers numbers, Index count, T* __restrict out) {
    with_data(numbers, [&](const auto* data) {
        if (numbers.stride == 1) {
            for (Index i = 0; i < count; ++i) out[i] = convert_one<T>(data[i]);
        } else {
            for (Index i = 0; i < count; ++i) out[i] = static_cast<T>(data[i * numbers.stride]);
        }
    });
}

}  // namespace

void PARTIALMIN_ISA::convert(Numbers numbers, Index count, float* out) {
    convert_to(numbers, count, out);
}

void PARTIALMIN_ISA::convert(Numbers numbers, Index count, double* out) {
    convert_to(numbers, count, out);
}

}  // namespace partialmin::kernels
