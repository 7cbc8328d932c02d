// Python has checked the values, and passes back the order that rank_lists gave it.
#include "lists/ranked.hpp"
#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

const Partition& required_lists(py::handle record) {
    const Partition* lists = partition_of(record);
    if (lists == nullptr) refuse();
    return *lists;
}

template <class T>
T* required_vector(py::handle object, Index size, Dtype dtype) {
    const std::optional<Array> array = Array::borrow_vector(object, size);
    require(array && array->dtype() == dtype && array->numbers().stride == 1);
    return Array::data_of<T>(object);
}

py::object rank(py::handle labels_object, py::handle lists_record) {
    const Partition& lists = required_lists(lists_record);
    Arguments arguments;
    const Numbers labels = arguments.vector(labels_object, lists.rows());
    require(!arguments.declined());
    const py::object order = Array::create(Dtype::int64, lists.rows());
    const py::object opens = Array::create(Dtype::uint8, lists.rows());
    in_core(10 * lists.rows() + lists.groups(), [&](Workspace& workspace) {
        rank_lists(labels, lists, Array::data_of<Index>(order), Array::data_of<std::uint8_t>(opens),
                   workspace);
    });
    return py::make_tuple(order, opens);
}

/// `last` is the loss's `out`, or the vectors of a product.
template <RankedOp Op>
py::object ranked(py::handle scores_object, py::handle order, py::handle opens,
                  py::handle lists_record, py::handle rule, py::handle weights, py::handle last) {
    const Partition& lists = required_lists(lists_record);
    const std::optional<Array> scores = Array::borrow_floats(scores_object);
    if (!scores) refuse();
    const Index rows = lists.rows();
    RankedProblem problem;
    problem.op = Op;
    problem.rule = static_cast<Rule>(rule.cast<int>());
    problem.order = required_vector<Index>(order, rows, Dtype::int64);
    problem.opens = required_vector<std::uint8_t>(opens, rows, Dtype::uint8);
    problem.dtype = scores->dtype();
    problem.scores = required_vector<void>(scores_object, rows, problem.dtype);
    if (!weights.is_none()) {
        problem.weights = required_vector<double>(weights, lists.groups(), Dtype::float64);
    }

    py::object result;
    if constexpr (Op == RankedOp::hessian_product) {
        const std::optional<Array> vectors = Array::borrow(last);
        if (!vectors || vectors->dtype() != Dtype::float64 || vectors->rows() != rows) refuse();
        problem.width = vectors->columns();
        const Matrix matrix = vectors->matrix();
        require(rows * problem.width == 0 || (matrix.has_adjacent_columns() &&
                                              (rows == 1 || matrix.row_stride == problem.width)));
        problem.vectors = Array::data_of<double>(last);
        result = Array::create(Dtype::float64, rows, problem.width);
    } else {
        Arguments arguments;
        result = arguments.output(last, *scores, true, rows);
        require(!arguments.declined());
    }
    problem.per_item = Array::data_of(result);
    py::object losses;
    if constexpr (Op == RankedOp::loss) {
        losses = Array::create(Dtype::float64, lists.groups());
        problem.losses = Array::data_of<double>(losses);
    }
    in_core(rows * (10 + problem.width) + lists.groups(),
            [&](Workspace& workspace) { evaluate_ranked(problem, lists, workspace); });
    if constexpr (Op == RankedOp::loss) return py::make_tuple(losses, result);
    return result;
}

py::object ranked_hessian_diagonal(py::handle scores, py::handle order, py::handle opens,
                                   py::handle lists, py::handle rule, py::handle weights) {
    return ranked<RankedOp::hessian_diagonal>(scores, order, opens, lists, rule, weights,
                                              py::none());
}

}  // namespace

void bind_ranked(py::module_& module) {
    define<rank, "labels, lists">(module, "rank_lists");
    define<ranked<RankedOp::loss>, "scores, order, opens, lists, rule, list_weights, out">(
        module, "ranked_loss");
    define<ranked_hessian_diagonal, "scores, order, opens, lists, rule, list_weights">(
        module, "ranked_hessian_diagonal");
    define<ranked<RankedOp::hessian_product>,
           "scores, order, opens, lists, rule, list_weights, vectors">(module, "ranked_hvp");
}

}  // namespace partialmin::bindings
