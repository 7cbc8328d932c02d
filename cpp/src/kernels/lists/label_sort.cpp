// A stable sort of each list by label. Short lists count each item's rank, which takes no branch.
// Long ones are dealt into buckets by the leading bits of their labels' range, until those are
// short.
#include "kernels/base/numbers.hpp"
#include "kernels/lists/ranked_table.hpp"

namespace partialmin::kernels {
namespace {

using Key = std::int64_t;

constexpr Index short_list = 32;
constexpr int most_bucket_bits = 11;

/// Integers stay as they are, since doubles would merge large ones.
template <class T>
PARTIALMIN_INLINE Key key_of(T label) {
    if constexpr (std::is_integral_v<T>) {
        return label;
    } else {
        return __builtin_bit_cast(Key, static_cast<double>(label)) & INT64_MAX;  // Without -0.
    }
}

/// `to` must not overlap `from`.
PARTIALMIN_INLINE void sort_short(const LabelledRow* from, Index count, LabelledRow* to) {
    constexpr int width = lanes<Key>;
    Key keys[short_list + width];
    Key ranks[short_list + width];
    for (Index at = 0; at < count; ++at) keys[at] = from[at].key;
    store(keys + count, Vec<Key>{});
    for (Index at = 0; at < count; at += width) {
        const Vec<Key> own = load(keys + at);
        Vec<Key> below{};
        for (Index other = 0; other < count; ++other) below -= splat(keys[other]) < own;
        store(ranks + at, below);
    }
    std::uint8_t placed[short_list] = {};  // Of those that share a rank.
    for (Index at = 0; at < count; ++at) to[ranks[at] + placed[ranks[at]]++] = from[at];
}

/// Leaves the result in `spare` if `moves`, and otherwise in `items`. Overwrites both.
// NOLINTNEXTLINE(misc-no-recursion): each level takes five or more of the keys' 63 bits.
void sort(LabelledRow* items, Index count, LabelledRow* spare, bool moves, Workspace& workspace) {
    if (count <= short_list) {
        sort_short(items, count, spare);
        if (!moves) copy(items, spare, count);
        return;
    }
    Key least = items[0].key;
    Key most = least;
    for (Index at = 1; at < count; ++at) {
        least = min(least, items[at].key);
        most = max(most, items[at].key);
    }
    if (least == most) {
        if (moves) copy(spare, items, count);
        return;
    }
    const auto bits = [](Key value) { return 64 - __builtin_clzll(value); };
    const int shift = max(bits(most - least) - min(bits(count) - 1, most_bucket_bits), 0);
    const Index buckets = ((most - least) >> shift) + 1;
    const Workspace::Scope scope(workspace);
    auto* next = workspace.zeros<Index>(buckets + 1);
    for (Index at = 0; at < count; ++at) ++next[((items[at].key - least) >> shift) + 1];
    for (Index bucket = 0; bucket < buckets; ++bucket) next[bucket + 1] += next[bucket];
    for (Index at = 0; at < count; ++at)
        spare[next[(items[at].key - least) >> shift]++] = items[at];
    // Neighbouring small buckets are sorted together.
    for (Index bucket = 0, start = 0; bucket < buckets; ++bucket) {
        if (bucket + 1 < buckets && next[bucket + 1] - start <= short_list / 2) continue;
        sort(spare + start, next[bucket] - start, items + start, !moves, workspace);
        start = next[bucket];
    }
}

}  // namespace

void PARTIALMIN_ISA::sort_by_label(Numbers labels, const Index* offsets, Index first, Index last,
                                   Index* order, std::uint8_t* opens, Workspace& workspace) {
    // Labels are fetched for many lists at once, so that the cache misses of shuffled rows overlap.
    constexpr Index block = 1024;
    while (first < last) {
        const Index start = offsets[first];
        Index end = first + 1;
        while (end < last && offsets[end + 1] - start <= block) ++end;
        const Index count = offsets[end] - start;
        const Workspace::Scope scope(workspace);
        auto* items = workspace.take<LabelledRow>(count);
        auto* sorted = workspace.take<LabelledRow>(count);
        with_data(labels, [&](const auto* values) {
            for (Index at = 0; at < count; ++at) {
                items[at] = {key_of(values[order[start + at] * labels.stride]), order[start + at]};
            }
        });
        for (; first < end; ++first) {
            const Index from = offsets[first] - start;
            const Index to = offsets[first + 1] - start;
            sort(items + from, to - from, sorted + from, true, workspace);
            Key previous = 0;
            for (Index at = from; at < to; ++at) {
                order[start + at] = sorted[at].row;
                opens[start + at] = sorted[at].key != previous ? 1 : 0;
                previous = sorted[at].key;
            }
        }
    }
}

}  // namespace partialmin::kernels
