// The rows of a rolling window, in a ring. Rows are numbered from 0 as they arrive.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "regression/time.hpp"

namespace partialmin {

/// Grows a vector that will never hold more than `most`.
template <class T>
void make_room(std::vector<T>& values, Index size, Index most) {
    const auto capacity = static_cast<Index>(values.capacity());
    if (size > capacity) values.reserve(std::clamp(2 * capacity, size, most));
}

class Window {
public:
    struct Row {
        Index key;
        const double* values;
        double weight;
    };

    Window(Index length, Index width) : length_(length), width_(width) {}

    [[nodiscard]] Index length() const { return length_; }
    [[nodiscard]] Index held() const { return held_; }
    [[nodiscard]] bool is_full() const { return held() == length_; }

    /// The number of the oldest row, and of the next one to come.
    [[nodiscard]] Index begin() const { return end_ - held(); }
    [[nodiscard]] Index end() const { return end_; }

    [[nodiscard]] Index slot_of(Index number) const {
        const Index slot = oldest_slot_ + (number - begin());
        return slot < length_ ? slot : slot - length_;
    }

    Row operator[](Index number) const {
        const Index slot = slot_of(number);
        const double* values = &rows_[slot * (width_ + 1)];
        return {keys_[slot], values, values[width_]};
    }

    /// The earlier rows have long been out of the caches. Unless it must inline a function that
    /// only prefetches, GCC drops the calls as having no effect.
    PARTIALMIN_INLINE void prefetch(Index number) const {
        const Index slot = slot_of(number);
        __builtin_prefetch(&keys_[slot]);
        __builtin_prefetch(&rows_[slot * (width_ + 1)]);
        __builtin_prefetch(&rows_[slot * (width_ + 1) + width_]);
    }

    /// Only a window that is made by `lengthen` has times.
    [[nodiscard]] Time time(Index number) const { return times_[slot_of(number)]; }

    /// Only this and `lengthen` allocate.
    void reserve(Index rows) {
        make_room(keys_, rows, length_);
        make_room(rows_, rows * (width_ + 1), length_ * (width_ + 1));
    }

    /// For a span of time, which has no set length: room for so many rows with their times.
    void lengthen(Index rows) {
        if (rows <= length_) return;
        Window longer(std::max(rows, 2 * length_), width_);
        longer.keys_.resize(longer.length_);
        longer.rows_.resize(longer.length_ * (width_ + 1));
        longer.times_.resize(longer.length_);
        longer.end_ = begin();
        for (Index number = begin(); number < end(); ++number) {
            longer.push((*this)[number], time(number));
        }
        *this = std::move(longer);
    }

    /// The window must not be full.
    void push(Row row) {
        const Index slot = slot_of(end_);
        if (slot == std::ssize(keys_)) {
            keys_.emplace_back();
            rows_.resize((slot + 1) * (width_ + 1));
        }
        keys_[slot] = row.key;
        *std::copy_n(row.values, width_, &rows_[slot * (width_ + 1)]) = row.weight;
        ++end_;
        ++held_;
    }

    void push(Row row, Time time) {
        times_[slot_of(end_)] = time;
        push(row);
    }

    /// Drops the oldest row.
    void pop() {
        oldest_slot_ = oldest_slot_ + 1 < length_ ? oldest_slot_ + 1 : 0;
        --held_;
    }

private:
    Index length_;
    Index width_;
    std::vector<Index> keys_;
    std::vector<double> rows_;  ///< Per slot: z, p and weight.
    std::vector<Time> times_;
    Index oldest_slot_ = 0;
    Index held_ = 0;
    Index end_ = 0;
};

}  // namespace partialmin
