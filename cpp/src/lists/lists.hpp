// Which rows make up each list.
#pragma once

#include <algorithm>

#include "base/thread_pool.hpp"
#include "groups/partition.hpp"

namespace partialmin {

/// A view. Rows in list order need only their offsets, so sorted ids need no Partition.
struct Lists {
    Index rows;
    Index count;
    const Index* offsets;  ///< Null unless the rows are in list order.
    const Code* codes;     ///< May be null if they are.
    const Index* sizes;    ///< Likewise.

    static Lists of(const Partition& partition) {
        return {partition.rows(), partition.groups(), partition.offsets(), partition.codes(),
                partition.sizes()};
    }

    static Lists of(const std::vector<Index>& offsets) {
        return {offsets.back(), std::ssize(offsets) - 1, offsets.data(), nullptr, nullptr};
    }

    [[nodiscard]] Index list_of(Index row) const {
        if (codes != nullptr) return codes[row];
        return std::upper_bound(offsets, offsets + count, row) - offsets - 1;
    }

    /// The lists that fall to `part`, if each is to have about as many rows. Requires offsets.
    [[nodiscard]] Range share_of(int part, int parts) const {
        if (parts == 1) return {0, count};
        const Range own = share(rows, part, parts);
        const auto first_from = [&](Index row) {
            return std::lower_bound(offsets, offsets + count, row) - offsets;
        };
        return {first_from(own.begin), part + 1 == parts ? count : first_from(own.end)};
    }
};

}  // namespace partialmin
