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
    active_kernels().scans->to_doubles(rows.z.row(at), rows.z.columns, row);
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

template <class T>
void make_room(std::vector<T>& values, Index size, Index most) {
    const auto capacity = static_cast<Index>(values.capacity());
    if (size > capacity) values.reserve(std::clamp(2 * capacity, size, most));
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
      horizon_(shape.decay < 1 ? static_cast<Index>(std::log(faded_weight) / std::log(shape.decay))
                               : INT64_MAX),
      log_decay_(std::log(shape.decay)) {
    // A window of ordinary size never has to grow.
    const Index reserved = std::min(shape.window, (Index{1} << 23) / (width() + 1));
    window_keys_.reserve(reserved);
    window_rows_.reserve(reserved * (width() + 1));
}

bool Stream::has_faded(const LiveGroup& group) const {
    return now_ - group.last_tick > horizon_;
}

double Stream::current_weight(const LiveGroup& group) const {
    return group.weight.high * std::exp(log_decay_ * static_cast<double>(now_ - group.last_tick));
}

/// Whether adding or removing so many rows takes long, and far longer than copying the stream.
bool Stream::dwarfs_a_copy(Index rows) const {
    const Index held = summary_.groups.size() + std::ssize(window_keys_);
    const bool is_long_and_wide = rows > (Index{1} << 24) / (width() * width());
    return rows >
           (is_long_and_wide ? 32 + 16 * held / std::max<Index>(width(), 4) : 4096 + 4 * held);
}

Stream Stream::begin_draft() const {
    Stream draft = *this;
    draft.window_keys_.reserve(window_keys_.capacity());
    draft.window_rows_.reserve(window_rows_.capacity());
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
    GroupTable& groups = summary_.groups;
    if (shape_.window > 0) {
        const Index held = std::min(std::ssize(window_keys_) + count, shape_.window);
        make_room(window_keys_, held, shape_.window);
        make_room(window_rows_, held * (width() + 1), shape_.window * (width() + 1));
    }
    if (dwarfs_a_copy(count)) {
        Stream draft = begin_draft();
        draft.add_rows(rows, workspace);
        commit(std::move(draft));
        return Refusal::none;
    }
    Index strangers = 0;
    for (Index at = 0; at < count; ++at) {
        strangers += groups.find(id_at(rows.keys, at)) == GroupTable::absent ? 1 : 0;
    }
    if (strangers > 0) groups.reserve(groups.size() + strangers);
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
        if (is_draft_) summary_.groups.reserve(summary_.groups.size() + 1);
        read_row(rows, at, row);
        const Index key = id_at(rows.keys, at);
        const double weight = weight_at(rows, at);
        add_row(key, row, weight);
        if (shape_.window > 0) slide(key, row, weight);
        if (shape_.decay < 1) drop_faded_groups();
    }
}

void Stream::add_row(Index key, const double* row, double weight) {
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

void Stream::slide(Index key, const double* row, double weight) {
    Index slot = std::ssize(window_keys_);
    bool accurate = true;
    if (slot < shape_.window) {
        window_keys_.emplace_back();
        window_rows_.resize((slot + 1) * (width() + 1));
    } else {
        slot = std::exchange(oldest_, oldest_ + 1 < shape_.window ? oldest_ + 1 : 0);
        // The next row to leave has long been out of the caches.
        __builtin_prefetch(window_row(oldest_));
        __builtin_prefetch(window_row(oldest_) + width());
        accurate = remove_row(window_keys_[slot], window_row(slot), window_row(slot)[width()]) &&
                   !summary_.scatter.has_shrunk_by(window_shrinkage);
    }
    window_keys_[slot] = key;
    *std::copy_n(row, width(), window_row(slot)) = weight;
    if (!accurate) sum_window_anew();
}

void Stream::sum_window_anew() {
    GroupTable& groups = summary_.groups;
    summary_.scatter.clear();
    for (Index at = 0; at < groups.size(); ++at) groups.empty(at);
    const Index held = std::ssize(window_keys_);
    for (Index age = 0; age < held; ++age) {
        allow_interrupt(age);
        const Index slot = (oldest_ + age) % held;
        summary_.add(groups.find(window_keys_[slot]), window_row(slot), window_row(slot)[width()]);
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
