#include "lists/segment_columns.hpp"

#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

py::object segment_columns(py::handle op, py::handle x_object, py::handle upstream_object,
                           py::handle groups, py::handle given_out) {
    const std::optional<Array> x = Array::borrow_floats(x_object);
    const Partition* partition = partition_of(groups);
    if (!x || partition == nullptr || partition->rows() != x->rows()) return wrong_form();
    ColumnProblem problem;
    problem.op = static_cast<ColumnOp>(op.cast<std::uint8_t>());
    require(problem.op <= ColumnOp::log_softmax_backward);
    problem.x = x->matrix();

    const bool per_row = answers_per_row(problem.op);
    Arguments arguments;
    py::object result =
        arguments.output(given_out, *x, per_row, per_row ? x->rows() : partition->groups(),
                         x->is_vector() ? std::nullopt : std::optional(x->columns()));
    const std::optional<Array> out = Array::borrow(result);
    if (arguments.declined() || !out) return wrong_form();
    problem.out = out->mutable_matrix();

    if (reads_upstream(problem.op)) {
        const std::optional<Array> upstream = Array::borrow(upstream_object);
        if (!upstream || upstream->dtype() != x->dtype() ||
            upstream->is_vector() != x->is_vector() || upstream->rows() != x->rows() ||
            upstream->columns() != x->columns() || out->may_overlap(*upstream))
            return wrong_form();
        problem.upstream = upstream->matrix();
    }
    in_core((x->rows() + partition->groups()) * x->columns(),
            [&](Workspace& workspace) { evaluate_columns(problem, *partition, workspace); });
    return result;
}

}  // namespace

void bind_segment_columns(py::module_& module) {
    define<segment_columns, "op, x, upstream, lists, out">(module, "segment_columns");
}

}  // namespace partialmin::bindings
