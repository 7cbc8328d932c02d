#include "groups/partition.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "base/dispatch.hpp"
#include "base/huge_pages.hpp"
#include "base/thread_pool.hpp"
#include "base/values.hpp"
#include "groups/key_numbering.hpp"
#include "groups/sorted_ids.hpp"
#include "groups/text_numbering.hpp"

namespace partialmin {
namespace {

constexpr Index most_groups = std::numeric_limits<Code>::max();
constexpr Index most_rows = Index{1} << 48;

/// How far a key lies above another, modulo 2^64.
std::uint64_t distance(Index from, Index to) {
    return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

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

/// Integer labels that are `step` apart, such as days in nanoseconds, as 0, 1, ...
///
/// Multiplying by the inverse modulo 2^64 divides a multiple of the step exactly, and takes any
/// other number beyond the largest quotient that there can be.
template <class Keys>
struct SteppedKeys : Keys {
    SteppedKeys(Keys keys, Index from, std::uint64_t step)
        : Keys(keys), lowest(from), twos(std::countr_zero(step)) {
        // Each round of Newton's method doubles the bits that are right.
        for (int round = 0; round < 6; ++round) inverse *= 2 - (step >> twos) * inverse;
    }

    Index operator[](Index row) const {
        return static_cast<Index>(
            std::rotr(distance(lowest, Keys::operator[](row)) * inverse, twos));
    }

    Index lowest;
    int twos;
    std::uint64_t inverse = 1;
};

/// The greatest step on which a sample of the integer labels lies, as do the two ends of them all.
std::uint64_t guess_step(Numbers labels, Index rows, Index lowest, std::uint64_t span) {
    constexpr Index sample = 32;
    std::uint64_t step = span;
    for (Index at = 0; at < sample && step > 1; ++at) {
        step = std::gcd(step, distance(lowest, id_at(labels, at * rows / sample)));
    }
    return step;
}

/// A table with entries for more groups than this is worth prefetching.
constexpr Index few_groups = 1 << 15;

/// Calls visit(row) for each row, with the table's entries for later rows' codes on their way.
template <class Entry, class Visitor>
void for_each_entry(const Code* codes, Range rows, const Entry* table, Index groups,
                    const Visitor& visit) {
    constexpr Index lead = 64;
    Index row = rows.begin;
    for (; groups > few_groups && row + lead < rows.end; ++row) {
        __builtin_prefetch(table + codes[row + lead], 0, 2);
        visit(row);
    }
    for (; row < rows.end; ++row) visit(row);
}

void add_sizes(const Code* codes, Range rows, Index groups, Index* sizes) {
    for_each_entry(codes, rows, sizes, groups, [=](Index row) { ++sizes[codes[row]]; });
}

/// Writes the codes of some rows, and counts them into the zeroed `sizes`. The keys come by value,
/// since a store to a size could otherwise alias them. False if a code is `groups` or more.
template <class Keys>
bool count_codes(const Keys keys, Index lowest, Index groups, Range rows, Code* codes,
                 Index* sizes) {
    const auto code_of = [=](Index row) {
        __builtin_prefetch(keys.labels + std::min(row + 512, rows.end - 1) * keys.stride, 0, 2);
        return distance(lowest, keys[row]);
    };

    // While the codes rise, each group's end is noted, since a count would wait for itself.
    Index row = rows.begin;
    std::uint64_t highest = 0;
    for (; row < rows.end; ++row) {
        const std::uint64_t code = code_of(row);
        if (code < highest || code >= static_cast<std::uint64_t>(groups)) break;
        codes[row] = static_cast<Code>(highest = code);
        sizes[code] = row + 1;
    }
    for (Index group = 0, start = rows.begin; start < row; ++group) {
        const Index end = std::max(sizes[group], start);
        sizes[group] = end - std::exchange(start, end);
    }

    constexpr Index block = 4096;
    const bool counts_at_once = groups <= few_groups;
    while (row < rows.end) {
        const Range part{row, std::min(row + block, rows.end)};
        for (; row < part.end; ++row) {
            const std::uint64_t code = code_of(row);
            if (code >= static_cast<std::uint64_t>(groups)) return false;
            codes[row] = static_cast<Code>(code);
            if (counts_at_once) ++sizes[code];
        }
        if (!counts_at_once) add_sizes(codes, part, groups, sizes);
    }
    return true;
}

/// Each group's rows, from count(share of the rows, zeroed sizes) on each of several threads.
template <class Count>
std::vector<Index> count_in_parts(Index rows, Index groups, const Count& count) {
    // A thread's own sizes must be small beside its rows.
    const auto parts =
        static_cast<int>(std::clamp<Index>(rows / (4 * groups + 1), 1, parts_for(rows)));
    auto sizes = large_vector<std::vector<Index>>(groups);
    auto others = large_vector<std::vector<Index>>(groups * (parts - 1));
    parallel_for(parts, [&](int part) {
        count(share(rows, part, parts),
              part == 0 ? sizes.data() : others.data() + (part - 1) * groups);
    });
    for (auto other = others.begin(); other != others.end(); other += groups) {
        std::transform(sizes.begin(), sizes.end(), other, sizes.begin(), std::plus{});
    }
    return sizes;
}

void replace_codes(const std::vector<Code>& new_codes, Range rows, Code* codes) {
    const Code* table = new_codes.data();
    for_each_entry(codes, rows, table, std::ssize(new_codes),
                   [=](Index row) { codes[row] = table[codes[row]]; });
}

/// A bit for each group stays in the cache, and only the rows that may be first go to the table.
void find_many_first_rows(const Code* codes, Index rows, Index unseen,
                          std::vector<Index>& first_rows) {
    std::vector<std::uint64_t> seen(first_rows.size() / 64 + 1);
    const auto is_seen = [bits = seen.data()](Code code) {
        return bits[code >> 6] >> (code & 63) & 1;
    };
    constexpr Index block = 256;
    std::array<Index, block> candidates;  // NOLINT(*-member-init): written before it is read.
    for (Index first = 0; unseen > 0; first += block) {
        Index found = 0;
        for (Index row = first, end = std::min(first + block, rows); row < end; ++row) {
            candidates[found] = row;
            found += is_seen(codes[row]) != 0 ? 0 : 1;
        }
        // Backwards, so that of two candidates the earlier stays.
        while (found > 0) {
            const Index row = candidates[--found];
            const Code code = codes[row];
            unseen -= is_seen(code) != 0 ? 0 : 1;
            seen[code >> 6] |= std::uint64_t{1} << (code & 63);
            first_rows[code] = row;
        }
    }
}

/// The distinct keys of all the parts, rising.
std::vector<Index> merge_keys(const std::vector<std::vector<KeyNumbering::Entry>>& parts) {
    std::vector<Index> keys;
    for (const std::vector<KeyNumbering::Entry>& entries : parts) {
        std::vector<Index> own(entries.size());
        std::ranges::transform(entries, own.begin(), &KeyNumbering::Entry::key);
        std::vector<Index> both(keys.size() + own.size());
        both.erase(std::ranges::set_union(keys, own, both.begin()).out, both.end());
        keys = std::move(both);
    }
    return keys;
}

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
        span = distance(lowest, extent.highest);
    }
    const auto is_dense = [=](std::uint64_t highest) {
        return std::cmp_less(highest, std::min(rows + 256, most_groups));
    };
    const bool numbered = with_keys(labels, [&]<class Keys>(const Keys& keys) {
        if (is_dense(span))
            return partition.number_by_table(keys, lowest, static_cast<Index>(span) + 1);
        if constexpr (!std::is_same_v<Keys, OrderedKeys<double>>) {
            const std::uint64_t step = rows > 0 ? guess_step(labels, rows, lowest, span) : 1;
            if (is_dense(span / step) &&
                partition.number_by_table(SteppedKeys(keys, lowest, step), 0,
                                          static_cast<Index>(span / step) + 1)) {
                return true;
            }
        }
        return partition.number_by_hash(keys);
    });
    if (!numbered) return {};
    partition.drop_empty_groups();
    partition.locate_groups();
    return partition;
}

std::optional<Partition> Partition::factorize_text(const TextReader& reader, Index rows) {
    Partition partition(rows);
    const std::optional<std::vector<Code>> ranks =
        number_texts(reader, rows, partition.codes_.get());
    if (!ranks) return {};
    partition.renumber(*ranks, std::ssize(*ranks));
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
    std::atomic<bool> fits = true;
    sizes_ = count_in_parts(rows_, groups, [&](Range rows, Index* sizes) {
        if (!count_codes(keys, lowest, groups, rows, codes_.get(), sizes)) fits = false;
    });
    return fits;
}

template <class Keys>
bool Partition::number_by_hash(const Keys& keys) {
    // Each thread has a table of its own, which may come to hold every key.
    const int parts = std::min(parts_for(2 * rows_), 4);
    Code* codes = codes_.get();
    std::vector<std::vector<KeyNumbering::Entry>> entries(parts);
    std::atomic<bool> fits = true;
    parallel_for(parts, [&](int part) {
        const Range rows = share(rows_, part, parts);
        KeyNumbering numbering;
        for (Index row = rows.begin; row < rows.end && numbering.count() < most_groups; ++row) {
            numbering.prefetch(keys[std::min(row + 2 * lookahead, rows.end - 1)]);
            codes[row] = numbering.number(keys[row]);
        }
        if (numbering.count() == most_groups) fits = false;
        entries[part] = std::move(numbering).sorted();
    });
    const std::vector<Index> distinct = merge_keys(entries);
    if (!fits || std::ssize(distinct) > most_groups) return false;
    parallel_for(parts, [&](int part) {
        auto ranks = large_vector<std::vector<Code>>(std::ssize(entries[part]));
        Code rank = 0;
        for (const KeyNumbering::Entry& entry : entries[part]) {
            while (distinct[rank] < entry.key) ++rank;
            ranks[entry.number] = rank;
        }
        replace_codes(ranks, share(rows_, part, parts), codes);
    });
    count_sizes(std::ssize(distinct));
    return true;
}

void Partition::drop_empty_groups() {
    if (std::find(sizes_.begin(), sizes_.end(), 0) == sizes_.end()) return;
    auto new_codes = large_vector<std::vector<Code>>(groups());
    Code kept = 0;
    for (std::size_t group = 0; group < sizes_.size(); ++group) {
        const Index size = sizes_[kept] = sizes_[group];
        new_codes[group] = kept;
        kept += size > 0 ? 1 : 0;
    }
    sizes_.resize(kept);
    if (sizes_.size() < sizes_.capacity() / 2) sizes_.shrink_to_fit();
    const int parts = parts_for(rows_ / 2);
    parallel_for(parts, [&](int part) {
        replace_codes(new_codes, share(rows_, part, parts), codes_.get());
    });
}

void Partition::renumber(const std::vector<Code>& new_codes, Index groups) {
    // Two loops, so that no miss of the cache waits for another.
    replace_codes(new_codes, {0, rows_}, codes_.get());
    count_sizes(groups);
}

void Partition::count_sizes(Index groups) {
    sizes_ = count_in_parts(
        rows_, groups, [&](Range rows, Index* sizes) { add_sizes(codes(), rows, groups, sizes); });
}

void Partition::locate_groups() {
    first_rows_ = large_vector<std::vector<Index>>(groups());
    std::ranges::fill(first_rows_, -1);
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
    if (groups() > few_groups) {
        find_many_first_rows(codes(), rows_, unseen, first_rows_);
        return;
    }
    for (Index row = 0; unseen > 0; ++row) {
        Index& first = first_rows_[codes_[row]];
        const Index is_new = first < 0 ? 1 : 0;
        first += is_new * (row + 1);
        unseen -= is_new;
    }
}

}  // namespace partialmin
