#include "linalg/row_sums.hpp"

#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

/// In the order of Python's RowSums. Without a handle, the rows are not centred.
py::object sum_rows(py::handle a, py::handle b, py::handle handle, py::handle weights_object,
                    py::handle as_triangle) {
    const std::optional<System> system = System::borrow(a, b);
    const Partition* partition = partition_of(handle);
    if (!system || system->a.rows == 0) return py::none();
    if (partition != nullptr ? partition->rows() != system->a.rows : !handle.is_none()) {
        return py::none();
    }
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, system->a.rows);
    if (arguments.declined()) return py::none();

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
    bool accepted = false;
    {
        CoreCall call(system->cost());
        accepted = summarise_rows(system->a, system->b, partition, weights, triangle, summary,
                                  call.workspace()) == Verdict::answered;
    }
    if (!accepted) return py::none();
    return py::make_tuple(totals, shifts, offsets, matrix, triangle ? py::none() : squares);
}

}  // namespace

void bind_row_sums(py::module_& module) {
    def_fast<sum_rows>(module, "sum_rows");
}

}  // namespace partialmin::bindings
