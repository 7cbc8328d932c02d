#include "groups/key_numbering.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "base/huge_pages.hpp"

namespace partialmin {
namespace {

using Entry = KeyNumbering::Entry;

/// Moves the entries to the start, with no branch on which slots are empty.
void close_gaps(std::vector<Entry>& slots) {
    std::size_t kept = 0;
    for (const Entry slot : slots) {
        slots[kept] = slot;
        kept += slot.number >= 0 ? 1 : 0;
    }
    slots.resize(kept);
}

/// Deals the entries into buckets by their leading bits, which leaves little to compare.
/// `spare` has room for as many.
void sort_by_key(Entry* entries, Index count, Entry* spare) {
    constexpr int most_bits = 11;  // So many buckets can be filled side by side within the cache.
    if (count <= 32) {
        std::ranges::sort(entries, entries + count, {}, &Entry::key);
        return;
    }
    const auto [lowest, highest] = std::ranges::minmax(std::span(entries, count), {}, &Entry::key);
    const auto distance = [from = lowest.key](const Entry& entry) {
        return static_cast<std::uint64_t>(entry.key) - static_cast<std::uint64_t>(from);
    };
    const int bits = std::min(most_bits, 64 - std::countl_zero(static_cast<std::uint64_t>(count)));
    const int dropped = std::max(64 - std::countl_zero(distance(highest)) - bits, 0);
    std::vector<Code> ends((std::size_t{1} << bits) + 1);
    for (Index at = 0; at < count; ++at) ++ends[(distance(entries[at]) >> dropped) + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (Index at = 0; at < count; ++at)
        spare[ends[distance(entries[at]) >> dropped]++] = entries[at];
    std::copy_n(spare, count, entries);
    Index start = 0;
    for (const Index end : ends) {
        if (end - start > 1) sort_by_key(entries + start, end - start, spare);
        start = end;
    }
}

}  // namespace

std::vector<Entry> KeyNumbering::sorted() && {
    close_gaps(slots_);
    slots_.resize(2 * static_cast<std::size_t>(count_));
    sort_by_key(slots_.data(), count_, slots_.data() + count_);
    slots_.resize(count_);
    return std::move(slots_);
}

void KeyNumbering::grow() {
    std::vector<Entry> old =
        std::exchange(slots_, large_vector<std::vector<Entry>>(std::ssize(slots_) * 2));
    --shift_;
    most_ *= 2;
    close_gaps(old);
    for (const Entry& entry : old) find(entry.key) = entry;
}

}  // namespace partialmin
