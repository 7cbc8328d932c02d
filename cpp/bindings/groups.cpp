#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// (handle, codes, sizes, first rows), or None.
template <class Build>
py::object build_partition(Index cost, const Build& build) {
    std::optional<Partition> built;
    {
        const CoreCall call(cost);
        built = build();
    }
    if (!built) return py::none();
    auto owned = std::make_unique<pm_groups>(pm_groups{std::move(*built)});
    const Partition& partition = owned->partition;
    const py::object handle = make_handle(std::move(owned));
    return py::make_tuple(
        handle, Array::expose(partition.codes(), Dtype::int32, partition.rows(), handle, true),
        Array::expose(partition.sizes(), Dtype::int64, partition.groups(), handle),
        Array::expose(partition.first_rows(), Dtype::int64, partition.groups(), handle));
}

py::object factorize(py::handle labels_object) {
    const std::optional<Array> labels = Array::borrow(labels_object);
    if (!labels || !labels->is_vector()) return py::none();
    return build_partition(2 * labels->rows(),
                           [&] { return Partition::factorize(labels->numbers(), labels->rows()); });
}

py::object from_codes(py::handle codes_object, Index groups) {
    const std::optional<Array> codes = Array::borrow(codes_object);
    if (!codes || !codes->is_vector()) return py::none();
    return build_partition(2 * codes->rows(), [&] {
        return Partition::from_codes(codes->numbers(), codes->rows(), groups);
    });
}

py::object from_offsets(py::handle offsets_object) {
    const std::optional<Array> offsets = Array::borrow(offsets_object);
    if (!offsets || !offsets->is_vector() || offsets->dtype() != Dtype::int64 ||
        offsets->numbers().stride != 1) {
        return py::none();
    }
    return build_partition(10 * offsets->rows(), [&] {
        return Partition::from_offsets(static_cast<const Index*>(offsets->numbers().data),
                                       offsets->rows() - 1);
    });
}

}  // namespace

void bind_groups(py::module_& module) {
    def_fast<factorize>(module, "factorize");
    module.def("from_codes", from_codes);
    module.def("from_offsets", from_offsets);
}

}  // namespace partialmin::bindings
