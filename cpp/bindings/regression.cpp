// Changes return the number of a Refusal, or None for arguments that cannot be read.
#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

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

py::object to_python(Refusal refusal) {
    return py::int_(static_cast<int>(refusal));
}

template <class T>
py::object to_python(const std::vector<T>& values) {
    py::object array =
        Array::create(std::is_integral_v<T> ? Dtype::int64 : Dtype::float64, std::ssize(values));
    std::ranges::copy(values, Array::data_of<T>(array));
    return array;
}

template <class T>
bool from_python(py::handle object, std::vector<T>& values) {
    const std::optional<Array> array = Array::borrow(object);
    if (!array || !array->is_vector() || array->numbers().stride != 1 ||
        array->dtype() != (std::is_integral_v<T> ? Dtype::int64 : Dtype::float64)) {
        return false;
    }
    const auto* data = static_cast<const T*>(array->numbers().data);
    values.assign(data, data + array->rows());
    return true;
}

bool restore(Stream& stream, py::handle stored) {
    if (!PyTuple_Check(stored.ptr()) || PyTuple_GET_SIZE(stored.ptr()) != 8) return false;
    const auto field = [&](int at) { return py::handle(PyTuple_GET_ITEM(stored.ptr(), at)); };
    StreamState state;
    state.has_spoiled_mean = field(7).ptr() == Py_True;
    return from_python(field(0), state.scatter) && from_python(field(1), state.keys) &&
           from_python(field(2), state.counts) && from_python(field(3), state.moments) &&
           from_python(field(4), state.row_keys) && from_python(field(5), state.rows) &&
           from_python(field(6), state.start) && stream.restore(state);
}

py::object stream_create(py::handle features, py::handle window, py::handle decay, py::handle lower,
                         py::handle upper, py::handle l2, py::handle stored) {
    const StreamShape shape{read_integer(features).value_or(-1), read_integer(window).value_or(-1),
                            read_number(decay).value_or(-1)};
    Arguments arguments;
    const Options options(arguments, shape.features, lower, upper, l2, py::none());
    if (arguments.declined()) return py::none();
    std::optional<Stream> stream = Stream::make(shape, options.values);
    if (!stream || (!stored.is_none() && !restore(*stream, stored))) return py::none();
    return make_handle(std::make_unique<pm_stream>(std::in_place, std::move(*stream)));
}

py::object stream_store(py::handle handle) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return py::none();
    const StreamState state = shared->lease()->store();
    return py::make_tuple(to_python(state.scatter), to_python(state.keys), to_python(state.counts),
                          to_python(state.moments), to_python(state.row_keys),
                          to_python(state.rows), to_python(state.start), state.has_spoiled_mean);
}

template <auto Change>
py::object change(py::handle handle, py::handle z, py::handle p, py::handle keys,
                  py::handle weights) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return py::none();
    const auto stream = shared->lease();
    Arguments arguments;
    const GivenRows given(arguments, stream->features(), z, p, keys, weights);
    if (!given.is_readable) return py::none();
    Refusal refusal{};
    {
        CoreCall call(given.cost());
        refusal = ((*stream).*Change)(given.rows, call.workspace());
    }
    return to_python(refusal);
}

/// The coefficients, or if there is more to say, (coefficients or None, status, whether accurate).
py::object stream_update(py::handle handle, py::handle z, py::handle p, py::handle key,
                         py::handle weight, py::handle out) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return py::none();
    const auto stream = shared->lease();
    const Index size = stream->features();
    Arguments arguments;
    py::object coef = arguments.answer(out, size);
    const GivenRows given(arguments, size, z, p, key, weight);
    if (!given.is_readable || !Array::borrow_vector(z, size)) return py::none();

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
    if (!added) return py::none();
    if (solved && solution.status == Status::optimal && stream->was_accurate()) return coef;
    return py::make_tuple(solved ? coef : py::none(), static_cast<int>(solution.status),
                          stream->was_accurate());
}

py::object stream_merge(py::handle handle, py::handle other_handle) {
    pm_stream* shared = behind<pm_stream>(handle);
    pm_stream* other = behind<pm_stream>(other_handle);
    if (shared == nullptr || other == nullptr) return py::none();
    return to_python(shared->lease()->merge(*other->lease()));
}

py::object keys_of(const std::vector<LiveGroup>& groups) {
    py::object keys = Array::create(Dtype::int64, std::ssize(groups));
    std::ranges::transform(groups, Array::data_of<Index>(keys), &LiveGroup::key);
    return keys;
}

py::object stream_keys(py::handle handle) {
    pm_stream* shared = behind<pm_stream>(handle);
    return shared != nullptr ? keys_of(shared->lease()->live_groups()) : py::none();
}

/// A GroupedSolution, and then (keys, number of rows, whether accurate). None if it overflows.
py::object stream_solve(py::handle handle) {
    pm_stream* shared = behind<pm_stream>(handle);
    if (shared == nullptr) return py::none();
    const auto stream = shared->lease();
    const std::vector<LiveGroup> groups = stream->live_groups();
    const Index size = stream->features();
    GroupedAnswer answer(size, std::ssize(groups));
    bool solved = false;
    {
        CoreCall call(size * (4 * size * size + std::ssize(groups)));
        solved = stream->solve(answer.solution, call.workspace()) == Verdict::answered;
    }
    if (!solved) return py::none();
    Index rows = 0;
    for (const LiveGroup& group : groups) rows += group.rows;
    return answer.to_tuple(py::make_tuple(keys_of(groups), rows, stream->was_accurate()));
}

}  // namespace

void bind_stream(py::module_& module) {
    def_fast<stream_create>(module, "stream_create");
    def_fast<stream_store>(module, "stream_store");
    def_fast<change<&Stream::add>>(module, "stream_add");
    def_fast<change<&Stream::remove>>(module, "stream_remove");
    def_fast<stream_update>(module, "stream_update");
    def_fast<stream_merge>(module, "stream_merge");
    def_fast<stream_keys>(module, "stream_keys");
    def_fast<stream_solve>(module, "stream_solve");
}

}  // namespace partialmin::bindings
