#pragma once

#include <cstdint>

namespace partialmin {

/// Whether an entry point answered, and if not, why. The reason is sought only after a failure.
enum class [[nodiscard]] Verdict : std::uint8_t {
    answered,
    invalid_value,  ///< The data or the options break a rule, so no method could answer.
    out_of_range,   ///< Every value is valid, but one is too extreme, or the answer overflows.
};

/// The verdict on a call that has failed.
constexpr Verdict failure(bool values_are_valid) {
    return values_are_valid ? Verdict::out_of_range : Verdict::invalid_value;
}

}  // namespace partialmin
