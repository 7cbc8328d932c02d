// Grouped fits, of rows in memory and of a stream.
#include "row_sums.hpp"
#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

/// A GroupedSolution in new arrays.
struct GroupedAnswer {
    GroupedAnswer(Index size, Index groups)
        : slopes(size),
          intercepts(Array::create(Dtype::float64, groups)),
          group_weights(Array::create(Dtype::float64, groups)),
          unidentified(Array::create(Dtype::uint8, size)),
          solution{slopes.solution, Array::data_of<double>(intercepts),
                   Array::data_of<double>(group_weights), Array::data_of<bool>(unidentified)} {}

    /// Python's GroupedSolution, of which what a fit shows is read-only.
    [[nodiscard]] py::object result(py::handle labels, Index rows, Index singletons) {
        slopes.solution = solution.slopes;
        for (const py::handle array : {slopes.x, intercepts}) Array::make_read_only(array);
        const py::object free = Exchanged<"Intercepts">()
                                    .set<"values">(intercepts)
                                    .set<"labels">(labels)
                                    .set<"weights">(group_weights)
                                    .set<"names">(py::none())
                                    .set<"is_zoned">(py::bool_(false))
                                    .set<"find_null_vectors">(py::none())
                                    .done();
        return Record<solutions_module, "GroupedSolution">()
            .set<"slopes">(slopes.result(Verdict::answered))
            .set<"unidentified">(unidentified)
            .set<"intercepts">(free)
            .set<"n_rows">(py::int_(rows))
            .set<"n_singletons">(py::int_(singletons))
            .done();
    }

    Answer slopes;
    py::object intercepts;
    py::object group_weights;
    py::object unidentified;
    GroupedSolution solution;
};

/// The distinct labels, in the order of the partition's groups.
py::object distinct_labels(Numbers labels, const Partition& partition) {
    py::object distinct = Array::create(labels.dtype, partition.groups());
    const auto gather = [&]<class Word>(Word) {
        const auto* words = static_cast<const Word*>(labels.data);
        std::transform(partition.first_rows(), partition.first_rows() + partition.groups(),
                       Array::data_of<Word>(distinct),
                       [&](Index row) { return words[row * labels.stride]; });
    };
    item_size(labels.dtype) == 4 ? gather(std::int32_t{}) : gather(std::int64_t{});
    Array::make_read_only(distinct);
    return distinct;
}

/// The fit on integer labels as they are, or a null object if it has to be done with more care.
py::object try_on_labels(const System& system, Numbers labels, const LabelRange& range,
                         Numbers weights, const SolverOptions& options) {
    GroupedAnswer answer(system.a.columns, range.size());
    py::object distinct = Array::create(labels.dtype, range.size());
    LabelsMet met{Array::data_of(distinct), labels.dtype};
    const bool is_solved = in_core(system.cost(), [&](Workspace& workspace) {
        return try_grouped_nnls(system.a, system.b, range, weights, options, answer.solution, met,
                                workspace);
    });
    if (!is_solved) return {};
    if (met.count < range.size()) {
        for (py::object* array : {&distinct, &answer.intercepts, &answer.group_weights}) {
            *array = (*array)[py::slice(0, met.count, 1)].attr("copy")();
        }
    }
    Array::make_read_only(distinct);
    return answer.result(distinct, system.a.rows, met.singletons);
}

template <bool KeepsSums>
py::object grouped_nnls(Keywords given, py::handle z, py::handle p, py::handle groups,
                        py::handle weights_object) {
    const std::optional<System> system = System::borrow(z, p);
    if (!system) return wrong_form();
    const Index rows = system->a.rows;
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, rows);
    const Options options(arguments, given, system->a.columns);
    if (arguments.declined()) return wrong_form();

    std::optional<Partition> factorized;
    const std::optional<Array> labels = Array::borrow_vector(groups, rows);
    bool was_tried = false;
    if (labels && labels->can_be_keys()) {
        const std::optional<LabelRange> range =
            in_core(rows / 2, [&](Workspace&) { return LabelRange::of(labels->numbers(), rows); });
        was_tried = !KeepsSums && range && suits_labels(system->a, *range);
        if (range && was_tried) {
            py::object fit =
                try_on_labels(*system, labels->numbers(), *range, weights, options.values);
            if (fit) return fit;
        }
        factorized = in_core(
            2 * rows, [&](Workspace&) { return Partition::factorize(labels->numbers(), rows); });
        if (!factorized) return declined(Verdict::invalid_value);
    }
    const Partition* partition = factorized ? &*factorized : partition_of(groups);
    if (partition == nullptr || partition->rows() != rows) return wrong_form();

    GroupedAnswer answer(system->a.columns, partition->groups());
    std::optional<RowSumsAnswer> sums;
    if constexpr (KeepsSums) {
        sums.emplace(system->a.columns + 1, answer.group_weights, partition->groups());
        answer.solution.summary = &sums->summary();
    }
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return solve_grouped_nnls(system->a, system->b, *partition, weights, options.values,
                                  answer.solution, workspace, was_tried);
    });
    if (verdict != Verdict::answered) return declined(verdict);
    Index singletons = 0;
    for (Index at = 0; at < partition->groups(); ++at) {
        singletons += partition->sizes()[at] == 1 && answer.solution.group_weights[at] > 0 ? 1 : 0;
    }
    py::object fit = answer.result(
        labels ? distinct_labels(labels->numbers(), *partition) : py::none(), rows, singletons);
    if (!sums) return fit;
    return Record<solutions_module, "SummedSolution">()
        .set<"fit">(fit)
        .set<"sums">(sums->result(false))
        .done();
}

/// A block of rows, or one row with the scalars that it points to.
class GivenRows {
public:
    GivenRows(Arguments& arguments, Index features, py::handle z_object, py::handle p,
              py::handle keys, py::handle weights) {
        const std::optional<Array> z = Array::borrow_floats(z_object);
        if (!z) return;
        if (z->is_vector()) {
            const Numbers row = arguments.vector(z_object, features);
            const std::optional<double> target = read_number(p);
            const std::optional<Index> key = read_integer(keys);
            const std::optional<double> weight = weights.is_none() ? 1.0 : read_number(weights);
            if (!target || !key || !weight) return;
            target_ = *target;
            key_ = *key;
            weight_ = *weight;
            rows = {as_row(row, features), {&target_}, {&key_, Dtype::int64}, {&weight_}};
        } else {
            rows = {z->matrix(), arguments.vector(p, z->rows()), arguments.vector(keys, z->rows()),
                    arguments.optional_vector(weights, z->rows())};
        }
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

private:
    double target_ = 0;
    Index key_ = 0;
    double weight_ = 1;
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
           from_array(StoredStream::get<"start">(stored), state.start) &&
           from_array(StoredStream::get<"epsilons">(stored), state.epsilons) &&
           stream.restore(state);
}

py::object stream_create(Keywords given, py::handle features, py::handle window, py::handle decay,
                         py::handle stored) {
    Arguments arguments;
    const StreamShape shape{arguments.required(read_integer(features)),
                            arguments.required(read_integer(window)),
                            arguments.required(read_number(decay))};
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
        .set<"start">(to_array(state.start))
        .set<"epsilons">(to_array(state.epsilons))
        .set<"has_spoiled_mean">(py::bool_(state.has_spoiled_mean))
        .done();
}

template <auto Change>
py::object change(py::handle handle, py::handle z, py::handle p, py::handle keys,
                  py::handle weights) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return wrong_form();
    const auto stream = shared->lease();
    Arguments arguments;
    const py::object floats = as_floats(z);
    const GivenRows given(arguments, stream->features(), floats, p, keys, weights);
    if (!given.is_readable) return wrong_form();
    return to_outcome(in_core(given.cost(), [&](Workspace& workspace) {
        return ((*stream).*Change)(given.rows, workspace);
    }));
}

py::object stream_update(py::handle handle, py::handle z, py::handle p, py::handle key,
                         py::handle weight, py::handle out) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return wrong_form();
    const auto stream = shared->lease();
    const Index size = stream->features();
    Arguments arguments;
    py::object coef = arguments.answer(out, size);
    const py::object floats = as_floats(z);
    const GivenRows given(arguments, size, floats, p, key, weight);
    if (!given.is_readable || !Array::borrow_vector(floats, size)) return wrong_form();

    Solution solution;
    bool added = false;
    bool solved = false;
    {
        CoreCall call(size * size * size / 8);
        Workspace& workspace = call.workspace();
        solution = {workspace.take<double>(size), workspace.take<double>(size)};
        added = stream->add(given.rows, workspace) == Refusal::none;
        solved = added && stream->solve_slopes(solution, workspace) == Verdict::answered;
        if (solved) std::copy_n(solution.x, size, Array::data_of<double>(coef));
    }
    if (!added) return declined(Verdict::invalid_value);
    if (solved && solution.status == Status::optimal && stream->was_accurate()) return coef;
    return Record<solutions_module, "Tick">()
        .set<"coef">(coef)
        .set<"has_overflowed">(py::bool_(!solved))
        .set<"status">(to_python(solution.status))
        .set<"is_accurate">(py::bool_(stream->was_accurate()))
        .done();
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
    GroupedAnswer answer(size, std::ssize(groups));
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

void bind_regression(py::module_& module) {
    define<grouped_nnls<false>, "z, p, groups, weights">(module, "grouped_nnls");
    define<grouped_nnls<true>, "z, p, groups, weights">(module, "grouped_nnls_with_sums");
    define<stream_create, "features, window, decay, state">(module, "stream_create");
    define<stream_store, "handle">(module, "stream_store");
    define<stream_keys, "handle">(module, "stream_keys");
    define<change<&Stream::add>, "handle, z, p, keys, weights">(module, "stream_add");
    define<change<&Stream::remove>, "handle, z, p, keys, weights">(module, "stream_remove");
    define<stream_update, "handle, z, p, key, weight, out">(module, "stream_update");
    define<stream_merge, "handle, other">(module, "stream_merge");
    define<stream_solve, "handle">(module, "stream_solve");
}

}  // namespace partialmin::bindings
