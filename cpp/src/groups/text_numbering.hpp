// Strings of bytes as the numbers 0, 1, ... in order of appearance.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/views.hpp"

namespace partialmin {

/// A hash table with open addressing. It keeps a copy of each distinct text.
class TextNumbering {
public:
    /// Texts are hashed this many at a time, so that their misses of the cache overlap.
    static constexpr Index block = 128;

    /// Writes the number of each text. There may be up to `block` of them.
    void number(std::span<const std::string_view> texts, Code* numbers);

    [[nodiscard]] Index count() const { return std::ssize(keys_); }

    /// For each number, the rank of its text by unsigned bytes. For UTF-8 that is by code points.
    [[nodiscard]] std::vector<Code> ranks() const;

private:
    /// Tells texts of up to 16 bytes apart by itself, and longer ones nearly always.
    struct Key {
        std::uint64_t head;
        std::uint64_t tail;
        std::uint64_t length;

        static Key of(std::string_view text);
        [[nodiscard]] std::uint64_t hash() const;
    };

    [[nodiscard]] std::string_view text_of(Code number) const;
    [[nodiscard]] bool holds(Code number, const Key& key, std::string_view text) const;
    Code insert(std::size_t slot, const Key& key, std::string_view text);
    void grow();

    static constexpr Code vacant = -1;

    std::vector<Code> slots_ = std::vector<Code>(256, vacant);
    int shift_ = 64 - 8;
    std::vector<Key> keys_;
    std::vector<std::size_t> starts_;
    std::string bytes_;
};

}  // namespace partialmin
