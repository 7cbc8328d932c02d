#include "groups/projection.hpp"

#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

template <ProjectionOp Op>
py::object project(py::handle z_object, py::handle groups, py::handle weights_object,
                   py::handle given_out) {
    const std::optional<Array> z = Array::borrow_floats(z_object);
    const Partition* partition = partition_of(groups);
    if (!z || partition == nullptr || partition->rows() != z->rows()) return py::none();

    constexpr bool per_row = Op != ProjectionOp::means;
    Arguments arguments;
    py::object result =
        arguments.output(given_out, *z, per_row, per_row ? z->rows() : partition->groups(),
                         z->is_vector() ? std::nullopt : std::optional(z->columns()));
    const Numbers weights = arguments.optional_vector(weights_object, z->rows());
    const std::optional<Array> out = Array::borrow(result);
    if (arguments.declined() || !out) return py::none();

    bool accepted = false;
    {
        CoreCall call(z->rows() * z->columns());
        accepted = project_groups(Op, z->matrix(), *partition, weights, out->mutable_matrix(),
                                  call.workspace()) == Verdict::answered;
    }
    return accepted ? std::move(result) : py::none();
}

}  // namespace

void bind_projection(py::module_& module) {
    def_fast<project<ProjectionOp::means>>(module, "group_means");
    def_fast<project<ProjectionOp::project>>(module, "project");
    def_fast<project<ProjectionOp::demean>>(module, "demean");
}

}  // namespace partialmin::bindings
