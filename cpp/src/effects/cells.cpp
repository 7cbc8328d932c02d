#include "effects/cells.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "base/dispatch.hpp"
#include "base/huge_pages.hpp"
#include "base/thread_pool.hpp"

namespace partialmin {

struct Cells::Scratch {
    std::vector<Index> recent;    ///< The last cell with each hash. A miss only costs a merge.
    std::vector<double> tallies;  ///< Each level's weight within a group; otherwise 0.
};

Cells::Cells(const Partition& groups, Factors factors, const double* weights)
    : factors_(std::ssize(factors)),
      offsets_(groups.groups() + 1),
      cell_levels_(with_huge_pages(new Code[groups.rows() * factors_], groups.rows() * factors_)),
      weights_(with_huge_pages(new double[groups.rows()], groups.rows())),
      heaviest_levels_(groups.groups() * factors_),
      inverse_totals_(groups.groups()) {
    sort_rows(groups, factors, weights);
    diagonal_.resize(levels_ + 1);
    Scratch scratch{std::vector<Index>(4096, -1), std::vector<double>(levels_)};
    for (Index group = 0, row = 0; group < groups.groups(); row += groups.sizes()[group++]) {
        const Index first = offsets_[group];
        const Index last = row + groups.sizes()[group];
        if (weights == nullptr) std::fill(weights_.get() + row, weights_.get() + last, 1.0);
        const Index end = merge_group(row, last, first, scratch);
        if (end > first) finish_group(group, first, end, scratch);
        offsets_[group + 1] = end - first > 1 ? end : first;
        largest_group_ = std::max(largest_group_, end - first);
    }
}

void Cells::sort_rows(const Partition& groups, Factors factors, const double* weights) {
    std::vector<Index> cursors(groups.groups());
    std::exclusive_scan(groups.sizes(), groups.sizes() + groups.groups(), cursors.begin(), Index{});
    constexpr Index block = 256;
    std::array<Index, block> places{};
    for (Index first = 0; first < groups.rows(); first += block) {
        const Index count = std::min(block, groups.rows() - first);
        for (Index i = 0; i < count; ++i) {
            places[i] = groups.offsets() ? first + i : cursors[groups.codes()[first + i]]++;
            __builtin_prefetch(levels_of(places[i]));
        }
        Index start = 0;
        for (Index k = 0; k < factors_; start += factors[k++]->groups()) {
            const Code* codes = factors[k]->codes() + first;
            for (Index i = 0; i < count; ++i) {
                levels_of(places[i])[k] = static_cast<Code>(start + codes[i]);
            }
        }
        if (weights == nullptr) continue;
        for (Index i = 0; i < count; ++i) weights_[places[i]] = weights[first + i];
    }
    for (const Partition* factor : factors) levels_ += factor->groups();
}

/// Moves rows [first, last) down to `to`, as cells, and returns where those end.
Index Cells::merge_group(Index first, Index last, Index to, Scratch& scratch) {
    Index end = to;
    for (Index row = first; row < last; ++row) {
        const double weight = weights_[row];
        if (weight == 0) continue;
        const Code* levels = levels_of(row);
        std::size_t hash = 0;
        for (Index k = 0; k < factors_; ++k) hash = hash * 61 + levels[k];
        Index& cell = scratch.recent[hash & (scratch.recent.size() - 1)];
        const auto are_equal = [](Code a, Code b) { return a == b; };  // Spares a call of memcmp.
        if (cell >= to && cell < end &&
            std::equal(levels, levels + factors_, levels_of(cell), are_equal)) {
            weights_[cell] += weight;
            continue;
        }
        cell = end++;
        if (cell == row) continue;
        weights_[cell] = weight;
        for (Index k = 0; k < factors_; ++k) levels_of(cell)[k] = levels[k];
    }
    return end;
}

void Cells::finish_group(Index group, Index first, Index last, Scratch& scratch) {
    const Index heaviest =
        std::max_element(weights_.get() + first, weights_.get() + last) - weights_.get();
    if (heaviest != first) {
        std::swap(weights_[first], weights_[heaviest]);
        std::swap_ranges(levels_of(first), levels_of(first + 1), levels_of(heaviest));
    }
    const double total = std::accumulate(weights_.get() + first, weights_.get() + last, 0.0);
    const double inverse = inverse_totals_[group] = 1 / total;
    for (Index k = 0; k < factors_; ++k) {
        const Code heaviest_level = heaviest_levels_[group * factors_ + k] = levels_of(first)[k];
        // Summed apart, since subtracting that level's weight from the total could leave nothing.
        double others = 0;
        double own = 0;
        for (Index cell = first; cell < last; ++cell) {
            const Code level = levels_of(cell)[k];
            if (level == heaviest_level) {
                own += weights_[cell];
            } else {
                others += weights_[cell];
                scratch.tallies[level] += weights_[cell];
            }
        }
        if (others == 0) {
            for (Index cell = first; cell < last; ++cell) {
                levels_of(cell)[k] = static_cast<Code>(levels_);
            }
            continue;
        }
        diagonal_[heaviest_level] += own * inverse * others;
        for (Index cell = first + 1; cell < last; ++cell) {
            const Code level = levels_of(cell)[k];
            const double tally = std::exchange(scratch.tallies[level], 0);
            diagonal_[level] += tally * inverse * (total - tally);
        }
    }
}

kernels::CellView Cells::view() const {
    return {levels_,
            factors_,
            largest_group_,
            offsets_.data(),
            cell_levels_.get(),
            weights_.get(),
            inverse_totals_.data()};
}

void Cells::multiply(Matrix x, MutableMatrix out, Workspace& workspace) const {
    const Index size = levels_ * x.columns;
    const int parts = parts_for(std::min(count() * factors_, 50'000 * count() / (levels_ + 1)));
    auto* spare = workspace.take<double>(size * (parts - 1));
    workspace.for_part(parts - 1);
    parallel_for(parts, [&](int part) {
        const auto group_at = [&](Index cell) {
            return std::ranges::lower_bound(offsets_, cell) - offsets_.begin();
        };
        const Range cells = share(count(), part, parts);
        MutableMatrix sums = out;
        if (part > 0) sums.data = spare + size * (part - 1);
        active_kernels().effects->multiply(view(), group_at(cells.begin), group_at(cells.end), x,
                                           sums, workspace.for_part(part));
    });
    auto* result = static_cast<double*>(out.data);
    for (Index part = 1; part < parts; ++part) {
        std::transform(result, result + size, spare + size * (part - 1), result, std::plus());
    }
}

void Cells::find_means(Matrix x, MutableMatrix out, Workspace& workspace) const {
    active_kernels().effects->find_drifts(view(), x, out, workspace);
    for (Index group = 0; group < groups(); ++group) {
        if (inverse_totals_[group] == 0) continue;
        double* mean = static_cast<double*>(out.data) + group * x.columns;
        for (Index k = 0; k < factors_; ++k) {
            const auto* effect = static_cast<const double*>(x.data) +
                                 heaviest_levels_[group * factors_ + k] * x.columns;
            for (Index column = 0; column < x.columns; ++column) mean[column] += effect[column];
        }
    }
}

}  // namespace partialmin
