// Reading and checking the values behind a view, whatever their type.
#pragma once

#include <limits>

#include "base/dispatch.hpp"

namespace partialmin {

constexpr double epsilon = std::numeric_limits<double>::epsilon();
constexpr double float32_epsilon = std::numeric_limits<float>::epsilon();

inline double number_at(Numbers numbers, Index at) {
    if (numbers.dtype == Dtype::float64) {
        return static_cast<const double*>(numbers.data)[at * numbers.stride];
    }
    double value = 0;
    active_kernels().scans->to_doubles(numbers.skip(at), 1, &value);
    return value;
}

/// Requires int32 or int64.
inline Index id_at(Numbers ids, Index at) {
    return ids.dtype == Dtype::int32 ? static_cast<const std::int32_t*>(ids.data)[at * ids.stride]
                                     : static_cast<const std::int64_t*>(ids.data)[at * ids.stride];
}

/// Requires entries whose squares are in range.
double column_norm(Tile tile, Index column);

bool all_finite(Numbers numbers, Index count);
bool all_finite(Matrix matrix);

/// Finite and not negative, as a weight must be. True if the numbers are absent.
bool all_non_negative(Numbers numbers, Index count);

}  // namespace partialmin
