#include "bindings.hpp"
#include "groups/projection.hpp"

namespace partialmin::bindings {
namespace {

template <class Build>
py::object build_partition(Index cost, const Build& build) {
    std::optional<Partition> built;
    {
        const CoreCall call(cost);
        built = build();
    }
    return built ? to_python(std::move(*built)) : declined(Verdict::invalid_value);
}

py::object factorize(py::handle labels_object) {
    const std::optional<Array> labels = Array::borrow(labels_object);
    if (!labels || !labels->is_vector() || !labels->can_be_keys()) return wrong_form();
    return build_partition(2 * labels->rows(),
                           [&] { return Partition::factorize(labels->numbers(), labels->rows()); });
}

py::object from_codes(py::handle codes_object, py::handle n_groups) {
    const std::optional<Array> codes = Array::borrow(codes_object);
    const auto groups = n_groups.cast<Index>();
    if (!codes || !codes->is_vector() || !codes->numbers().are_ids()) return wrong_form();
    return build_partition(2 * codes->rows(), [&] {
        return Partition::from_codes(codes->numbers(), codes->rows(), groups);
    });
}

py::object from_offsets(py::handle offsets_object) {
    const std::optional<Array> offsets = Array::borrow(offsets_object);
    if (!offsets || !offsets->is_vector() || offsets->dtype() != Dtype::int64 ||
        offsets->numbers().stride != 1) {
        return wrong_form();
    }
    return build_partition(10 * offsets->rows(), [&] {
        return Partition::from_offsets(static_cast<const Index*>(offsets->numbers().data),
                                       offsets->rows() - 1);
    });
}

template <ProjectionOp Op>
py::object project(py::handle z_object, py::handle groups, py::handle weights_object,
                   py::handle given_out) {
    const std::optional<Array> z = Array::borrow_floats(z_object);
    const Partition* partition = partition_of(groups);
    if (!z || partition == nullptr || partition->rows() != z->rows()) return wrong_form();

    constexpr bool per_row = Op != ProjectionOp::means;
    Arguments arguments;
    py::object result =
        arguments.output(given_out, *z, per_row, per_row ? z->rows() : partition->groups(),
                         z->is_vector() ? std::nullopt : std::optional(z->columns()));
    const Numbers weights = arguments.optional_vector(weights_object, z->rows());
    const std::optional<Array> out = Array::borrow(result);
    if (arguments.declined() || !out) return wrong_form();

    const Verdict verdict = in_core(z->rows() * z->columns(), [&](Workspace& workspace) {
        return project_groups(Op, z->matrix(), *partition, weights, out->mutable_matrix(),
                              workspace);
    });
    return verdict == Verdict::answered ? std::move(result) : declined(verdict);
}

}  // namespace

py::object to_python(Partition built) {
    auto owned = std::make_unique<pm_groups>(pm_groups{std::move(built)});
    const Partition& partition = owned->partition;
    const py::object handle = make_handle(std::move(owned));
    const Index groups = partition.groups();
    return Exchanged<"Partition">()
        .set<"native">(handle)
        .set<"codes">(
            Array::expose(partition.codes(), Dtype::int32, partition.rows(), handle, true))
        .set<"sizes">(Array::expose(partition.sizes(), Dtype::int64, groups, handle))
        .set<"first_rows">(Array::expose(partition.first_rows(), Dtype::int64, groups, handle))
        .done();
}

void bind_groups(py::module_& module) {
    define<factorize, "keys">(module, "factorize");
    define<from_codes, "codes, n_groups">(module, "from_codes");
    define<from_offsets, "offsets">(module, "from_offsets");
    define<project<ProjectionOp::means>, "z, groups, weights, out">(module, "group_means");
    define<project<ProjectionOp::project>, "z, groups, weights, out">(module, "project");
    define<project<ProjectionOp::demean>, "z, groups, weights, out">(module, "demean");
}

}  // namespace partialmin::bindings
