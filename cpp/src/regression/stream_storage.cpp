// A stream to and from plain arrays.
#include <algorithm>

#include "regression/stream.hpp"

namespace partialmin {

StreamState Stream::store() const {
    StreamState state;
    state.scatter = summary_.scatter.store();
    const auto keep = [&](Time time) {
        state.times.insert(state.times.end(), {time.high, time.low});
    };
    keep(now_);
    for (const Index at : live_positions()) {
        const LiveGroup& group = summary_.groups[at];
        const double* mean = summary_.groups.mean(at);
        state.keys.push_back(group.key);
        state.counts.insert(state.counts.end(), {group.rows, group.weighted_rows});
        keep(group.last_time);
        state.moments.insert(state.moments.end(),
                             {group.weight.high, group.weight.low, group.turnover});
        state.moments.insert(state.moments.end(), mean, mean + 2 * width());
    }
    for (Index number = window_.begin(); number < window_.end(); ++number) {
        const Window::Row row = window_[number];
        state.row_keys.push_back(row.key);
        state.rows.insert(state.rows.end(), row.values, row.values + width());
        state.rows.push_back(row.weight);
        if (has_span()) keep(window_.time(number));
    }
    state.start.assign(start_.begin(), start_.begin() + features());
    for (Index j = 0; j < features(); ++j) state.epsilons.push_back(summary_.scatter.precision(j));
    state.has_spoiled_mean = has_spoiled_mean_;
    return state;
}

/// Python explains what is wrong with a state. This checks only what memory safety needs.
bool Stream::restore(const StreamState& state) {
    const Index count = std::ssize(state.keys);
    const Index held = std::ssize(state.row_keys);
    const Index per_group = 3 + 2 * width();
    if (!summary_.scatter.restore(state.scatter) || std::ssize(state.counts) != 2 * count ||
        std::ssize(state.moments) != per_group * count || (held > shape_.window && !has_span()) ||
        std::ssize(state.times) != 2 * (1 + count + (has_span() ? held : 0)) ||
        std::ssize(state.rows) != held * (width() + 1) || std::ssize(state.start) != features() ||
        std::ssize(state.epsilons) != features()) {
        return false;
    }
    GroupTable& groups = summary_.groups;
    reserve(held, count + 1);
    const auto time_at = [&](Index at) {
        return Time{state.times[2 * at], state.times[2 * at + 1]};
    };
    set_now(time_at(0));
    for (Index at = 0; at < count; ++at) {
        const Index* counts = &state.counts[2 * at];
        const double* moments = &state.moments[per_group * at];
        if (groups.find(state.keys[at]) != GroupTable::absent || counts[0] < 1) return false;
        groups.insert(state.keys[at]);
        groups[at] = {.key = state.keys[at],
                      .rows = counts[0],
                      .weighted_rows = counts[1],
                      .weight = {moments[0], moments[1]},
                      .turnover = moments[2],
                      .last_time = time_at(1 + at)};
        std::copy_n(moments + 3, 2 * width(), groups.mean(at));
        rows_ += counts[0];
    }
    std::vector<Index> unseen(count);
    for (Index at = 0; at < count; ++at) unseen[at] = groups[at].rows;
    for (Index number = 0; number < held; ++number) {
        const Index at = groups.find(state.row_keys[number]);
        if (at == GroupTable::absent || unseen[at]-- == 0) return false;
        const double* row = &state.rows[number * (width() + 1)];
        if (!(row[width()] >= 0)) return false;
        const Window::Row kept{state.row_keys[number], row, row[width()]};
        if (has_span()) {
            window_.push(kept, time_at(1 + count + number));
        } else {
            window_.push(kept);
        }
        if (renewal_) renewal_->look_ahead(window_, groups[at]);
    }
    if (renewal_) renewal_->catch_up(window_);
    std::ranges::copy(state.start, start_.begin());
    for (Index j = 0; j < features(); ++j) summary_.scatter.coarsen(j, state.epsilons[j]);
    has_spoiled_mean_ = state.has_spoiled_mean;
    return true;
}

}  // namespace partialmin
