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

void Summary::find_deviation(const double* mean, const double* high, const double* low) {
    double* __restrict deviation = vectors_.data();
    for (Index j = 0; j < width_; ++j) {
        deviation[j] = (high[j] - mean[j]) + (low[j] - mean[width_ + j]);
    }
}

void Summary::move_mean(double* mean, double rate) const {
    double* __restrict high = mean;
    double* __restrict low = mean + width_;
    for (Index j = 0; j < width_; ++j) {
        const Wide<double> sum = exact_sum(high[j], rate * vectors_[j]);
        const Wide<double> moved = exact_sum(sum.high, sum.low + low[j]);
        high[j] = moved.high;
        low[j] = moved.low;
    }
}

void Summary::record_addition(const double* row, double root) {
    double* __restrict deviation = vectors_.data();
    double* __restrict errors = deviation + padded(width_);
    for (Index j = 0; j < width_; ++j) {
        // As much of the deviation as a few roundings of the raw value could explain.
        const double size = std::abs(deviation[j]);
        errors[j] = root * std::min(size, 4 * epsilon * (std::abs(row[j]) + size));
        deviation[j] *= root;
    }
    scatter.add(Scatter::added, deviation, errors);
}

void Summary::absorb(Index at, const double* high, const double* low, Wide<double> weight) {
    LiveGroup& group = groups[at];
    double* mean = groups.mean(at);
    const double before = group.weight.high;
    group.weight = group.weight + weight;
    const double lighter = std::min(before, weight.high);
    const double share = lighter / group.weight.high;
    group.turnover += lighter + epsilon * group.weight.high;
    find_deviation(mean, high, low);
    // Starting from the heavier side keeps the lighter one's digits, should the other leave.
    if (weight.high > before) {
        std::copy_n(high, width_, mean);
        std::copy_n(low, width_, mean + width_);
    }
    if (before == 0) return;
    move_mean(mean, weight.high > before ? -share : share);
    record_addition(high, std::sqrt(std::max(before, weight.high) * share));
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
    find_deviation(groups.mean(at), row, zeros());
    move_mean(groups.mean(at), -weight / after);
    const double root = std::sqrt(weight * (before / after));
    for (Index j = 0; j < width_; ++j) vectors_[j] *= root;
    scatter.add(Scatter::removed, vectors_.data(), zeros());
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
