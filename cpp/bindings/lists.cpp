#include "bindings.hpp"
#include "entrance.hpp"
#include "groups/sorted_ids.hpp"
#include "lists/flattened.hpp"
#include "lists/metrics.hpp"
#include "lists/segments.hpp"

namespace partialmin::bindings {
namespace {

struct Reduction {
    double scale;
    bool keeps_all;

    /// `count` is what a mean is taken over.
    static std::optional<Reduction> read(py::handle name, Index count) {
        if (!PyUnicode_Check(name.ptr())) return {};
        const auto is = [&](const char* word) {
            return PyUnicode_CompareWithASCIIString(name.ptr(), word) == 0;
        };
        if (is("sum")) return {{1, false}};
        if (is("mean")) return {{1 / static_cast<double>(std::max<Index>(count, 1)), false}};
        if (is("none")) return {{1, true}};
        return {};
    }
};

/// A Partition, or raw integer ids. Those are numbered for this call alone, and if they are sorted,
/// only the ends of their runs are found.
class ListsArgument {
public:
    /// False if it is neither, or covers another number of rows.
    bool read(py::handle object, Index rows) {
        if (const Partition* prepared = partition_of(object)) {
            lists_ = Lists::of(*prepared);
            return lists_.rows == rows;
        }
        const std::optional<Array> ids = Array::borrow_vector(object, rows);
        if (!ids || !ids->numbers().are_ids()) return false;
        const CoreCall call(rows);
        offsets_ = offsets_of_sorted(ids->numbers(), rows);
        if (offsets_) {
            lists_ = Lists::of(*offsets_);
            return true;
        }
        numbered_ = Partition::factorize(ids->numbers(), rows);
        if (numbered_) lists_ = Lists::of(*numbered_);
        return numbered_.has_value();
    }

    const Lists& operator*() const { return lists_; }
    const Lists* operator->() const { return &lists_; }

private:
    Lists lists_{};
    std::optional<std::vector<Index>> offsets_;
    std::optional<Partition> numbered_;
};

/// The record keeps its arrays alive.
void read_known_labels(py::handle record, Index lists, SegmentProblem& problem) {
    using Known = Exchanged<"KnownLabels">;
    Arguments arguments;
    problem.checked_bound = arguments.required(read_number(Known::get<"bound">(record)));
    const Numbers rows = arguments.optional_vector(Known::get<"lone_positives">(record), lists);
    problem.lone_labels = arguments.optional_vector(Known::get<"lone_labels">(record), lists);
    require(!arguments.declined() && (!rows || (rows.dtype == Dtype::int64 && rows.stride == 1)));
    problem.lone_positives = static_cast<const Index*>(rows.data);
}

Evaluation evaluate(const SegmentProblem& problem, const Lists& lists) {
    CoreCall call(lists.rows + lists.count);
    return evaluate_segments(problem, lists, call.workspace());
}

template <SegmentOp Op>
py::object segments(py::handle scores_object, py::handle groups, py::handle exposure,
                    py::handle given_out) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    ListsArgument lists;
    if (!scores || !scores->is_vector() || !lists.read(groups, scores->rows())) return wrong_form();

    constexpr bool per_item = Op == SegmentOp::softmax || Op == SegmentOp::log_softmax;
    Arguments arguments;
    py::object result =
        arguments.output(given_out, *scores, per_item, per_item ? lists->rows : lists->count);
    SegmentProblem problem;
    problem.op = Op;
    problem.scores = scores->numbers();
    problem.exposure = arguments.optional_vector(exposure, lists->rows);
    if (arguments.declined()) return wrong_form();
    (per_item ? problem.per_item : problem.per_list) = Array::data_of(result);
    const Verdict verdict = evaluate(problem, *lists).verdict;
    return verdict == Verdict::answered ? std::move(result) : declined(verdict);
}

template <SegmentOp Op>
py::object listwise(py::handle scores_object, py::handle labels, py::handle groups,
                    py::handle direction, py::handle exposure, py::handle list_weights,
                    py::handle reduction_name, py::handle known, py::handle given_out) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    if (!scores || !scores->is_vector()) return wrong_form();
    const Index rows = scores->rows();

    Arguments arguments;
    py::object result = arguments.output(given_out, *scores, true, rows);
    SegmentProblem problem;
    problem.op = Op;
    problem.scores = scores->numbers();
    problem.labels = arguments.vector(labels, rows);
    problem.exposure = arguments.optional_vector(exposure, rows);
    if (Op == SegmentOp::hessian_product) problem.direction = arguments.vector(direction, rows);
    ListsArgument lists;
    if (arguments.declined() || !lists.read(groups, rows)) return wrong_form();
    problem.list_weights = arguments.optional_vector(list_weights, lists->count);
    if (!known.is_none()) read_known_labels(known, lists->count, problem);
    const std::optional<Reduction> reduction = Reduction::read(reduction_name, lists->count);
    if (arguments.declined() || !reduction) return wrong_form();
    problem.scale = reduction->scale;
    problem.per_item = Array::data_of(result);

    py::object losses;
    if (Op == SegmentOp::loss && reduction->keeps_all) {
        losses = Array::create(scores->dtype(), lists->count);
        problem.per_list = Array::data_of(losses);
    }
    const Evaluation loss = evaluate(problem, *lists);
    if (loss.verdict != Verdict::answered) return declined(loss.verdict);
    if (Op != SegmentOp::loss) return result;
    return py::make_tuple(losses ? losses : Array::scalar(loss.sum, scores->dtype()), result);
}

py::object flattened_loss(py::handle scores_object, py::handle labels, py::handle list_id,
                          py::handle u_object, py::handle sizes, py::handle totals,
                          py::handle exposure, py::handle list_weights, py::handle linear_above,
                          py::handle reduction_name, py::handle sparse, py::handle given_grad,
                          py::handle given_grad_u) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    const std::optional<Array> u = Array::borrow(u_object);
    if (!scores || !u || !scores->is_vector() || !PyBool_Check(sparse.ptr())) return wrong_form();
    FlattenedProblem problem;
    const Index rows = problem.rows = scores->rows();
    const Index lists = problem.lists = u->rows();
    problem.sparse = sparse.ptr() == Py_True;
    const std::optional<Reduction> reduction = Reduction::read(reduction_name, rows);

    Arguments arguments;
    problem.linear_above = linear_above.is_none() ? std::numeric_limits<double>::infinity()
                                                  : arguments.required(read_number(linear_above));
    const py::object grad = arguments.output(given_grad, *scores, true, rows);
    const py::object grad_u =
        arguments.output(given_grad_u, *scores, false, problem.sparse ? rows : lists);
    problem.scores = scores->numbers();
    problem.labels = arguments.vector(labels, rows);
    problem.list_id = arguments.vector(list_id, rows);
    problem.exposure = arguments.optional_vector(exposure, rows);
    problem.u = arguments.vector(u_object, lists);
    problem.sizes = arguments.optional_vector(sizes, lists);
    problem.totals = arguments.optional_vector(totals, lists);
    problem.list_weights = arguments.optional_vector(list_weights, lists);
    if (arguments.declined() || !reduction || !problem.list_id.are_ids() ||
        problem.list_id.stride != 1)
        return wrong_form();
    problem.scale = reduction->scale;
    problem.grad = Array::data_of(grad);
    problem.grad_u = Array::data_of(grad_u);

    py::object losses;
    if (reduction->keeps_all) {
        losses = Array::create(scores->dtype(), rows);
        problem.losses = Array::data_of(losses);
    }
    const Evaluation loss =
        in_core(2 * rows + (problem.sparse ? 0 : lists),
                [&](Workspace& workspace) { return evaluate_flattened(problem, workspace); });
    if (loss.verdict != Verdict::answered) return declined(loss.verdict);
    return py::make_tuple(losses ? losses : Array::scalar(loss.sum, scores->dtype()), grad, grad_u);
}

py::object measure(py::handle scores_object, py::handle labels_object, py::handle groups,
                   py::handle metric, py::handle cutoff, py::handle averages_ties) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    if (!scores || !scores->is_vector()) return wrong_form();
    Arguments arguments;
    const Numbers labels = arguments.vector(labels_object, scores->rows());
    ListsArgument lists;
    if (arguments.declined() || !lists.read(groups, scores->rows())) return wrong_form();
    const Measure kind{static_cast<Metric>(metric.cast<std::uint8_t>()), cutoff.cast<Index>(),
                       averages_ties.cast<bool>()};
    py::object values = Array::create(Dtype::float64, lists->count);
    auto* out = Array::data_of<double>(values);
    const Verdict verdict = in_core(4 * lists->rows, [&](Workspace& workspace) {
        return measure_lists(kind, scores->numbers(), labels, *lists, out, workspace);
    });
    return verdict == Verdict::answered ? std::move(values) : declined(verdict);
}

/// The Partition of a Groups. Anything else is offered as it is.
py::object lists_behind(py::handle groups) {
    using Groups = Record<"partialmin._groups._groups", "Groups">;
    py::object partition =
        Groups::holds(groups) ? Groups::current<"_handle">(groups) : py::object();
    return partition ? std::move(partition) : py::reinterpret_borrow<py::object>(groups);
}

py::object unless_declined(py::object outcome) {
    const bool is_declined =
        py::type::handle_of(outcome).is(attribute<backend_module, "Declined">());
    return is_declined ? py::object() : std::move(outcome);
}

template <SegmentOp Op>
py::object enter_segments(PublicCall& call) {
    constexpr bool is_exposed = Op == SegmentOp::optimal_u;
    const py::handle x = is_exposed ? call.next<"scores">() : call.next<"x">();
    const py::handle groups = call.next<"groups">();
    const py::handle exposure = is_exposed ? call.keyword<"exposure">() : Py_None;
    const py::handle out = call.keyword<"out">();
    if (call.has_more() || !is_native()) return {};
    return unless_declined(segments<Op>(x, lists_behind(groups), exposure, out));
}

template <SegmentOp Op>
py::object enter_listwise(PublicCall& call) {
    const py::handle scores = call.next<"scores">();
    const py::handle labels = call.next<"labels">();
    const py::handle groups = call.next<"groups">();
    const py::handle vector = Op == SegmentOp::hessian_product ? call.next<"vector">() : Py_None;
    const py::handle exposure = call.keyword<"exposure">();
    const py::handle weights = call.keyword<"list_weights">();
    const py::handle out = call.keyword<"out">();
    const py::handle reduction = call.keywords.take<"reduction">(interned<"sum">());
    if (call.has_more() || !is_native()) return {};
    return unless_declined(listwise<Op>(scores, labels, lists_behind(groups), vector, exposure,
                                        weights, reduction, Py_None, out));
}

template <SegmentOp Op>
void bind_op(py::module_& module, std::string_view name) {
    if constexpr (Op < SegmentOp::loss) {
        define<segments<Op>, "x, lists, exposure, out">(module, name);
        add_entrance(name, enter_segments<Op>);
    } else {
        define<listwise<Op>,
               "scores, labels, lists, vector, exposure, list_weights, reduction, known, out">(
            module, name);
        add_entrance(name, enter_listwise<Op>);
    }
}

}  // namespace

void bind_lists(py::module_& module) {
    bind_op<SegmentOp::logsumexp>(module, "segment_logsumexp");
    bind_op<SegmentOp::softmax>(module, "segment_softmax");
    bind_op<SegmentOp::log_softmax>(module, "segment_log_softmax");
    bind_op<SegmentOp::optimal_u>(module, "optimal_u");
    bind_op<SegmentOp::loss>(module, "listwise_loss");
    bind_op<SegmentOp::hessian_diagonal>(module, "listwise_hessian_diagonal");
    bind_op<SegmentOp::hessian_product>(module, "listwise_hvp");
    define<flattened_loss,
           "scores, labels, list_id, u, sizes, totals, exposure, list_weights, "
           "linear_above, reduction, sparse, grad, grad_u">(module, "flattened_loss");
    define<measure, "scores, labels, lists, metric, cutoff, averages_ties">(module,
                                                                            "measure_lists");
}

}  // namespace partialmin::bindings
