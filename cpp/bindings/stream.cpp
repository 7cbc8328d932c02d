// Grouped fits of rows that come and go.
#include "stream.hpp"

#include "grouped_answer.hpp"

namespace partialmin::bindings {
namespace {

/// A block of rows, or one row with the scalars that it points to.
class GivenRows {
public:
    GivenRows(Arguments& arguments, Index features, py::handle z_object, py::handle p,
              py::handle keys, py::handle weights, py::handle times)
        : floats_(z_object) {
        const std::optional<Array>& z = floats_.array;
        if (!z) return;
        if (z->is_vector()) {
            const Numbers row = arguments.vector(z, features);
            is_one_row = true;
            const std::optional<double> target = read_number(p);
            const std::optional<Index> key = read_integer(keys);
            const std::optional<double> weight = weights.is_none() ? 1.0 : read_number(weights);
            if (!target || !key || !weight) return;
            target_ = *target;
            key_ = *key;
            weight_ = *weight;
            rows = {as_row(row, features), {&target_}, {&key_, Dtype::int64}, {&weight_}, {}};
        } else {
            rows = {z->matrix(),
                    arguments.vector(p, z->rows()),
                    arguments.vector(keys, z->rows()),
                    arguments.optional_vector(weights, z->rows()),
                    {}};
        }
        if (!times.is_none()) rows.times = read_times(arguments, times);
        is_readable = !arguments.declined() && rows.z.columns == features && rows.keys.are_ids();
    }

    GivenRows(const GivenRows&) = delete;
    GivenRows& operator=(const GivenRows&) = delete;
    ~GivenRows() = default;

    [[nodiscard]] Index cost() const {
        return rows.z.rows * (50 + rows.z.columns * rows.z.columns);
    }

    StreamRows rows;
    bool is_readable = false;
    bool is_one_row = false;

private:
    /// One number for all the rows, a vector of them, or Python's Times.
    Times read_times(Arguments& arguments, py::handle times) {
        if (const std::optional<Index> count = read_integer(times)) {
            return {{&(count_ = *count), Dtype::int64, 0}};
        }
        if (const std::optional<double> time = read_number(times)) {
            return {{&(time_ = *time), Dtype::float64, 0}};
        }
        using Scaled = Exchanged<"Times">;
        const bool has_unit = Scaled::holds(times);
        const Numbers numbers =
            arguments.vector(has_unit ? Scaled::slot_of<"numbers">(times) : times, rows.z.rows);
        arguments.decline_if(numbers.dtype == Dtype::uint8);
        return {numbers,
                has_unit ? arguments.required(read_number(Scaled::slot_of<"unit">(times))) : 1};
    }

    Floats floats_;
    double target_ = 0;
    Index key_ = 0;
    double weight_ = 1;
    Index count_ = 0;
    double time_ = 0;
};

/// None if the change was made.
py::object to_outcome(Refusal refusal) {
    switch (refusal) {
        case Refusal::none:
            return py::none();
        case Refusal::unknown_group:
            return enum_member<exchange_module, "Refusal", "UNKNOWN_GROUP">();
        case Refusal::wrong_weight:
            return enum_member<exchange_module, "Refusal", "WRONG_WEIGHT">();
        default:
            return declined(Verdict::invalid_value);
    }
}

template <class T>
py::object to_array(const std::vector<T>& values) {
    py::object array =
        Array::create(std::is_integral_v<T> ? Dtype::int64 : Dtype::float64, std::ssize(values));
    std::ranges::copy(values, Array::data_of<T>(array));
    return array;
}

template <class T>
bool from_array(py::handle object, std::vector<T>& values) {
    const std::optional<Array> array = Array::borrow(object);
    if (!array || !array->is_vector() || array->numbers().stride != 1 ||
        array->dtype() != (std::is_integral_v<T> ? Dtype::int64 : Dtype::float64)) {
        return false;
    }
    const auto* data = static_cast<const T*>(array->numbers().data);
    values.assign(data, data + array->rows());
    return true;
}

using StoredStream = Exchanged<"StreamState">;

bool restore(Stream& stream, py::handle stored) {
    StreamState state;
    state.has_spoiled_mean = StoredStream::get<"has_spoiled_mean">(stored).ptr() == Py_True;
    return from_array(StoredStream::get<"scatter">(stored), state.scatter) &&
           from_array(StoredStream::get<"keys">(stored), state.keys) &&
           from_array(StoredStream::get<"counts">(stored), state.counts) &&
           from_array(StoredStream::get<"moments">(stored), state.moments) &&
           from_array(StoredStream::get<"row_keys">(stored), state.row_keys) &&
           from_array(StoredStream::get<"rows">(stored), state.rows) &&
           from_array(StoredStream::get<"times">(stored), state.times) &&
           from_array(StoredStream::get<"start">(stored), state.start) &&
           from_array(StoredStream::get<"epsilons">(stored), state.epsilons) &&
           stream.restore(state);
}

py::object stream_create(Keywords given, py::handle features, py::handle window, py::handle decay,
                         py::handle span, py::handle halflife, py::handle stored) {
    Arguments arguments;
    const std::optional<Index> whole_span = read_integer(span);
    const StreamShape shape{
        arguments.required(read_integer(features)), arguments.required(read_integer(window)),
        arguments.required(read_number(decay)),
        whole_span ? time_of(*whole_span) : Time{arguments.required(read_number(span))},
        arguments.required(read_number(halflife))};
    const Options options(arguments, given, shape.features);
    if (arguments.declined()) return wrong_form();
    std::optional<Stream> stream = Stream::make(shape, options.values);
    if (!stream || (!stored.is_none() && !restore(*stream, stored))) {
        return declined(Verdict::invalid_value);
    }
    return make_handle(std::make_unique<pm_stream>(std::in_place, std::move(*stream)));
}

py::object stream_store(py::handle handle) {
    const StreamState state = required_behind<pm_stream>(handle).lease()->store();
    return StoredStream()
        .set<"scatter">(to_array(state.scatter))
        .set<"keys">(to_array(state.keys))
        .set<"counts">(to_array(state.counts))
        .set<"moments">(to_array(state.moments))
        .set<"row_keys">(to_array(state.row_keys))
        .set<"rows">(to_array(state.rows))
        .set<"times">(to_array(state.times))
        .set<"start">(to_array(state.start))
        .set<"epsilons">(to_array(state.epsilons))
        .set<"has_spoiled_mean">(py::bool_(state.has_spoiled_mean))
        .done();
}

template <auto Change>
py::object change(py::handle handle, py::handle z, py::handle p, py::handle keys,
                  py::handle weights, py::handle times) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return wrong_form();
    const auto stream = shared->lease();
    Arguments arguments;
    const GivenRows given(arguments, stream->features(), z, p, keys, weights, times);
    if (!given.is_readable) return wrong_form();
    return to_outcome(in_core(given.cost(), [&](Workspace& workspace) {
        return ((*stream).*Change)(given.rows, workspace);
    }));
}

/// Those that mark a conflict, copied out of the workspace.
std::vector<double> multipliers_of(const Solution& solution, const Stream& stream) {
    if (solution.status != Status::infeasible) return {};
    return {solution.multipliers, solution.multipliers + stream.constraint_count()};
}

py::object tally_of(Tally tally) {
    return Exchanged<"Tally">()
        .set<"count">(py::int_(tally.count))
        .set<"first">(py::int_(tally.first))
        .done();
}

py::object stream_replay(py::handle handle, py::handle z, py::handle p, py::handle keys,
                         py::handle weights, py::handle times, py::handle out) {
    pm_stream* shared = behind<pm_stream>(handle);
    const std::optional<Array> block = Array::borrow(z);
    if (shared == nullptr || !block || block->is_vector()) return wrong_form();
    const auto stream = shared->lease();
    const Index size = stream->features();
    if (block->columns() != size) return wrong_form();
    Arguments arguments;
    const py::object coefs = arguments.answer(out, block->rows(), size);
    arguments.optional_rows(z, block->rows(), size);  // Declines one that overlaps `out`.
    const GivenRows given(arguments, size, z, p, keys, weights, times);
    if (!given.is_readable) return wrong_form();

    Replay replay;
    std::vector<double> multipliers;
    const Refusal refusal = in_core(given.cost() * (4 + size / 8), [&](Workspace& workspace) {
        const Refusal outcome =
            stream->replay(given.rows, Array::data_of<double>(coefs), replay, workspace);
        multipliers = multipliers_of(replay.stop, *stream);
        return outcome;
    });
    if (refusal != Refusal::none) return declined(Verdict::invalid_value);
    return Record<solutions_module, "Replay">()
        .set<"coefs">(coefs)
        .set<"overflowed">(tally_of(replay.overflowed))
        .set<"inaccurate">(tally_of(replay.inaccurate))
        .set<"unconverged">(tally_of(replay.unconverged))
        .set<"status">(to_python(replay.stop.status))
        .set<"multipliers">(to_array(multipliers))
        .done();
}

py::object stream_newest_time(py::handle handle) {
    const std::optional<Time> time = required_behind<pm_stream>(handle).lease()->newest_time();
    return time ? to_array(std::vector{time->high, time->low}) : py::none();
}

py::object stream_merge(py::handle handle, py::handle other) {
    const auto stream = required_behind<pm_stream>(handle).lease();
    require(stream->merge(*required_behind<pm_stream>(other).lease()) == Refusal::none);
    return py::none();
}

py::object keys_of(const std::vector<LiveGroup>& groups) {
    py::object keys = Array::create(Dtype::int64, std::ssize(groups));
    std::ranges::transform(groups, Array::data_of<Index>(keys), &LiveGroup::key);
    return keys;
}

py::object stream_keys(py::handle handle) {
    return keys_of(required_behind<pm_stream>(handle).lease()->live_groups());
}

py::object stream_solve(py::handle handle) {
    const auto stream = required_behind<pm_stream>(handle).lease();
    const std::vector<LiveGroup> groups = stream->live_groups();
    const Index size = stream->features();
    GroupedAnswer answer(size, std::ssize(groups), stream->constraint_count());
    const Verdict verdict =
        in_core(size * (4 * size * size + std::ssize(groups)),
                [&](Workspace& workspace) { return stream->solve(answer.solution, workspace); });
    if (verdict != Verdict::answered) return declined(verdict);
    Index rows = 0;
    for (const LiveGroup& group : groups) rows += group.rows;
    const Index singletons = std::ranges::count(groups, 1, &LiveGroup::weighted_rows);
    return Record<solutions_module, "StreamSolution">()
        .set<"fit">(answer.result(keys_of(groups), rows, singletons))
        .set<"is_accurate">(py::bool_(stream->was_accurate()))
        .done();
}

}  // namespace

py::object stream_add(py::handle handle, py::handle z, py::handle p, py::handle keys,
                      py::handle weights, py::handle times) {
    return change<&Stream::add>(handle, z, p, keys, weights, times);
}

py::object stream_remove(py::handle handle, py::handle z, py::handle p, py::handle keys,
                         py::handle weights) {
    return change<&Stream::remove>(handle, z, p, keys, weights, py::none());
}

py::object stream_update(py::handle handle, py::handle z, py::handle p, py::handle key,
                         py::handle weight, py::handle time, py::handle out) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return wrong_form();
    const auto stream = shared->lease();
    const Index size = stream->features();
    Arguments arguments;
    py::object coef = arguments.answer(out, size);
    const GivenRows given(arguments, size, z, p, key, weight, time);
    if (!given.is_readable || !given.is_one_row) return wrong_form();

    Solution solution;
    std::vector<double> multipliers;
    bool added = false;
    bool solved = false;
    {
        CoreCall call(size * size * size / 8);
        Workspace& workspace = call.workspace();
        solution = stream->blank_solution(workspace);
        added = stream->add(given.rows, workspace) == Refusal::none;
        solved = added && stream->solve_slopes(solution, workspace) == Verdict::answered;
        if (solved) std::copy_n(solution.x, size, Array::data_of<double>(coef));
        multipliers = multipliers_of(solution, *stream);
    }
    if (!added) return declined(Verdict::invalid_value);
    if (solved && solution.status == Status::optimal && stream->was_accurate()) return coef;
    return Record<solutions_module, "Tick">()
        .set<"coef">(coef)
        .set<"has_overflowed">(py::bool_(!solved))
        .set<"status">(to_python(solution.status))
        .set<"multipliers">(to_array(multipliers))
        .set<"is_accurate">(py::bool_(stream->was_accurate()))
        .done();
}

void bind_stream(py::module_& module) {
    add_stream_entrances();
    define<stream_create, "features, window, decay, span, halflife, state">(module,
                                                                            "stream_create");
    define<stream_store, "handle">(module, "stream_store");
    define<stream_keys, "handle">(module, "stream_keys");
    define<stream_add, "handle, z, p, keys, weights, times">(module, "stream_add");
    define<stream_remove, "handle, z, p, keys, weights">(module, "stream_remove");
    define<stream_update, "handle, z, p, key, weight, time, out">(module, "stream_update");
    define<stream_replay, "handle, z, p, keys, weights, times, out">(module, "stream_replay");
    define<stream_newest_time, "handle">(module, "stream_newest_time");
    define<stream_merge, "handle, other">(module, "stream_merge");
    define<stream_solve, "handle">(module, "stream_solve");
}

}  // namespace partialmin::bindings
