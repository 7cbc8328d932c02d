// Rows coming and going.
#include "regression/stream.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"
#include "base/values.hpp"

namespace partialmin {
namespace {

/// A group whose newest row has decayed to this is dropped.
constexpr double faded_weight = 1e-60;

double weight_at(const StreamRows& rows, Index at) {
    return rows.weights ? number_at(rows.weights, at) : 1;
}

void read_row(const StreamRows& rows, Index at, double* row) {
    const Numbers z = rows.z.row(at);
    if (z.dtype == Dtype::float64 && z.stride == 1) {
        std::copy_n(static_cast<const double*>(z.data), rows.z.columns, row);
    } else {
        active_kernels().scans->to_doubles(z, rows.z.columns, row);
    }
    row[rows.z.columns] = number_at(rows.p, at);
}

bool are_usable(const StreamRows& rows, double* row) {
    for (Index at = 0; at < rows.z.rows; ++at) {
        read_row(rows, at, row);
        const double weight = weight_at(rows, at);
        bool usable = weight >= 0 && weight <= Stream::largest_weight;
        for (Index j = 0; j <= rows.z.columns; ++j)
            usable &= std::abs(row[j]) <= Stream::largest_value;
        if (!usable) return false;
    }
    return true;
}

}  // namespace

std::optional<Stream> Stream::make(StreamShape shape, const SolverOptions& options) {
    constexpr Index longest_window = Index{1} << 46;
    if (shape.features < 1 || shape.features > most_features || shape.window < 0 ||
        shape.window > longest_window || !(shape.decay > 0 && shape.decay <= 1) ||
        (shape.window > 0 && shape.decay < 1) || options.total) {
        return {};
    }
    auto memory = std::make_shared<Workspace>(0);
    std::optional<Settings> settings = read_options(options, shape.features, *memory);
    if (!settings) return {};
    settings->start = nullptr;
    return Stream(shape, *settings, std::move(memory));
}

Stream::Stream(StreamShape shape, const Settings& settings, std::shared_ptr<const Workspace> memory)
    : shape_(shape),
      settings_(settings),
      settings_memory_(std::move(memory)),
      start_(padded(width())),
      summary_(width()),
      window_(shape.window, width()),
      horizon_(shape.decay < 1 ? static_cast<Index>(std::log(faded_weight) / std::log(shape.decay))
                               : INT64_MAX),
      log_decay_(std::log(shape.decay)) {
    if (shape.window >= Renewal::shortest_window) renewal_.emplace(shape.window, width());
    reserve(0, 0);
}

/// Room for so many more rows and groups.
void Stream::reserve(Index rows, Index groups) {
    // A window of ordinary size never has to grow.
    const Index ordinary = (Index{1} << 23) / (width() + 1);
    const Index held = std::min(std::max(window_.held() + rows, ordinary), shape_.window);
    window_.reserve(held);
    summary_.groups.reserve(summary_.groups.size() + groups);
    if (renewal_) renewal_->reserve(held, summary_.groups.size() + groups);
}

bool Stream::has_faded(const LiveGroup& group) const {
    return now_ - group.last_tick > horizon_;
}

double Stream::current_weight(const LiveGroup& group) const {
    return group.weight.high * std::exp(log_decay_ * static_cast<double>(now_ - group.last_tick));
}

/// Whether adding or removing so many rows takes long, and far longer than copying the stream.
bool Stream::dwarfs_a_copy(Index rows) const {
    const Index held = summary_.groups.size() + window_.held();
    const bool is_long_and_wide = rows > (Index{1} << 24) / (width() * width());
    return rows >
           (is_long_and_wide ? 32 + 16 * held / std::max<Index>(width(), 4) : 4096 + 4 * held);
}

Stream Stream::begin_draft() const {
    Stream draft = *this;
    draft.reserve(0, 0);
    draft.is_draft_ = true;
    return draft;
}

void Stream::allow_interrupt(Index row) const {
    if (is_draft_ && (row % 256 == 0 || width() > 64)) check_interrupt();
}

void Stream::commit(Stream draft) {
    *this = std::move(draft);
    is_draft_ = false;
}

Refusal Stream::add(const StreamRows& rows, Workspace& workspace) {
    if (!are_usable(rows, workspace.take<double>(width()))) return Refusal::bad_numbers;
    const Index count = rows.z.rows;
    if (dwarfs_a_copy(count)) {
        Stream draft = begin_draft();
        draft.reserve(count, 0);
        draft.add_rows(rows, workspace);
        commit(std::move(draft));
        return Refusal::none;
    }
    Index strangers = 0;
    for (Index at = 0; at < count; ++at) {
        strangers += summary_.groups.find(id_at(rows.keys, at)) == GroupTable::absent ? 1 : 0;
    }
    if (strangers > 0 || !window_.is_full()) reserve(count, strangers);
    add_rows(rows, workspace);
    return Refusal::none;
}

void Stream::add_rows(const StreamRows& rows, Workspace& workspace) {
    auto* row = workspace.take<double>(width());
    if (rows.z.dtype == Dtype::float32 && rows.z.rows > 0) {
        for (Index j = 0; j < features(); ++j) summary_.scatter.coarsen(j, float32_epsilon);
    }
    for (Index at = 0; at < rows.z.rows; ++at) {
        allow_interrupt(at);
        read_row(rows, at, row);
        const Index key = id_at(rows.keys, at);
        if (is_draft_ && summary_.groups.find(key) == GroupTable::absent) reserve(0, 1);
        const double weight = weight_at(rows, at);
        const Index position = add_row(key, row, weight);
        if (shape_.window > 0) slide(position, {key, row, weight});
        if (shape_.decay < 1) drop_faded_groups();
    }
}

/// Returns the position of the row's group.
Index Stream::add_row(Index key, const double* row, double weight) {
    GroupTable& groups = summary_.groups;
    Index at = groups.find(key);
    if (at == GroupTable::absent) {
        at = groups.insert(key);
        groups[at].last_tick = now_;
    }
    if (shape_.decay < 1) age(at);
    ++groups[at].rows;
    ++rows_;
    summary_.add(at, row, weight);
    return at;
}

/// Lets one row's time pass, and brings the weight of one group up to date.
void Stream::age(Index at) {
    summary_.scatter.decay(shape_.decay);
    LiveGroup& group = summary_.groups[at];
    if (has_faded(group)) {
        summary_.groups.empty(at);
        group.rows = 0;
    }
    ++now_;
    group.weight = {current_weight(group)};
    group.turnover = 0;
    group.last_tick = now_;
}

/// Inspects groups faster than they can appear. Until its turn, a faded one counts as absent.
void Stream::drop_faded_groups() {
    GroupTable& groups = summary_.groups;
    for (int inspected = 0; inspected < 4; ++inspected) {
        if (++next_to_inspect_ >= groups.size()) next_to_inspect_ = 0;
        if (has_faded(groups[next_to_inspect_])) groups.erase(next_to_inspect_--);
    }
}

/// False if the group's mean has lost its accuracy.
bool Stream::remove_row(Index key, const double* row, double weight) {
    GroupTable& groups = summary_.groups;
    const Index at = groups.find(key);
    const bool accurate = summary_.remove(at, row, weight);
    if (--groups[at].rows == 0) groups.erase(at);
    --rows_;
    return accurate;
}

/// Keeps a row that has joined the group at `at`, and drops the oldest if it must.
void Stream::slide(Index at, Window::Row row) {
    bool has_accurate_mean = true;
    const bool was_full = window_.is_full();
    if (was_full) {
        const Window::Row oldest = window_[window_.begin()];
        has_accurate_mean = remove_row(oldest.key, oldest.values, oldest.weight);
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

/// Plays the removal through on copies of the groups, one group at a time.
Refusal Stream::check_removal(const StreamRows& rows, Workspace& workspace) const {
    const Index count = rows.z.rows;
    auto* order = workspace.take<Index>(count);
    std::iota(order, order + count, 0);
    std::ranges::sort(order, order + count, {}, [&](Index at) { return id_at(rows.keys, at); });
    for (Index next = 0; next < count;) {
        const Index at = summary_.groups.find(id_at(rows.keys, order[next]));
        if (at == GroupTable::absent) return Refusal::unknown_group;
        LiveGroup group = summary_.groups[at];
        // Weights that were rounded to float32 on the way still match.
        const double slack = 1e-6 * group.weight.high + 1e-15 * group.turnover;
        for (; next < count && id_at(rows.keys, order[next]) == group.key; ++next) {
            const double weight = weight_at(rows, order[next]);
            --group.rows;
            group.weighted_rows -= weight > 0 ? 1 : 0;
            group.weight = group.weight - Wide<double>{weight};
        }
        if (group.rows < 0) return Refusal::unknown_group;
        const double left = group.weight.high;
        if (group.weighted_rows < 0 || group.weighted_rows > group.rows || left < -slack ||
            (group.weighted_rows == 0 && left > slack)) {
            return Refusal::wrong_weight;
        }
    }
    return Refusal::none;
}

Refusal Stream::remove(const StreamRows& rows, Workspace& workspace) {
    if (forgets()) return Refusal::forgetful;
    auto* row = workspace.take<double>(width());
    if (!are_usable(rows, row)) return Refusal::bad_numbers;
    const Refusal refusal = check_removal(rows, workspace);
    if (refusal != Refusal::none) return refusal;
    if (dwarfs_a_copy(rows.z.rows)) {
        Stream draft = begin_draft();
        draft.remove_rows(rows, row);
        commit(std::move(draft));
    } else {
        remove_rows(rows, row);
    }
    return Refusal::none;
}

void Stream::remove_rows(const StreamRows& rows, double* row) {
    for (Index at = 0; at < rows.z.rows; ++at) {
        allow_interrupt(at);
        read_row(rows, at, row);
        has_spoiled_mean_ |= !remove_row(id_at(rows.keys, at), row, weight_at(rows, at));
    }
    if (rows_ == 0) {
        summary_.scatter.clear();
        has_spoiled_mean_ = false;
    }
    summary_.groups.shrink();
}

Refusal Stream::merge(const Stream& other) {
    if (forgets() || other.forgets()) return Refusal::forgetful;
    if (other.features() != features()) return Refusal::other_width;
    const std::vector<Index> its_groups = other.live_positions();
    summary_.groups.reserve(summary_.groups.size() + std::ssize(its_groups));
    summary_.merge(other.summary_, its_groups);
    rows_ += other.rows_;
    has_spoiled_mean_ |= other.has_spoiled_mean_;
    return Refusal::none;
}

}  // namespace partialmin
