// Reading Numbers, whatever their type and stride, as contiguous floats.
#pragma once

#include "kernels/base/simd.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

/// `out` must not overlap the numbers.
void convert(Numbers numbers, Index count, float* out);
void convert(Numbers numbers, Index count, double* out);

}  // namespace PARTIALMIN_ISA

using PARTIALMIN_ISA::convert;

namespace {

/// Calls body(pointer) with the data as its own type.
template <class Body>
PARTIALMIN_INLINE auto with_data(Numbers numbers, const Body& body) {
    switch (numbers.dtype) {
        case Dtype::float32:
            return body(static_cast<const float*>(numbers.data));
        case Dtype::int32:
            return body(static_cast<const std::int32_t*>(numbers.data));
        case Dtype::int64:
            return body(static_cast<const std::int64_t*>(numbers.data));
        case Dtype::uint8:
            return body(static_cast<const std::uint8_t*>(numbers.data));
        default:
            return body(static_cast<const double*>(numbers.data));
    }
}

/// The first `count` numbers: where they lie if they are contiguous T, or else in `buffer`.
template <class T>
PARTIALMIN_INLINE const T* fetch(Numbers numbers, Index count, T* buffer) {
    if (numbers.dtype == dtype_of<T> && numbers.stride == 1) {
        return static_cast<const T*>(numbers.data);
    }
    convert(numbers, count, buffer);
    return buffer;
}

/// As fetch, for a reader of whole vectors. Unless the array goes on for a vector more
/// (`may_overrun`), the numbers are copied and followed by zeros, for which `buffer` has room.
template <class T>
PARTIALMIN_INLINE const T* fetch_padded(Numbers numbers, Index count, bool may_overrun, T* buffer) {
    if (may_overrun && numbers.dtype == dtype_of<T> && numbers.stride == 1) {
        return static_cast<const T*>(numbers.data);
    }
    convert(numbers, count, buffer);
    store(buffer + count, Vec<T>{});
    return buffer;
}

}  // namespace
}  // namespace partialmin::kernels
