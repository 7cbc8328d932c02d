#pragma once

#include <cstdint>

namespace partialmin {

/// Use the high bits. Two rounds of mixing separate regular keys, such as multiples of 2^32.
inline std::uint64_t hash_of(std::int64_t key) {
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const std::uint64_t hash = static_cast<std::uint64_t>(key) * golden_ratio;
    return (hash ^ (hash >> 32)) * golden_ratio;
}

}  // namespace partialmin
