// Numbers for distinct 64-bit keys, from a hash table with open addressing.
#pragma once

#include <vector>

#include "base/hashing.hpp"
#include "base/views.hpp"

namespace partialmin {

/// Gives keys the numbers 0, 1, ... in order of appearance.
class KeyNumbering {
public:
    struct Entry {
        Index key = 0;
        Code number = -1;
    };

    Code number(Index key) {
        Entry& slot = find(key);
        if (slot.number >= 0) [[likely]]
            return slot.number;
        const Code number = count_++;
        slot = {key, number};
        if (count_ > most_) grow();
        return number;
    }

    /// Starts to fetch the slot of a key that is soon to be numbered.
    void prefetch(Index key) const {
        if (count_ > 4096) __builtin_prefetch(&slots_[hash_of(key) >> shift_], 0, 2);
    }

    [[nodiscard]] Index count() const { return count_; }

    /// The entries, by rising key.
    [[nodiscard]] std::vector<Entry> sorted() &&;

private:
    Entry& find(Index key) {
        std::size_t at = hash_of(key) >> shift_;
        while (slots_[at].key != key && slots_[at].number >= 0) at = (at + 1) & (slots_.size() - 1);
        return slots_[at];
    }

    void grow();

    std::vector<Entry> slots_ = std::vector<Entry>(256);
    int shift_ = 64 - 8;
    Index most_ = 256 / 4;  ///< So many keys leave collisions rare enough to predict.
    Code count_ = 0;
};

}  // namespace partialmin
