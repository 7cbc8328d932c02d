// Foresees the rows whose departure from a window takes nearly all of a column's scatter.
//
// A group has scatter as long as two of its successive rows differ. So each such pair of rows has a
// gap in each column, which lasts until the earlier row leaves. Unlike a distance from the mean, a
// gap owes nothing to other rows. Gaps are counted by their order of magnitude, which is exact
// however they differ. A cliff is where the largest gap that is left falls by several orders.
#pragma once

#include <cstdint>

#include "regression/window.hpp"

namespace partialmin {

class Cliffs {
public:
    explicit Cliffs(Index width);

    /// Only this allocates.
    void reserve(Index rows, Index most);

    /// Counts the gaps between a row in the window, which has not been passed, and a later one.
    void count_gaps(Index slot, Window::Row earlier, Window::Row later);

    PARTIALMIN_INLINE void prefetch(Index slot) const {
        if (slot * width_ < std::ssize(gaps_)) __builtin_prefetch(&gaps_[slot * width_]);
    }

    /// Forgets a row's gaps, and says whether it is a cliff. Rows are passed in order.
    bool pass(Index slot);

private:
    /// One for each factor of 4 in a squared gap. Order 0 stands for no gap.
    using Order = std::uint16_t;
    static constexpr Index orders = 1024;

    Index width_;
    std::vector<Order> gaps_;    ///< By slot, then column.
    std::vector<Index> counts_;  ///< By order, then column.
    std::vector<Order> largest_;
};

}  // namespace partialmin
