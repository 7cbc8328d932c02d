#include "regression/renewal.hpp"

#include <cmath>

namespace partialmin {
namespace {

/// Adding so many rows takes about ten ordinary ticks.
constexpr Index rows_per_tick = 64;

constexpr std::size_t most_plans = 16;

void add_held_row(Summary& summary, const Window& window, Index number) {
    const Window::Row row = window[number];
    GroupTable& groups = summary.groups;
    Index at = groups.find(row.key);
    if (at == GroupTable::absent) at = groups.insert(row.key);
    ++groups[at].rows;
    if (row.weight > 0) groups[at].newest_row = std::max(groups[at].newest_row, number);
    summary.add(at, row.values, row.weight);
}

}  // namespace

// For cliffs g ticks apart, sharing costs g rows at the first, and not sharing length / g per tick.
Renewal::Renewal(Index length, Index width)
    : length_(length),
      lead_(length / rows_per_tick + 1),
      near_(static_cast<Index>(std::sqrt(length))),
      cliffs_(width),
      fresh_(width) {}

void Renewal::reserve(Index rows, Index groups) {
    plans_.reserve(most_plans);
    cliffs_.reserve(rows, length_);
    fresh_.groups.reserve(groups);
}

void Renewal::look_ahead(const Window& window, LiveGroup& group) {
    const Index newest = window.end() - 1;
    const Index passing = window.end() - length_ + lead_ + near_;
    const Index unpassed = std::max<Index>(passing, 0);
    // Each pair is counted a tick late, by when its earlier row has been fetched.
    if (earlier_ >= unpassed) {
        cliffs_.count_gaps(window.slot_of(earlier_), window[earlier_], window[newest - 1]);
    }
    earlier_ = window[newest].weight > 0 ? std::exchange(group.newest_row, newest) : -1;
    if (earlier_ >= unpassed) {
        window.prefetch(earlier_);
        cliffs_.prefetch(window.slot_of(earlier_));
    }
    if (passing >= 0 && cliffs_.pass(window.slot_of(passing))) plan(passing + 1);
}

void Renewal::plan(Index first_row) {
    const bool has_begun = plans_.size() == 1 && summed_ > 0;
    if (!plans_.empty() && !has_begun && first_row - plans_.back().needed_at < near_) {
        plans_.back().first_row = first_row;
    } else if (plans_.size() < most_plans) {
        plans_.push_back({first_row, first_row});
    }
}

void Renewal::plan_soon(const Window& window) {
    if (plans_.empty()) plan(window.begin() + lead_);
}

bool Renewal::is_under_way(const Window& window) const {
    return !plans_.empty() && plans_.front().needed_at - (window.end() - length_) <= lead_;
}

Index Renewal::work_left(const Window& window) const {
    const Index old_groups = summed_ == 0 ? fresh_.groups.size() : 0;
    return old_groups + window.end() - plans_.front().first_row - summed_;
}

void Renewal::work(const Window& window, Index steps) {
    for (; summed_ == 0 && fresh_.groups.size() > 0 && steps > 0; --steps) {
        fresh_.groups.erase(fresh_.groups.size() - 1);
    }
    if (summed_ == 0 && steps > 0) fresh_.scatter.clear();
    for (; steps > 0; --steps) add_held_row(fresh_, window, plans_.front().first_row + summed_++);
}

bool Renewal::advance(const Window& window, Summary& current) {
    if (!is_under_way(window)) return false;
    const Index ticks = std::max<Index>(plans_.front().needed_at - (window.end() - length_), 0) + 1;
    work(window, (work_left(window) + ticks - 1) / ticks);
    if (window.begin() < plans_.front().first_row) return false;
    fresh_.scatter.coarsen_to(current.scatter);
    std::swap(current, fresh_);
    plans_.erase(plans_.begin());
    summed_ = 0;
    return true;
}

void Renewal::catch_up(const Window& window) {
    if (is_under_way(window)) work(window, work_left(window));
}

bool Renewal::stand_in(const Window& window, Summary& current) {
    if (!is_under_way(window) || 4 * work_left(window) > length_) return false;
    catch_up(window);
    fresh_.scatter.coarsen_to(current.scatter);
    current.scatter = fresh_.scatter;
    current.groups.assign(fresh_.groups);
    for (Index number = window.begin(); number < plans_.front().first_row; ++number) {
        add_held_row(current, window, number);
    }
    return true;
}

}  // namespace partialmin
