// Sums a window anew, a few rows at each tick, so that no tick has to do it all.
//
// The fresh sums are needed on the very tick at which a cliff leaves, so the work must be over by
// then. They hold only the rows after the cliff, and take the place of the old sums as it leaves.
#pragma once

#include "regression/cliffs.hpp"
#include "regression/summary.hpp"

namespace partialmin {

class Renewal {
public:
    /// A shorter window is summed in one tick.
    static constexpr Index shortest_window = 128;

    Renewal(Index length, Index width);

    /// Only this allocates.
    void reserve(Index rows, Index groups);

    /// Takes note of the window's newest row, which belongs to `group`.
    void look_ahead(const Window& window, LiveGroup& group);

    /// Starts on fresh sums unless some are planned already.
    void plan_soon(const Window& window);

    /// Does this tick's share of the work, and replaces `current` if it is time. True if it did.
    bool advance(const Window& window, Summary& current);

    /// Does at once the work that should have begun by now.
    void catch_up(const Window& window);

    /// Replaces `current` ahead of time, by a copy of the fresh sums and the rows that they leave
    /// out. False if that would save little.
    bool stand_in(const Window& window, Summary& current);

private:
    /// Both are values of the window's begin().
    struct Plan {
        Index needed_at;  ///< When the first of its cliffs has left.
        Index first_row;  ///< When the last has.
    };

    void plan(Index first_row);
    [[nodiscard]] bool is_under_way(const Window& window) const;
    [[nodiscard]] Index work_left(const Window& window) const;
    void work(const Window& window, Index steps);

    Index length_;
    Index lead_;  ///< How many ticks the work takes.
    Index near_;  ///< Cliffs this close together share their fresh sums.
    Cliffs cliffs_;
    Index earlier_ = -1;       ///< The row that came before the newest in its group, if any.
    std::vector<Plan> plans_;  ///< In order of time.
    Summary fresh_;
    Index summed_ = 0;  ///< The rows in `fresh_`. While there are none, it may hold old groups.
};

}  // namespace partialmin
