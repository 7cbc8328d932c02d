// How a stream forgets by itself: rows leave a window or a span, or their weights fade.
#include <cmath>

#include "regression/stream.hpp"

namespace partialmin {
namespace {

/// A span keeps the times after this. Where floats hold every integer it is rounded as they round,
/// so that `time > newest - span` in the caller's own arithmetic picks the same rows.
Time start_of_span(Time newest, Time span) {
    const Time start = newest - span;
    const bool is_small = std::abs(newest.high) < 0x1p53 && std::abs(start.high) < 0x1p53;
    return is_small ? Time{start.high} : start;
}

}  // namespace

double Stream::fading_over(Time elapsed) const {
    if (shape_.halflife > 0) return std::exp2(-elapsed.high / shape_.halflife);
    return std::exp(log_decay_ * elapsed.high);
}

bool Stream::has_faded(const LiveGroup& group) const {
    return fades() && is_before(group.last_time, faded_before_);
}

double Stream::current_weight(const LiveGroup& group) const {
    return group.weight.high * (fades() ? fading_over(now_ - group.last_time) : 1);
}

void Stream::set_now(Time time) {
    now_ = time;
    faded_before_ = time - Time{horizon_};
}

/// Fades the scatter. Each group's weight waits for its own next row.
void Stream::pass_time(Time time) {
    const Time before = now_;
    set_now(time);
    if (shape_.decay < 1) {
        summary_.scatter.decay(shape_.decay);
    } else if (is_before(before, faded_before_)) {
        summary_.scatter.clear();
    } else if (is_before(before, now_)) {
        summary_.scatter.decay(fading_over(now_ - before));
    }
}

/// Brings the weight of one group up to date.
void Stream::age(Index at) {
    LiveGroup& group = summary_.groups[at];
    if (has_faded(group)) {
        summary_.groups.empty(at);
        group.rows = 0;
    }
    group.weight = {current_weight(group)};
    group.turnover = 0;
    group.last_time = now_;
}

/// Inspects groups faster than they can appear. Until its turn, a faded one counts as absent.
void Stream::drop_faded_groups() {
    GroupTable& groups = summary_.groups;
    for (int inspected = 0; inspected < 4; ++inspected) {
        if (++next_to_inspect_ >= groups.size()) next_to_inspect_ = 0;
        if (has_faded(groups[next_to_inspect_])) groups.erase(next_to_inspect_--);
    }
}

void Stream::count_out(Index at) {
    if (--summary_.groups[at].rows == 0) summary_.groups.erase(at);
    --rows_;
}

/// False if the group's mean has lost its accuracy.
bool Stream::remove_row(Index key, const double* row, double weight) {
    const Index at = summary_.groups.find(key);
    const bool accurate = summary_.remove(at, row, weight);
    count_out(at);
    return accurate;
}

/// Keeps a row that has joined the group at `at`, and drops the oldest if it must.
void Stream::slide(Index at, Window::Row row) {
    bool has_accurate_mean = true;
    const bool was_full = window_.is_full();
    if (was_full) {
        const Window::Row oldest = window_[window_.begin()];
        has_accurate_mean = remove_row(oldest.key, oldest.values, oldest.weight);
        window_.pop();
        // If a group has gone, the last one has moved.
        if (at == summary_.groups.size()) at = summary_.groups.find(row.key);
    }
    window_.push(row);
    if (was_full && renewal_) {
        window_.prefetch(window_.begin() + 1);
        summary_.groups.prefetch(summary_.groups.find(window_[window_.begin()].key));
    }
    if (renewal_) {
        renewal_->look_ahead(window_, summary_.groups[at]);
        has_accurate_mean |= renewal_->advance(window_, summary_);
    }
    if (!was_full || (has_accurate_mean && !summary_.scatter.has_shrunk_by(early_shrinkage)))
        return;
    if (!has_accurate_mean || summary_.scatter.has_shrunk_by(window_shrinkage)) {
        sum_window_anew();
    } else if (renewal_) {
        renewal_->plan_soon(window_);
    }
}

/// Drops the rows that have left the span. Those of the newest time never have.
void Stream::expire() {
    const Time start = start_of_span(now_, shape_.span);
    const auto has_left = [&](Index number) {
        const Time time = window_.time(number);
        return !is_before(start, time) && is_before(time, now_);
    };
    if (!has_left(window_.begin())) return;
    // Summing what stays is quicker than removing more than that.
    bool needs_fresh_sums = has_left(window_.begin() + window_.held() / 2);
    for (; has_left(window_.begin()); window_.pop()) {
        allow_interrupt(window_.begin());
        const Window::Row oldest = window_[window_.begin()];
        if (needs_fresh_sums) {
            count_out(summary_.groups.find(oldest.key));
        } else {
            needs_fresh_sums = !remove_row(oldest.key, oldest.values, oldest.weight);
        }
    }
    if (window_.held() > 1) window_.prefetch(window_.begin() + 1);
    summary_.groups.prefetch(summary_.groups.find(window_[window_.begin()].key));
    if (needs_fresh_sums || summary_.scatter.has_shrunk_by(window_shrinkage)) sum_window_anew();
}

void Stream::sum_window_anew() {
    if (renewal_ && renewal_->stand_in(window_, summary_)) return;
    GroupTable& groups = summary_.groups;
    summary_.scatter.clear();
    for (Index at = 0; at < groups.size(); ++at) groups.empty(at);
    for (Index number = window_.begin(); number < window_.end(); ++number) {
        allow_interrupt(number);
        const Window::Row row = window_[number];
        summary_.add(groups.find(row.key), row.values, row.weight);
    }
}

}  // namespace partialmin
