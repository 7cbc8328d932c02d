// A stream's live groups, by key.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "base/hashing.hpp"
#include "regression/time.hpp"

namespace partialmin {

struct LiveGroup {
    Index key = 0;
    Index rows = 0;
    Index weighted_rows = 0;  ///< Those with a weight above 0.
    Wide<double> weight;
    double turnover = 0;    ///< The weight that has moved the mean, and so left its rounding there.
    Index newest_row = -1;  ///< In a window, the number of its last row with weight.
    Time last_time;         ///< Where weights fade, when `weight` was last right.
};

/// The groups lie side by side. Erasing one moves the last into its place.
class GroupTable {
public:
    static constexpr Index absent = -1;

    /// Each mean has `width` entries.
    explicit GroupTable(Index width) : width_(width) { reserve(8); }

    [[nodiscard]] Index size() const { return std::ssize(groups_); }
    [[nodiscard]] Index find(Index key) const { return index_[locate(key)]; }

    LiveGroup& operator[](Index at) { return groups_[at]; }
    const LiveGroup& operator[](Index at) const { return groups_[at]; }

    /// The high parts, then the low parts.
    [[nodiscard]] double* mean(Index at) { return &means_[2 * width_ * at]; }
    [[nodiscard]] const double* mean(Index at) const { return &means_[2 * width_ * at]; }

    PARTIALMIN_INLINE void prefetch(Index at) const {
        __builtin_prefetch(&groups_[at]);
        for (Index j = 0; j < std::min<Index>(2 * width_, 32); j += 8)
            __builtin_prefetch(mean(at) + j);
    }

    /// Only this allocates, so that the changes which follow it cannot fail.
    void reserve(Index count);

    /// Copies the groups of a table of the same capacity, without allocating.
    void assign(const GroupTable& other);

    /// Adds a group of no rows, for which there must be room.
    Index insert(Index key);
    void erase(Index at);

    /// Forgets the group's weight and mean.
    void empty(Index at);

    /// Returns the memory if the table is large and nearly empty.
    void shrink() noexcept;

private:
    [[nodiscard]] std::size_t home(Index key) const {
        return hash_of(key) >> (std::countl_zero(index_.size()) + 1);
    }

    [[nodiscard]] std::size_t locate(Index key) const {
        std::size_t place = home(key);
        while (index_[place] != absent && groups_[index_[place]].key != key) {
            place = (place + 1) & (index_.size() - 1);
        }
        return place;
    }

    void resize(Index capacity);

    Index width_;
    std::vector<LiveGroup> groups_;
    std::vector<double> means_;  ///< As long as the capacity.
    std::vector<Index> index_;   ///< Open addressing, at most half full.
};

}  // namespace partialmin
