
#include "bindings.hpp"
#include "lists/flattened.hpp"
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

std::optional<double> sum_of(Evaluation evaluation) {
    return evaluation.verdict == Verdict::answered ? std::optional(evaluation.sum) : std::nullopt;
}

std::optional<double> evaluate(const SegmentProblem& problem, const Partition& lists) {
    CoreCall call(lists.rows() + lists.groups());
    return sum_of(evaluate_segments(problem, lists, call.workspace()));
}

template <SegmentOp Op>
py::object segments(py::handle scores_object, py::handle groups, py::handle exposure,
                    py::handle given_out) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    const Partition* lists = partition_of(groups);
    if (!scores || lists == nullptr || !scores->is_vector_of(lists->rows())) return py::none();

    constexpr bool per_item = Op == SegmentOp::softmax || Op == SegmentOp::log_softmax;
    Arguments arguments;
    py::object result =
        arguments.output(given_out, *scores, per_item, per_item ? lists->rows() : lists->groups());
    SegmentProblem problem;
    problem.op = Op;
    problem.scores = scores->numbers();
    problem.exposure = arguments.optional_vector(exposure, lists->rows());
    if (arguments.declined()) return py::none();
    (per_item ? problem.per_item : problem.per_list) = Array::data_of(result);
    return evaluate(problem, *lists) ? std::move(result) : py::none();
}

template <SegmentOp Op>
py::object listwise(py::handle scores_object, py::handle labels, py::handle groups,
                    py::handle direction, py::handle exposure, py::handle list_weights,
                    py::handle reduction_name, py::handle given_out) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    const Partition* lists = partition_of(groups);
    if (!scores || lists == nullptr || !scores->is_vector_of(lists->rows())) return py::none();
    const std::optional<Reduction> reduction = Reduction::read(reduction_name, lists->groups());

    Arguments arguments;
    py::object result = arguments.output(given_out, *scores, true, lists->rows());
    SegmentProblem problem;
    problem.op = Op;
    problem.scores = scores->numbers();
    problem.labels = arguments.vector(labels, lists->rows());
    problem.exposure = arguments.optional_vector(exposure, lists->rows());
    problem.list_weights = arguments.optional_vector(list_weights, lists->groups());
    if (Op == SegmentOp::hessian_product)
        problem.direction = arguments.vector(direction, lists->rows());
    if (arguments.declined() || !reduction) return py::none();
    problem.scale = reduction->scale;
    problem.per_item = Array::data_of(result);

    py::object losses;
    if (Op == SegmentOp::loss && reduction->keeps_all) {
        losses = Array::create(scores->dtype(), lists->groups());
        problem.per_list = Array::data_of(losses);
    }
    const std::optional<double> loss = evaluate(problem, *lists);
    if (!loss) return py::none();
    if (Op != SegmentOp::loss) return result;
    return py::make_tuple(losses ? losses : Array::scalar(*loss, scores->dtype()), result);
}

py::object flattened_loss(py::handle scores_object, py::handle labels, py::handle list_id,
                          py::handle u_object, py::handle sizes, py::handle totals,
                          py::handle exposure, py::handle list_weights, py::handle linear_above,
                          py::handle reduction_name, py::handle sparse, py::handle given_grad,
                          py::handle given_grad_u) {
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    const std::optional<Array> u = Array::borrow(u_object);
    if (!scores || !u || !scores->is_vector() || !PyBool_Check(sparse.ptr())) return py::none();
    FlattenedProblem problem;
    const Index rows = problem.rows = scores->rows();
    const Index lists = problem.lists = u->rows();
    problem.sparse = sparse.ptr() == Py_True;
    problem.linear_above = linear_above.is_none() ? std::numeric_limits<double>::infinity()
                                                  : read_number(linear_above).value_or(-1);
    const std::optional<Reduction> reduction = Reduction::read(reduction_name, rows);

    Arguments arguments;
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
        return py::none();
    problem.scale = reduction->scale;
    problem.grad = Array::data_of(grad);
    problem.grad_u = Array::data_of(grad_u);

    py::object losses;
    if (reduction->keeps_all) {
        losses = Array::create(scores->dtype(), rows);
        problem.losses = Array::data_of(losses);
    }
    std::optional<double> loss;
    {
        CoreCall call(2 * rows + (problem.sparse ? 0 : lists));
        loss = sum_of(evaluate_flattened(problem, call.workspace()));
    }
    if (!loss) return py::none();
    return py::make_tuple(losses ? losses : Array::scalar(*loss, scores->dtype()), grad, grad_u);
}

}  // namespace

void bind_ranking(py::module_& module) {
    def_fast<segments<SegmentOp::logsumexp>>(module, "segment_logsumexp");
    def_fast<segments<SegmentOp::softmax>>(module, "segment_softmax");
    def_fast<segments<SegmentOp::log_softmax>>(module, "segment_log_softmax");
    def_fast<segments<SegmentOp::optimal_u>>(module, "optimal_u");
    def_fast<listwise<SegmentOp::loss>>(module, "listwise_loss");
    def_fast<listwise<SegmentOp::hessian_diagonal>>(module, "listwise_hessian_diagonal");
    def_fast<listwise<SegmentOp::hessian_product>>(module, "listwise_hvp");
    def_fast<flattened_loss>(module, "flattened_loss");
}

}  // namespace partialmin::bindings
