// Making a stream, and the way of a row into it.
#include "regression/stream.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/dispatch.hpp"
#include "base/interrupt.hpp"

namespace partialmin {
namespace {

/// A group is dropped once its newest row has faded to 1e-60. Under a half-life one gap can take
/// all the rows that far, and they still decide the fit. So there it is kept to 1e-300.
double horizon_of(const StreamShape& shape) {
    if (shape.decay < 1) return std::log(1e-60) / std::log(shape.decay);
    return -std::log2(1e-300) * shape.halflife;
}

bool is_usable(const StreamShape& shape) {
    constexpr Index longest_window = Index{1} << 46;
    const auto is_duration = [](double time) { return time >= 0 && time <= Stream::largest_value; };
    const auto ways = {shape.window > 0, shape.decay < 1, shape.span.high > 0, shape.halflife > 0};
    return shape.features >= 1 && shape.features <= Stream::most_features && shape.window >= 0 &&
           shape.window <= longest_window && shape.decay > 0 && shape.decay <= 1 &&
           is_duration(shape.span.high) && is_duration(shape.halflife) &&
           std::ranges::count(ways, true) <= 1;
}

/// Holds Ctrl-C back while it lives.
class Uninterrupted {
public:
    Uninterrupted() = default;
    Uninterrupted(const Uninterrupted&) = delete;
    Uninterrupted& operator=(const Uninterrupted&) = delete;
    ~Uninterrupted() { set_interrupt_hook(outer_); }

private:
    InterruptHook outer_ = set_interrupt_hook(nullptr);
};

}  // namespace

void read_row(const StreamRows& rows, Index at, double* row) {
    const Numbers z = rows.z.row(at);
    if (z.dtype == Dtype::float64 && z.stride == 1) {
        std::copy_n(static_cast<const double*>(z.data), rows.z.columns, row);
    } else {
        active_kernels().scans->to_doubles(z, rows.z.columns, row);
    }
    row[rows.z.columns] = number_at(rows.p, at);
}

std::optional<Stream> Stream::make(StreamShape shape, const SolverOptions& options) {
    if (!is_usable(shape)) return {};
    auto memory = std::make_shared<Workspace>(0);
    std::optional<Settings> settings = read_options(options, shape.features, *memory);
    if (!settings) return {};
    return Stream(shape, *settings, std::move(memory));
}

Stream::Stream(StreamShape shape, const Settings& settings, std::shared_ptr<const Workspace> memory)
    : shape_(shape),
      settings_(settings),
      settings_memory_(std::move(memory)),
      start_(padded(width())),
      summary_(width()),
      window_(shape.window, width()),
      horizon_(horizon_of(shape)),
      log_decay_(std::log(shape.decay)) {
    if (shape.window >= Renewal::shortest_window) renewal_.emplace(shape.window, width());
    reserve(0, 0);
}

std::optional<Time> Stream::newest_time() const {
    return is_timed() && summary_.groups.size() > 0 ? std::optional(now_) : std::nullopt;
}

/// Room for so many more rows and groups.
void Stream::reserve(Index rows, Index groups) {
    // A window of ordinary size never has to grow.
    const Index ordinary = (Index{1} << 23) / (width() + 1);
    const Index held = std::min(std::max(window_.held() + rows, ordinary), shape_.window);
    window_.reserve(held);
    if (has_span()) window_.lengthen(window_.held() + rows);
    summary_.groups.reserve(summary_.groups.size() + groups);
    if (renewal_) renewal_->reserve(held, summary_.groups.size() + groups);
}

/// Whether adding or removing so many rows takes long, and far longer than copying the stream.
bool Stream::dwarfs_a_copy(Index rows) const {
    if (rows <= 32) return false;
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
    draft.is_draft_ = is_draft_;
    *this = std::move(draft);
}

/// Leaves the last row in `row`.
Refusal Stream::check_rows(const StreamRows& rows, double* row) const {
    for (Index at = 0; at < rows.z.rows; ++at) {
        read_row(rows, at, row);
        const double weight = weight_at(rows, at);
        bool usable = weight >= 0 && weight <= largest_weight;
        for (Index j = 0; j <= rows.z.columns; ++j) usable &= std::abs(row[j]) <= largest_value;
        if (!usable) return Refusal::bad_numbers;
    }
    if (is_timed()) return check_times(rows);
    return rows.times.numbers ? Refusal::unwanted_time : Refusal::none;
}

Refusal Stream::check_times(const StreamRows& rows) const {
    if (!rows.times.numbers && rows.z.rows > 0) return Refusal::missing_time;
    Time newest = newest_time().value_or(Time{-largest_value});
    for (Index at = 0; at < rows.z.rows; ++at) {
        const Time time = rows.times[at];
        if (!(std::abs(time.high) <= largest_value)) return Refusal::bad_time;
        if (is_before(time, newest)) return Refusal::time_goes_back;
        newest = time;
    }
    return Refusal::none;
}

/// So that adding the rows cannot fail.
void Stream::make_room_for(const StreamRows& rows) {
    Index strangers = 0;
    for (Index at = 0; at < rows.z.rows; ++at) {
        const Index position = summary_.groups.find(id_at(rows.keys, at));
        if (position == GroupTable::absent) {
            ++strangers;
        } else if (at == 0) {
            summary_.groups.prefetch(position);
        }
    }
    if (strangers > 0 || !window_.is_full() || has_span()) reserve(rows.z.rows, strangers);
}

/// Calls change(stream), which adds the rows: all of them or, if it throws, none.
template <class Change>
void Stream::take_rows(const StreamRows& rows, bool on_a_draft, const Change& change) {
    if (!on_a_draft) {
        make_room_for(rows);
        change(*this);
        return;
    }
    Stream draft = begin_draft();
    if (!has_span()) draft.reserve(rows.z.rows, 0);
    change(draft);
    commit(std::move(draft));
}

Refusal Stream::add(const StreamRows& rows, Workspace& workspace) {
    auto* row = workspace.take<double>(width());
    if (const Refusal refusal = check_rows(rows, row); refusal != Refusal::none) return refusal;
    take_rows(rows, dwarfs_a_copy(rows.z.rows), [&](Stream& stream) {
        for (Index at = 0; at < rows.z.rows; ++at) stream.add_row(rows, at, row);
    });
    return Refusal::none;
}

/// `row` is as check_rows left it. A draft grows as it needs to, and any other must have room.
void Stream::add_row(const StreamRows& rows, Index at, double* row) {
    allow_interrupt(at);
    if (at == 0 && rows.z.dtype == Dtype::float32) {
        for (Index j = 0; j < features(); ++j) summary_.scatter.coarsen(j, float32_epsilon);
    }
    if (rows.z.rows > 1) read_row(rows, at, row);
    const Index key = id_at(rows.keys, at);
    const double weight = weight_at(rows, at);
    GroupTable& groups = summary_.groups;
    Index position = groups.find(key);
    if (is_draft_ && (position == GroupTable::absent || (has_span() && window_.is_full()))) {
        reserve(1, 1);
    }

    if (fades()) pass_time(is_timed() ? rows.times[at] : now_ + Time{1});
    if (position == GroupTable::absent) {
        position = groups.insert(key);
        if (fades()) groups[position].last_time = now_;
    }
    if (fades()) age(position);
    ++groups[position].rows;
    ++rows_;
    summary_.add(position, row, weight);

    if (shape_.window > 0) {
        slide(position, {key, row, weight});
    } else if (has_span()) {
        now_ = rows.times[at];
        window_.push({key, row, weight}, now_);
        expire();
    } else if (fades()) {
        drop_faded_groups();
    }
}

Refusal Stream::replay(const StreamRows& rows, double* coefs, Replay& outcome,
                       Workspace& workspace) {
    auto* row = workspace.take<double>(width());
    if (const Refusal refusal = check_rows(rows, row); refusal != Refusal::none) return refusal;
    // A solve takes about as long as copying so many rows or groups.
    const Index solve_cost = width() * (1 + width() / 8);
    const bool is_long =
        rows.z.rows > (4096 + summary_.groups.size() + window_.held()) / solve_cost;
    std::optional<Uninterrupted> whole;
    if (!is_long) whole.emplace();
    take_rows(rows, is_long,
              [&](Stream& stream) { stream.replay_rows(rows, row, coefs, outcome, workspace); });
    return Refusal::none;
}

void Stream::replay_rows(const StreamRows& rows, double* row, double* coefs, Replay& outcome,
                         Workspace& workspace) {
    Solution blank = blank_solution(workspace);
    const Solution spare = blank_solution(workspace);
    for (Index at = 0; at < rows.z.rows; ++at) {
        const Workspace::Scope scope(workspace);
        add_row(rows, at, row);
        if (at + 1 < rows.z.rows) {
            const Index next = summary_.groups.find(id_at(rows.keys, at + 1));
            if (next != GroupTable::absent) summary_.groups.prefetch(next);
        }
        Solution solution = blank;
        double* coef = coefs + at * features();
        if (solve_slopes(solution, workspace) != Verdict::answered) {
            outcome.overflowed.note(at);
            std::fill_n(coef, features(), std::numeric_limits<double>::quiet_NaN());
            continue;
        }
        std::copy_n(solution.x, features(), coef);
        if (!was_accurate_) outcome.inaccurate.note(at);
        if (solution.status == Status::optimal) continue;
        if (outcome.unconverged.count == 0) {
            outcome.stop = solution;
            blank = spare;
        }
        outcome.unconverged.note(at);
    }
}

}  // namespace partialmin
