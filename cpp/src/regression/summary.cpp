// Adding weight w at distance d from a mean of weight W moves the mean by d w / (W + w), and adds
// d d' w W / (W + w) to the scatter. Removing is the same with -w.
#include "regression/summary.hpp"

#include <algorithm>
#include <cmath>

#include "base/values.hpp"

namespace partialmin {
namespace {

/// A mean whose turnover is this many times its weight may be wrong in the ninth digit.
constexpr double most_turnover = 4e6;

}  // namespace

Summary::Summary(Index width)
    : groups(width), scatter(width), width_(width), vectors_(3 * padded(width)) {}

void Summary::take_step(const kernels::MeanStep& step, Scatter::Side side) {
    double* errors = &vectors_[padded(width_)];
    active_kernels().moments->take_step(step, width_, vectors_.data(), errors);
    scatter.add(side, vectors_.data(), side == Scatter::added ? errors : zeros());
}

void Summary::absorb(Index at, const double* high, const double* low, Wide<double> weight) {
    LiveGroup& group = groups[at];
    double* mean = groups.mean(at);
    const double before = group.weight.high;
    group.weight = group.weight + weight;
    const double lighter = std::min(before, weight.high);
    const double share = lighter / group.weight.high;
    group.turnover += lighter + epsilon * group.weight.high;
    if (before == 0) {
        std::copy_n(high, width_, mean);
        std::copy_n(low, width_, mean + width_);
        return;
    }
    // Starting from the heavier side keeps the lighter one's digits, should the other leave.
    const bool is_heavier = weight.high > before;
    const double root = std::sqrt(std::max(before, weight.high) * share);
    take_step({mean, high, low, is_heavier, is_heavier ? -share : share, root}, Scatter::added);
}

void Summary::add(Index at, const double* row, double weight) {
    if (weight == 0) return;
    ++groups[at].weighted_rows;
    scatter.add_raw_squares(row, weight);
    absorb(at, row, zeros(), {weight});
}

bool Summary::remove(Index at, const double* row, double weight) {
    if (weight == 0) return true;
    scatter.add_raw_squares(row, -weight);
    LiveGroup& group = groups[at];
    if (--group.weighted_rows <= 0) {
        groups.empty(at);
        return true;
    }
    const double before = group.weight.high;
    group.weight = group.weight - Wide<double>{weight};
    const double after = group.weight.high;
    if (!(after > epsilon * epsilon * before)) {
        group.weight = {epsilon * epsilon * before};
        return false;
    }
    group.turnover += std::min(weight, after);
    const double root = std::sqrt(weight * (before / after));
    take_step({groups.mean(at), row, zeros(), false, -weight / after, root}, Scatter::removed);
    return group.turnover <= most_turnover * after;
}

void Summary::merge(const Summary& other, const std::vector<Index>& its_groups) {
    scatter.merge(other.scatter);
    for (const Index from : its_groups) {
        const LiveGroup theirs = other.groups[from];
        Index at = groups.find(theirs.key);
        if (at == GroupTable::absent) at = groups.insert(theirs.key);
        groups[at].rows += theirs.rows;
        groups[at].weighted_rows += theirs.weighted_rows;
        groups[at].turnover += theirs.turnover;
        const double* mean = other.groups.mean(from);
        if (theirs.weight.high > 0) absorb(at, mean, mean + width_, theirs.weight);
    }
}

}  // namespace partialmin
