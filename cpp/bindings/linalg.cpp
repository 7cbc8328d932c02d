#include "linalg/common_shift.hpp"
#include "linalg/scores.hpp"
#include "row_sums.hpp"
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

    const Index groups = partition != nullptr ? partition->groups() : 0;
    RowSumsAnswer answer(system->a.columns + 1, Array::create(Dtype::float64, groups), groups);
    RowSummary& summary = answer.summary();
    const bool triangle = as_triangle.ptr() == Py_True;
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return summarise_rows(system->a, system->b, partition, weights, triangle, summary,
                              workspace);
    });
    return verdict == Verdict::answered ? answer.result(triangle) : declined(verdict);
}

/// `a` is a matrix, or a tuple of its columns.
py::object sum_about_one_shift(py::handle a_object, py::handle b_object, py::handle groups,
                               py::handle weights_object) {
    const Partition* partition = partition_of(groups);
    const std::optional<Array> b = Array::borrow_floats(b_object);
    if (partition == nullptr || !b || b->rows() != partition->rows() || b->columns() != 1) refuse();
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, b->rows());
    std::vector<Numbers> columns;
    Matrix a{b->matrix().data, Dtype::float64, b->rows(), 0, 0, 0};
    if (PyTuple_Check(a_object.ptr())) {
        for (const py::handle column : a_object) {
            require(Array::borrow_floats(column).has_value());
            columns.push_back(arguments.vector(column, a.rows));
        }
        a.columns = std::ssize(columns);
    } else {
        const std::optional<Array> whole = Array::borrow_floats(a_object);
        if (!whole || whole->rows() != a.rows) refuse();
        a = whole->matrix();
    }
    require(!arguments.declined());

    const Index count = partition->groups();
    RowSumsAnswer answer(a.columns + 1, Array::create(Dtype::float64, count), count);
    const Verdict verdict = in_core(System::cost_of(a), [&](Workspace& workspace) {
        return summarise_about_one_shift(a, columns.empty() ? nullptr : columns.data(), b->matrix(),
                                         *partition, weights, answer.summary(), workspace);
    });
    return verdict == Verdict::answered ? answer.result(false) : declined(verdict);
}

/// The partition of so many rows, or null for None.
const Partition* optional_partition(py::handle record, Index rows) {
    const Partition* partition = partition_of(record);
    require(partition != nullptr ? partition->rows() == rows : record.is_none());
    return partition;
}

/// Doubles in adjacent columns. One row stands for all.
Tile required_table(py::handle object, Index rows) {
    const std::optional<Array> array = Array::borrow(object);
    if (!array) refuse();
    const Matrix table = array->matrix();
    require(table.dtype == Dtype::float64 && (table.rows == rows || table.rows == 1) &&
            table.has_adjacent_columns());
    return {Array::data_of<double>(object), rows, table.columns,
            table.rows == 1 ? 0 : table.row_stride};
}

std::optional<kernels::Windows> optional_windows(py::handle places, py::handle width_object,
                                                 const Partition* cells) {
    if (places.is_none()) return {};
    if (cells == nullptr) refuse();
    const std::optional<Array> array = Array::borrow_vector(places, cells->groups());
    const Index width = read_integer(width_object).value_or(0);
    require(array && array->dtype() == Dtype::int64 && array->numbers().stride == 1 && width > 0);
    const auto* first = Array::data_of<std::int64_t>(places);
    require(std::is_sorted(first, first + cells->groups()));
    return kernels::Windows{first, width};
}

py::object scores(py::handle a, py::handle b, py::handle weights, py::handle groups,
                  py::handle shifts, py::handle offsets, py::handle coefficients, py::handle scales,
                  py::handle clusters_object, py::handle places, py::handle window_width,
                  py::handle as_triangle) {
    const std::optional<System> system = System::borrow(a, b);
    if (!system || system->a.rows == 0 || system->a.columns == 0) refuse();
    const Index count = system->a.rows;
    const Index width = system->a.columns;
    Arguments arguments;
    ScoredRows rows{system->a,
                    system->b,
                    arguments.optional_vector(weights, count),
                    optional_partition(groups, count),
                    {},
                    {},
                    arguments.doubles(coefficients, width + 1),
                    arguments.doubles(scales, width)};
    require(!arguments.declined());
    if (rows.groups != nullptr) {
        rows.shifts = required_table(shifts, rows.groups->groups());
        rows.offsets = required_table(offsets, rows.groups->groups());
        const bool is_of_b = rows.offsets.columns == 1 && rows.shifts.stride == 0;
        require(rows.shifts.columns == width + 1 && (is_of_b || rows.offsets.columns == width + 1));
    }
    const Partition* clusters = optional_partition(clusters_object, count);
    const std::optional<kernels::Windows> windows =
        optional_windows(places, window_width, clusters);
    const bool is_square = clusters == nullptr || windows;
    py::object sums = Array::create(Dtype::float64, is_square ? width : clusters->groups(), width);
    auto* out = Array::data_of<double>(sums);
    const bool triangle = as_triangle.ptr() == Py_True;
    in_core(system->cost(), [&](Workspace& workspace) {
        if (windows) return square_windows(rows, *clusters, *windows, triangle, out, workspace);
        clusters != nullptr ? sum_scores(rows, *clusters, out, workspace)
                            : square_scores(rows, triangle, out, workspace);
    });
    return sums;
}

}  // namespace

void bind_linalg(py::module_& module) {
    define<sum_rows, "a, b, groups, weights, as_triangle">(module, "sum_rows");
    define<sum_about_one_shift, "a, b, groups, weights">(module, "sum_about_one_shift");
    define<scores,
           "a, b, weights, groups, shifts, offsets, coefficients, scales, clusters, places, "
           "width, as_triangle">(module, "sum_scores");
}

}  // namespace partialmin::bindings
