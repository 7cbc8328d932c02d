#include "regression/group_table.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace partialmin {

void GroupTable::reserve(Index count) {
    if (2 * count > std::ssize(index_)) {
        resize(static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(count))));
    }
    groups_.reserve(index_.size() / 2);  // A copy of a vector has no spare room.
}

void GroupTable::resize(Index capacity) {
    std::vector<LiveGroup> groups;
    groups.reserve(capacity);
    groups.assign(groups_.begin(), groups_.end());
    std::vector<double> means(2 * width_ * capacity);
    std::copy_n(means_.begin(), 2 * width_ * size(), means.begin());
    index_ = std::vector<Index>(2 * capacity, absent);
    groups_ = std::move(groups);
    means_ = std::move(means);
    for (Index at = 0; at < size(); ++at) index_[locate(groups_[at].key)] = at;
}

void GroupTable::assign(const GroupTable& other) {
    groups_ = other.groups_;
    index_ = other.index_;
    means_.resize(other.means_.size());
    std::copy_n(other.means_.begin(), 2 * width_ * size(), means_.begin());
}

Index GroupTable::insert(Index key) {
    const Index at = index_[locate(key)] = size();
    groups_.emplace_back().key = key;
    empty(at);
    return at;
}

void GroupTable::empty(Index at) {
    groups_[at].weighted_rows = 0;
    groups_[at].weight = {};
    groups_[at].turnover = 0;
    std::fill_n(mean(at), 2 * width_, 0.0);
}

void GroupTable::erase(Index at) {
    // Later entries of the run move back, so that no search ever meets a tombstone.
    const std::size_t mask = index_.size() - 1;
    std::size_t hole = locate(groups_[at].key);
    for (std::size_t next = (hole + 1) & mask; index_[next] != absent; next = (next + 1) & mask) {
        if (((next - home(groups_[index_[next]].key)) & mask) >= ((next - hole) & mask)) {
            index_[hole] = index_[next];
            hole = next;
        }
    }
    index_[hole] = absent;
    if (const Index last = size() - 1; at != last) {
        index_[locate(groups_[last].key)] = at;
        groups_[at] = groups_[last];
        std::copy_n(mean(last), 2 * width_, mean(at));
    }
    groups_.pop_back();
}

void GroupTable::shrink() noexcept {
    constexpr Index least = 1 << 14;
    const Index capacity = std::ssize(index_) / 2;
    if (capacity <= least || 16 * size() > capacity) return;
    try {
        resize(std::max(least, static_cast<Index>(std::bit_ceil(4 * groups_.size()))));
    } catch (const std::bad_alloc&) {  // NOLINT(*-empty-catch): the old table still serves.
    }
}

}  // namespace partialmin
