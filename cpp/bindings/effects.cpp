// Only the package's own code calls these, with arrays that it has made itself. So an argument that
// does not fit is an error here, and not a reason to decline.
#include <stdexcept>

#include "bindings.hpp"
#include "effects/levels.hpp"
#include "effects/sparse_cholesky.hpp"

namespace partialmin::bindings {
namespace {

struct CellsHandle : Cells {
    static constexpr char name[] = "partialmin.Cells";
    using Cells::Cells;
};

struct FactorHandle : SparseCholesky {
    static constexpr char name[] = "partialmin.SparseFactor";
    using SparseCholesky::SparseCholesky;
};

struct MatrixHandle : SparseMatrix {
    static constexpr char name[] = "partialmin.SparseMatrix";
};

[[noreturn]] void refuse() {
    throw std::invalid_argument("an argument of a private function does not fit");
}

template <class T>
const T& object_behind(py::handle handle) {
    const T* object = behind<T>(handle);
    if (object == nullptr) refuse();
    return *object;
}

/// Doubles in C order.
Array table_of(py::handle object, Index rows) {
    const std::optional<Array> array = Array::borrow(object);
    if (!array || array->dtype() != Dtype::float64 || array->rows() != rows) refuse();
    const Matrix matrix = array->matrix();
    const bool is_dense =
        matrix.has_adjacent_columns() && (rows <= 1 || matrix.row_stride == matrix.columns);
    if (!is_dense && rows * matrix.columns > 0) refuse();
    return *array;
}

const double* weights_of(py::handle object, Index rows) {
    return object.is_none() ? nullptr
                            : static_cast<const double*>(table_of(object, rows).matrix().data);
}

std::vector<const Partition*> factors_of(const py::tuple& handles) {
    std::vector<const Partition*> factors;
    for (const py::handle handle : handles) {
        factors.push_back(&object_behind<pm_groups>(handle).partition);
        if (factors.back()->rows() != factors[0]->rows()) refuse();
    }
    if (factors.empty() || count_levels(factors) >= INT32_MAX) refuse();
    return factors;
}

/// A new table, which fill(table, workspace) fills without the GIL.
template <class Fill>
py::object filled_table(Index rows, Index columns, Index cost, const Fill& fill) {
    py::object table = Array::create(Dtype::float64, rows, columns);
    const MutableMatrix out{Array::data_of(table), Dtype::float64, rows, columns, columns, 1};
    {
        CoreCall call(cost);
        fill(out, call.workspace());
    }
    return table;
}

py::object sum_levels(py::handle rows_object, const py::tuple& handles, py::handle weights_object) {
    const auto factors = factors_of(handles);
    const Matrix rows = table_of(rows_object, factors[0]->rows()).matrix();
    const double* weights = weights_of(weights_object, rows.rows);
    const py::object squares = Array::create(Dtype::float64, rows.columns);
    const auto fill = [&](MutableMatrix sums, Workspace& workspace) {
        sum_by_level(rows, factors, weights, sums, Array::data_of<double>(squares), workspace);
    };
    return py::make_tuple(
        filled_table(count_levels(factors), rows.columns, rows.rows * rows.columns, fill), squares);
}

bool subtract_levels(py::handle rows_object, const py::tuple& handles, py::handle effects_object) {
    const auto factors = factors_of(handles);
    const Array rows = table_of(rows_object, factors[0]->rows());
    const Array effects = table_of(effects_object, count_levels(factors));
    if (!rows.is_writable_block() || effects.columns() != rows.columns()) refuse();
    const CoreCall call(rows.rows() * rows.columns());
    subtract_by_level(rows.mutable_matrix(), factors, effects.matrix());
    return true;
}

py::object connect_levels(const py::tuple& handles, py::handle weights_object) {
    const auto factors = factors_of(handles);
    const double* weights = weights_of(weights_object, factors[0]->rows());
    py::object sets = Array::create(Dtype::int32, count_levels(factors));
    {
        const CoreCall call(4 * factors[0]->rows());
        find_connected_sets(factors, weights, Array::data_of<Code>(sets));
    }
    return sets;
}

/// The first factor is the one to eliminate. Returns the handle, the cell count and the diagonal.
py::object cells_create(const py::tuple& handles, py::handle weights_object) {
    const auto factors = factors_of(handles);
    if (factors.size() < 2) refuse();
    const double* weights = weights_of(weights_object, factors[0]->rows());
    std::unique_ptr<CellsHandle> owned;
    {
        const CoreCall call(10 * factors[0]->rows());
        owned = std::make_unique<CellsHandle>(*factors[0], Factors(factors).subspan(1), weights);
    }
    const Cells& cells = *owned;
    const py::object handle = make_handle(std::move(owned));
    return py::make_tuple(handle, cells.count(),
                          Array::expose(cells.diagonal(), Dtype::float64, cells.levels(), handle));
}

py::object cells_multiply(py::handle handle, py::handle x_object) {
    const Cells& cells = object_behind<CellsHandle>(handle);
    const Matrix x = table_of(x_object, cells.levels()).matrix();
    return filled_table(
        x.rows, x.columns, 2 * cells.count(),
        [&](MutableMatrix out, Workspace& workspace) { cells.multiply(x, out, workspace); });
}

py::object cells_means(py::handle handle, py::handle x_object) {
    const Cells& cells = object_behind<CellsHandle>(handle);
    const Matrix x = table_of(x_object, cells.levels()).matrix();
    return filled_table(
        cells.groups(), x.columns, 2 * cells.count(),
        [&](MutableMatrix out, Workspace& workspace) { cells.find_means(x, out, workspace); });
}

Index cells_cost_to_form(py::handle handle, Index widest) {
    return object_behind<CellsHandle>(handle).cost_to_form(widest);
}

/// The offsets, columns and values, or None if there are too many.
py::object cells_form(py::handle cells_handle, Index widest, Index most) {
    const Cells& cells = object_behind<CellsHandle>(cells_handle);
    std::optional<SparseMatrix> formed;
    {
        const CoreCall call(20 * cells.count());
        formed = cells.form(widest, most);
    }
    if (!formed) return py::none();
    auto owned = std::make_unique<MatrixHandle>(MatrixHandle{std::move(*formed)});
    const SparseMatrix& matrix = *owned;
    const py::object handle = make_handle(std::move(owned));
    const Index entries = matrix.offsets.back();
    return py::make_tuple(
        Array::expose(matrix.offsets.data(), Dtype::int64, cells.levels() + 1, handle),
        Array::expose(matrix.columns.data(), Dtype::int32, entries, handle),
        Array::expose(matrix.values.data(), Dtype::float64, entries, handle));
}

template <class T>
using Vector = py::array_t<T, py::array::c_style | py::array::forcecast>;

/// Returns the handle, the number of entries, the nullity, and whether the factor is complete.
py::object factor_create(const Vector<Index>& offsets, const Vector<Code>& columns,
                         const Vector<double>& values, const Vector<double>& sizes,
                         Index most_steps, Index most_entries) {
    const SparseView matrix{offsets.size() - 1, offsets.data(), columns.data(), values.data()};
    if (matrix.size != sizes.size() || offsets.data()[matrix.size] != columns.size() ||
        columns.size() != values.size()) {
        refuse();
    }
    std::unique_ptr<FactorHandle> owned;
    {
        const CoreCall call(10 * values.size());
        owned = std::make_unique<FactorHandle>(matrix, sizes.data(), most_steps, most_entries);
    }
    const SparseCholesky& factor = *owned;
    return py::make_tuple(make_handle(std::move(owned)), factor.entries(), factor.nullity(),
                          factor.is_complete());
}

py::object factor_solve(py::handle handle, py::handle b_object) {
    const SparseCholesky& factor = object_behind<FactorHandle>(handle);
    const Matrix b = table_of(b_object, factor.size()).matrix();
    return filled_table(
        b.rows, b.columns, 2 * factor.entries(),
        [&](MutableMatrix out, Workspace& workspace) { factor.solve(b, out, workspace); });
}

}  // namespace

void bind_effects(py::module_& module) {
    module.def("sum_levels", sum_levels);
    module.def("subtract_levels", subtract_levels);
    module.def("connect_levels", connect_levels);
    module.def("cells_create", cells_create);
    module.def("cells_multiply", cells_multiply);
    module.def("cells_means", cells_means);
    module.def("cells_cost_to_form", cells_cost_to_form);
    module.def("cells_form", cells_form);
    module.def("factor_create", factor_create);
    module.def("factor_solve", factor_solve);
}

}  // namespace partialmin::bindings
