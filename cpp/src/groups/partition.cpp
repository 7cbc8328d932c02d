#include "groups/partition.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "base/dispatch.hpp"
#include "base/hashing.hpp"
#include "base/huge_pages.hpp"
#include "base/values.hpp"
#include "groups/sorted_ids.hpp"
#include "groups/text_numbering.hpp"

namespace partialmin {
namespace {

constexpr Index most_groups = std::numeric_limits<Code>::max();
constexpr Index most_rows = Index{1} << 48;

/// Labels as 64-bit integers with the same order and the same ties.
template <class Label>
struct OrderedKeys {
    const Label* labels;
    Index stride;

    Index operator[](Index row) const {
        if constexpr (std::is_integral_v<Label>) {
            return labels[row * stride];
        } else {
            // Sign and magnitude become two's complement, which also folds -0.0 into 0.0.
            const auto bits = std::bit_cast<Index>(labels[row * stride]);
            return bits < 0 ? std::numeric_limits<Index>::min() - bits : bits;
        }
    }
};

template <class Visitor>
bool with_keys(Numbers labels, const Visitor& visit) {
    const auto keys = [&]<class Label>(Label) {
        return OrderedKeys<Label>{static_cast<const Label*>(labels.data), labels.stride};
    };
    if (labels.dtype == Dtype::int32) return visit(keys(std::int32_t{}));
    if (labels.dtype == Dtype::int64) return visit(keys(std::int64_t{}));
    return labels.dtype == Dtype::float64 && visit(keys(double{}));
}

/// Gives keys the numbers 0, 1, ... in order of appearance, by open addressing.
class KeyNumbering {
public:
    Code number(Index key) {
        Slot& slot = find(key);
        if (slot.code >= 0) return slot.code;
        const Code code = count_++;
        slot = {key, code};
        if (Index{count_} * 4 > std::ssize(slots_)) grow();
        return code;
    }

    void prefetch(Index key) const {
        if (count_ > 4096) __builtin_prefetch(&slots_[hash_of(key) >> shift_]);
    }

    [[nodiscard]] Index count() const { return count_; }

    /// For each number, the rank of its key.
    [[nodiscard]] std::vector<Code> ranks() && {
        std::erase_if(slots_, [](const Slot& slot) { return slot.code < 0; });
        std::sort(slots_.begin(), slots_.end(),
                  [](const Slot& a, const Slot& b) { return a.key < b.key; });
        std::vector<Code> ranks(slots_.size());
        for (Code rank = 0; rank < count_; ++rank) ranks[slots_[rank].code] = rank;
        return ranks;
    }

private:
    struct Slot {
        Index key = 0;
        Code code = -1;
    };

    Slot& find(Index key) {
        std::size_t at = hash_of(key) >> shift_;
        while (slots_[at].key != key && slots_[at].code >= 0) at = (at + 1) & (slots_.size() - 1);
        return slots_[at];
    }

    void grow() {
        const std::vector<Slot> old =
            std::exchange(slots_, large_vector<std::vector<Slot>>(std::ssize(slots_) * 2));
        --shift_;
        for (const Slot& slot : old) {
            if (slot.code >= 0) find(slot.key) = slot;
        }
    }

    std::vector<Slot> slots_ = std::vector<Slot>(256);
    int shift_ = 64 - 8;
    Code count_ = 0;
};

}  // namespace

Partition::Partition(Index rows)
    : rows_(rows), codes_(with_huge_pages(new Code[rows + lookahead], rows)) {
    std::fill_n(codes_.get() + rows, lookahead, 0);
}

Partition::Partition(std::vector<Index> offsets) : Partition(offsets.back()) {
    offsets_ = std::move(offsets);
    sizes_.resize(offsets_.size() - 1);
    first_rows_.resize(sizes_.size());
    for (Code group = 0; group < groups(); ++group) {
        const Index start = offsets_[group];
        const Index size = sizes_[group] = offsets_[group + 1] - start;
        first_rows_[group] = size > 0 ? start : -1;
        // Whole strides spare a random branch. Later groups overwrite what spills.
        for (Index at = 0; at < size; at += lookahead) {
            std::fill_n(codes_.get() + start + at, lookahead, group);
        }
    }
}

std::optional<Partition> Partition::factorize(Numbers labels, Index rows) {
    if (std::optional<std::vector<Index>> offsets = offsets_of_sorted(labels, rows)) {
        if (std::ssize(*offsets) - 1 > most_groups) return {};
        return Partition(std::move(*offsets));
    }
    const kernels::Scans& scans = *active_kernels().scans;
    Partition partition(rows);
    Index lowest = 0;
    auto span = std::numeric_limits<std::uint64_t>::max();
    if (labels.dtype == Dtype::float64) {
        if (!all_finite(labels, rows)) return {};
    } else if (rows > 0 && labels.dtype != Dtype::float32) {
        const kernels::Extent extent = scans.integer_extent(labels, rows);
        lowest = extent.lowest;
        span = static_cast<std::uint64_t>(extent.highest) - static_cast<std::uint64_t>(lowest);
    }
    const bool dense = std::cmp_less(span, std::min(rows + 256, most_groups));
    const bool numbered = with_keys(labels, [&](const auto& keys) {
        return dense ? partition.number_by_table(keys, lowest, static_cast<Index>(span) + 1)
                     : partition.number_by_hash(keys);
    });
    if (!numbered) return {};
    partition.drop_empty_groups();
    partition.locate_groups();
    return partition;
}

std::optional<Partition> Partition::factorize_text(const TextReader& read, Index rows) {
    Partition partition(rows);
    TextNumbering numbering;
    std::array<std::string_view, TextNumbering::block> room;
    for (Index first = 0; first < rows; first += TextNumbering::block) {
        const std::span texts(room.data(), std::min(TextNumbering::block, rows - first));
        if (numbering.count() > most_groups - TextNumbering::block || !read(first, texts))
            return {};
        numbering.number(texts, partition.codes_.get() + first);
    }
    partition.renumber(numbering.ranks(), numbering.count());
    partition.locate_groups();
    return partition;
}

std::optional<Partition> Partition::from_codes(Numbers codes, Index rows, Index groups) {
    if (groups < 0 || groups > most_groups || codes.dtype == Dtype::float64) return {};
    Partition partition(rows);
    const auto number = [&](const auto& keys) {
        return partition.number_by_table(keys, 0, groups);
    };
    if (!with_keys(codes, number)) return {};
    partition.locate_groups();
    return partition;
}

std::optional<Partition> Partition::from_offsets(const Index* offsets, Index groups) {
    if (groups < 0 || groups > most_groups) return {};
    std::vector<Index> bounds(offsets, offsets + groups + 1);
    if (bounds[0] != 0 || bounds.back() > most_rows ||
        !std::is_sorted(bounds.begin(), bounds.end()))
        return {};
    return Partition(std::move(bounds));
}

template <class Keys>
bool Partition::number_by_table(const Keys& keys, Index lowest, Index groups) {
    sizes_ = large_vector<std::vector<Index>>(groups);
    // Local copies, since a store to a size could otherwise alias them.
    const Keys local_keys = keys;
    const Index rows = rows_;
    Index* sizes = sizes_.data();
    Code* codes = codes_.get();
    const auto code_of = [=](Index row) {
        __builtin_prefetch(local_keys.labels + std::min(row + 256, rows - 1) * local_keys.stride);
        return static_cast<std::uint64_t>(local_keys[row]) - static_cast<std::uint64_t>(lowest);
    };

    // While the codes rise, each group's end is noted, since a count would wait for itself.
    Index row = 0;
    std::uint64_t highest = 0;
    for (; row < rows; ++row) {
        const std::uint64_t code = code_of(row);
        if (code < highest || code >= static_cast<std::uint64_t>(groups)) break;
        codes[row] = static_cast<Code>(highest = code);
        sizes[code] = row + 1;
    }
    for (Index group = 0, start = 0; start < row; ++group) {
        const Index end = std::max(sizes[group], start);
        sizes[group] = end - std::exchange(start, end);
    }

    for (; row < rows; ++row) {
        const std::uint64_t code = code_of(row);
        if (code >= static_cast<std::uint64_t>(groups)) return false;
        codes[row] = static_cast<Code>(code);
        ++sizes[code];
    }
    return true;
}

template <class Keys>
bool Partition::number_by_hash(const Keys& keys) {
    KeyNumbering numbering;
    for (Index row = 0; row < rows_; ++row) {
        if (numbering.count() == most_groups) return false;
        numbering.prefetch(keys[std::min(row + lookahead, rows_ - 1)]);
        codes_[row] = numbering.number(keys[row]);
    }
    const Index groups = numbering.count();
    renumber(std::move(numbering).ranks(), groups);
    return true;
}

void Partition::drop_empty_groups() {
    if (std::find(sizes_.begin(), sizes_.end(), 0) == sizes_.end()) return;
    std::vector<Code> new_codes(sizes_.size());
    Code kept = 0;
    for (std::size_t group = 0; group < sizes_.size(); ++group) {
        new_codes[group] = kept;
        kept += sizes_[group] > 0 ? 1 : 0;
    }
    renumber(new_codes, kept);
}

void Partition::renumber(const std::vector<Code>& new_codes, Index groups) {
    sizes_ = large_vector<std::vector<Index>>(groups);
    const Index rows = rows_;
    // Two loops, so that no miss of the cache waits for another.
    for (Index row = 0; row < rows; ++row) codes_[row] = new_codes[codes_[row]];
    for (Index row = 0; row < rows; ++row) ++sizes_[codes_[row]];
}

void Partition::locate_groups() {
    first_rows_.assign(sizes_.size(), -1);
    if (active_kernels().scans->never_falls(codes(), rows_)) {
        offsets_.resize(sizes_.size() + 1);
        std::partial_sum(sizes_.begin(), sizes_.end(), offsets_.begin() + 1);
        for (Index group = 0; group < groups(); ++group) {
            if (sizes_[group] > 0) first_rows_[group] = offsets_[group];
        }
        return;
    }
    // Shuffled labels show every group early, so most rows are never visited.
    Index unseen = groups() - std::count(sizes_.begin(), sizes_.end(), 0);
    for (Index row = 0; unseen > 0; ++row) {
        Index& first = first_rows_[codes_[row]];
        const Index is_new = first < 0 ? 1 : 0;
        first += is_new * (row + 1);
        unseen -= is_new;
    }
}

}  // namespace partialmin
