// Rows are sorted in two steps: into buckets of neighbouring groups, and then within each bucket.
// Neither step leaves the cache for a random place, so the cost per row does not grow with the
// rows.
#include "effects/cell_layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace partialmin {
namespace {

/// Calls body(factors), with a compile-time constant for the usual counts.
template <class Body>
void with_factor_count(Index factors, const Body& body) {
    if (factors == 1) return body(std::integral_constant<Index, 1>{});
    if (factors == 2) return body(std::integral_constant<Index, 2>{});
    return body(factors);
}

}  // namespace

/// Until it is merged, a bucket lies in the layout's own arrays, with its groups in `places_`.
class CellLayout::Buckets {
public:
    Buckets(CellLayout& layout, Factors factors) : layout_(layout), factors_(factors) {
        const Index wanted = std::clamp<Index>(layout.rows() / 8192, 1, 1024);
        shift_ = static_cast<int>(
            std::bit_width(static_cast<std::uint64_t>(layout.groups() / wanted / 2)));
    }

    [[nodiscard]] Index count() const { return first_from(layout_.groups()); }

    /// The first bucket that starts at or after a group.
    [[nodiscard]] Index first_from(Index group) const { return ((group - 1) >> shift_) + 1; }

    [[nodiscard]] Range groups_of(Index bucket) const {
        const auto start = [&](Index at) { return std::min(at << shift_, layout_.groups()); };
        return {start(bucket), start(bucket + 1)};
    }

    [[nodiscard]] Range rows_of(Index bucket) const {
        const Range groups = groups_of(bucket);
        return {layout_.row_offsets_[groups.begin], layout_.row_offsets_[groups.end]};
    }

    void fill(int parts) const {
        if (factors_[0]->offsets() != nullptr) return;
        std::vector<std::vector<Index>> cursors(parts, std::vector<Index>(count()));
        if (parts > 1) {
            parallel_for(parts, [&](int part) {
                const Range own = share(layout_.rows(), part, parts);
                for (const Code group : std::span(factors_[0]->codes() + own.begin, own.size())) {
                    ++cursors[part][group >> shift_];
                }
            });
        }
        for (Index bucket = 0; bucket < count(); ++bucket) {
            Index start = rows_of(bucket).begin;
            for (std::vector<Index>& own : cursors) start += std::exchange(own[bucket], start);
        }
        parallel_for(parts, [&](int part) {
            scatter(share(layout_.rows(), part, parts), cursors[part].data());
        });
    }

    /// Writes the levels of a bucket's rows in the order of their groups.
    void sort(Index bucket, Code* levels, Workspace& workspace) const {
        const Range rows = rows_of(bucket);
        if (factors_[0]->offsets() != nullptr) {
            place_levels(rows, levels, [&](Index row) { return row - rows.begin; });
            return;
        }
        const Range groups = groups_of(bucket);
        auto* cursors = workspace.take<Index>(groups.size());
        for (Index at = 0; at < groups.size(); ++at) {
            cursors[at] = layout_.row_offsets_[groups.begin + at] - rows.begin;
        }
        Index* numbers = layout_.sorted_rows_.get();
        auto* sorted = workspace.take<Index>(rows.size());
        with_factor_count(layout_.factors_, [=, this](auto factors) {
            const Code* groups_of_rows = layout_.places_.get();
            const Code* from = layout_.levels_.get();
            for (Index row = rows.begin; row < rows.end; ++row) {
                const Index to = cursors[groups_of_rows[row] - groups.begin]++;
                for (Index k = 0; k < factors; ++k)
                    levels[to * factors + k] = from[row * factors + k];
                sorted[to] = numbers[row];
            }
        });
        std::copy_n(sorted, rows.size(), numbers + rows.begin);
    }

private:
    template <class Place>
    void place_levels(Range rows, Code* levels, const Place& place_of) const {
        const Index factors = layout_.factors_;
        for (Index k = 0; k < factors; ++k) {
            const Code* codes = factors_[k + 1]->codes();
            const auto first = static_cast<Code>(layout_.first_levels_[k]);
            for (Index row = rows.begin; row < rows.end; ++row) {
                levels[place_of(row) * factors + k] = first + codes[row];
            }
        }
    }

    void scatter(Range rows, Index* cursors) const {
        constexpr Index block = 128;
        std::array<Index, block> places{};
        const Code* groups = factors_[0]->codes();
        const int shift = shift_;
        Code* groups_of_rows = layout_.places_.get();
        Code* levels = layout_.levels_.get();
        Index* numbers = layout_.sorted_rows_.get();
        const Index factors = layout_.factors_;
        for (Index first = rows.begin; first < rows.end; first += block) {
            const Index last = std::min(first + block, rows.end);
            for (Index row = first; row < last; ++row) {
                const Index place = places[row - first] = cursors[groups[row] >> shift]++;
                // There are too many streams for the processor to follow by itself.
                __builtin_prefetch(groups_of_rows + place + 16, 0, 2);
                __builtin_prefetch(levels + (place + 16) * factors, 0, 2);
                groups_of_rows[place] = groups[row];
                __builtin_prefetch(numbers + place + 8, 0, 2);
                numbers[place] = row;
            }
            place_levels({first, last}, levels, [&](Index row) { return places[row - first]; });
        }
    }

    CellLayout& layout_;
    Factors factors_;
    int shift_;
};

/// Turns the sorted rows of one group after another into cells, from the number `end` on.
class CellLayout::Merger {
public:
    Merger(CellLayout& layout, const double* weights, Index end)
        : layout_(layout), weights_(weights), end_(end) {}

    [[nodiscard]] Index end() const { return end_; }
    [[nodiscard]] Index largest_group() const { return largest_group_; }

    /// `levels` are those of the groups' rows.
    void merge(Range groups, const Code* levels) {
        with_factor_count(layout_.factors_, [&](auto factors) {
            for (Index group = groups.begin; group < groups.end; ++group) {
                const Range rows{layout_.row_offsets_[group], layout_.row_offsets_[group + 1]};
                const Range cells{end_, merge_rows(rows, levels, factors)};
                if (cells.size() > INT32_MAX) {
                    throw std::length_error("a level meets over 2^31 - 1 combinations of others");
                }
                take_out_shared_levels(group, cells, factors);
                if (cells.size() > 1) end_ = cells.end;
                layout_.cells_[group] = {cells.begin, end_};
                largest_group_ = std::max(largest_group_, cells.size());
                levels += rows.size() * factors;
            }
        });
    }

private:
    /// Returns where the cells end.
    template <class Count>
    Index merge_rows(Range rows, const Code* levels, Count factors) {
        Code* cell_levels = layout_.levels_.get();
        Code* places = layout_.places_.get();
        const Index* numbers = layout_.sorted_rows_.get();
        const double* weights = weights_;
        const Index first = end_;
        Index end = first;
        for (Index row = rows.begin; row < rows.end; ++row, levels += factors) {
            if (weights != nullptr && weights[numbers != nullptr ? numbers[row] : row] == 0) {
                places[row] = -1;
                continue;
            }
            std::size_t hash = 0;
            for (Index k = 0; k < factors; ++k) {
                hash = hash * 61 + (cell_levels[end * factors + k] = levels[k]);
            }
            // Without a branch: a row with no earlier cell to match is compared with its own.
            Index& recent = recent_[hash % recent_.size()];
            const bool is_own = static_cast<std::uint64_t>(recent - first) <
                                static_cast<std::uint64_t>(end - first);
            Index cell = is_own ? recent : end;
            Code differences = 0;
            for (Index k = 0; k < factors; ++k) {
                differences |= cell_levels[cell * factors + k] ^ levels[k];
            }
            if (differences != 0) [[unlikely]] {
                cell = end;
            }
            places[row] = static_cast<Code>((recent = cell) - first);
            end += cell == end ? 1 : 0;
        }
        return end;
    }

    template <class Count>
    void take_out_shared_levels(Index group, Range cells, Count factors) {
        const auto spare = static_cast<Code>(layout_.levels());
        for (Index k = 0; k < factors; ++k) {
            Code* levels = &layout_.levels_[cells.begin * factors + k];
            Index same = 0;
            while (same < cells.size() && levels[same * factors] == levels[0]) ++same;
            const bool is_shared = same > 0 && same == cells.size();
            layout_.shared_levels_[group * factors + k] = is_shared ? levels[0] : spare;
            for (Index at = 0; is_shared && at < same; ++at) levels[at * factors] = spare;
        }
    }

    CellLayout& layout_;
    const double* weights_;
    Index end_;
    Index largest_group_ = 0;
    std::array<Index, 2048>
        recent_{};  ///< The last cell with each hash. A miss only costs a merge.
};

CellLayout::CellLayout(Factors factors, const double* weights)
    : groups_(factors[0]->groups()),
      factors_(std::ssize(factors) - 1),
      row_offsets_(make_room<Index>(groups_ + 1)),
      places_(make_room<Code>(factors[0]->rows() + lookahead)),
      cells_(make_room<kernels::CellRange>(groups_)),
      levels_(make_room<Code>((factors[0]->rows() + lookahead) * factors_)),
      shared_levels_(make_room<Code>(groups_ * factors_)) {
    for (const Partition* factor : factors.subspan(1)) {
        first_levels_.push_back(levels() + factor->groups());
    }
    row_offsets_[0] = 0;
    std::partial_sum(factors[0]->sizes(), factors[0]->sizes() + groups_, row_offsets_.get() + 1);
    std::fill_n(&levels_[rows() * factors_], lookahead * factors_, 0);
    if (factors[0]->offsets() == nullptr) {
        sorted_rows_ = make_room<Index>(rows() + kernels::sorted_lookahead);
        std::fill_n(&sorted_rows_[rows()], kernels::sorted_lookahead, 0);
    }
    const int parts = parts_for(4 * rows());
    const bool has_zeros =
        weights != nullptr && std::find(weights, weights + rows(), 0.0) != weights + rows();
    const Buckets buckets(*this, factors);
    buckets.fill(parts);

    std::vector<Index> counts(parts);
    std::vector<Index> largest(parts);
    parallel_for(parts, [&](int part) {
        const Range groups = share_of_groups(part, parts);
        const Range own{buckets.first_from(groups.begin), buckets.first_from(groups.end)};
        const Range room{buckets.rows_of(own.begin).begin, buckets.rows_of(own.end).begin};
        Merger merger(*this, has_zeros ? weights : nullptr, room.begin);
        Workspace workspace;
        for (Index bucket = own.begin; bucket < own.end; ++bucket) {
            workspace.reset(Workspace::kept_by_a_thread);
            auto* levels = workspace.take<Code>(buckets.rows_of(bucket).size() * factors_);
            buckets.sort(bucket, levels, workspace);
            merger.merge(buckets.groups_of(bucket), levels);
        }
        const Index gap = std::min(lookahead, room.end - merger.end());
        std::fill_n(&levels_[merger.end() * factors_], gap * factors_, 0);
        counts[part] = merger.end() - room.begin;
        largest[part] = merger.largest_group();
    });
    count_ = std::reduce(counts.begin(), counts.end());
    largest_group_ = std::ranges::max(largest);
}

Range CellLayout::share_of_groups(int part, int parts) const {
    const auto start = [&](int at) -> Index {
        const Index* offsets = row_offsets_.get();
        if (at == parts) return groups_;
        return std::lower_bound(offsets, offsets + groups_, share(rows(), at, parts).begin) -
               offsets;
    };
    return {start(part), start(part + 1)};
}

void CellLayout::weigh_cells(Index group, const double* weights, double* totals) const {
    const auto [first, last] = cells_[group];
    const Range rows{row_offsets_[group], row_offsets_[group + 1]};
    const auto weight_of = [&](Index row) {
        if (weights == nullptr) return 1.0;
        if (sorted_rows_ == nullptr) return weights[row];
        __builtin_prefetch(weights + sorted_rows_[row + kernels::sorted_lookahead], 0, 2);
        return weights[sorted_rows_[row]];
    };
    if (last - first == rows.size()) {
        for (Index at = 0; at < rows.size(); ++at) totals[first + at] = weight_of(rows.begin + at);
    } else if (last > first) {
        std::fill(totals + first, totals + last, 0.0);
        for (Index row = rows.begin; row < rows.end; ++row) {
            if (places_[row] >= 0) totals[first + places_[row]] += weight_of(row);
        }
    }
}

}  // namespace partialmin
