#include "linalg/row_sums.hpp"

#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

py::object sum_rows(py::handle a, py::handle b, py::handle groups_object, py::handle weights_object,
                    py::handle as_triangle) {
    const std::optional<System> system = System::borrow(a, b);
    const Partition* partition = partition_of(groups_object);
    if (!system || system->a.rows == 0) return wrong_form();
    if (partition != nullptr ? partition->rows() != system->a.rows : !groups_object.is_none()) {
        return wrong_form();
    }
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, system->a.rows);
    if (arguments.declined()) return wrong_form();

    const Index size = system->a.columns + 1;
    const Index groups = partition != nullptr ? partition->groups() : 0;
    const py::object totals = Array::create(Dtype::float64, groups);
    const py::object shifts = Array::create(Dtype::float64, groups, size);
    const py::object offsets = Array::create(Dtype::float64, groups, size);
    const py::object matrix = Array::create(Dtype::float64, size, size);
    const py::object squares = Array::create(Dtype::float64, size);
    const RowSummary summary{Array::data_of<double>(totals), Array::data_of<double>(shifts),
                             Array::data_of<double>(offsets), Array::data_of<double>(matrix),
                             Array::data_of<double>(squares)};
    const bool triangle = as_triangle.ptr() == Py_True;
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return summarise_rows(system->a, system->b, partition, weights, triangle, summary,
                              workspace);
    });
    if (verdict != Verdict::answered) return declined(verdict);
    return Exchanged<"RowSums">()
        .set<"totals">(totals)
        .set<"shifts">(shifts)
        .set<"offsets">(offsets)
        .set<"matrix">(matrix)
        .set<"squares">(triangle ? py::none() : squares)
        .done();
}

}  // namespace

void bind_linalg(py::module_& module) {
    define<sum_rows, "a, b, groups, weights, as_triangle">(module, "sum_rows");
}

}  // namespace partialmin::bindings
