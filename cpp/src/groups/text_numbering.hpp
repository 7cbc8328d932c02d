// Strings of bytes as the numbers 0, 1, ... in order of appearance.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/views.hpp"

namespace partialmin {

struct TextReader {
    /// Fills the span with the texts of the rows from `first` on, which must last until the
    /// thread's next call. False if a row has none.
    std::function<bool(Index first, std::span<std::string_view>)> read;
    bool is_thread_safe = false;
};

/// Writes the number of each row's text. Returns for each number the rank of its text by unsigned
/// bytes, which for UTF-8 is by code points. Empty if the reader fails, or the texts are too many.
std::optional<std::vector<Code>> number_texts(const TextReader& reader, Index rows, Code* numbers);

}  // namespace partialmin
