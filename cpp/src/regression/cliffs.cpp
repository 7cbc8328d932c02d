#include "regression/cliffs.hpp"

#include <bit>

namespace partialmin {

Cliffs::Cliffs(Index width) : width_(width), counts_(orders * width), largest_(width) {}

void Cliffs::reserve(Index rows, Index most) {
    make_room(gaps_, rows * width_, most * width_);
}

void Cliffs::count_gaps(Index slot, Window::Row earlier, Window::Row later) {
    if (std::ssize(gaps_) <= slot * width_) gaps_.resize((slot + 1) * width_);
    const double weight = std::min(earlier.weight, later.weight);
    Order* gaps = &gaps_[slot * width_];
    for (Index j = 0; j < width_; ++j) {
        const double gap = later.values[j] - earlier.values[j];
        const auto bits = std::bit_cast<std::uint64_t>(weight * gap * gap);
        const auto order = static_cast<Order>((bits >> 53) % orders);
        gaps[j] = order;
        ++counts_[order * width_ + j];
        largest_[j] = std::max(largest_[j], order);
    }
}

bool Cliffs::pass(Index slot) {
    constexpr int steep = 3;  // A fall of at least 16 times, and any of over 64.
    if (std::ssize(gaps_) <= slot * width_) return false;
    bool is_cliff = false;
    Order* gaps = &gaps_[slot * width_];
    for (Index j = 0; j < width_; ++j) {
        const Order order = std::exchange(gaps[j], 0);
        if (--counts_[order * width_ + j] > 0 || order != largest_[j]) continue;
        while (largest_[j] > 0 && counts_[largest_[j] * width_ + j] == 0) --largest_[j];
        is_cliff |= order - largest_[j] >= steep;
    }
    return is_cliff;
}

}  // namespace partialmin
