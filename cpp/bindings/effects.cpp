// Only the package's own code calls these, with arrays that it has made itself. So an argument that
// does not fit is an error here, and not a reason to decline.
#include "bindings.hpp"
#include "effects/columns.hpp"
#include "effects/exact_elimination.hpp"
#include "effects/laplacians.hpp"
#include "effects/levels.hpp"
#include "effects/terms.hpp"

namespace partialmin::bindings {
namespace {

struct LayoutHandle {
    static constexpr char name[] = "partialmin.CellLayout";
    std::shared_ptr<const CellLayout> layout;
};

struct CellsHandle : Cells {
    static constexpr char name[] = "partialmin.Cells";
    using Cells::Cells;
};

struct CholeskyHandle : SparseCholesky {
    static constexpr char name[] = "partialmin.SparseCholesky";
};

struct MatrixHandle : SparseMatrix {
    static constexpr char name[] = "partialmin.SparseMatrix";
};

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

MutableMatrix output_of(py::handle object, Index rows, Index columns) {
    const Array table = table_of(object, rows);
    if (!table.is_writable_block() || table.columns() != columns) refuse();
    return table.mutable_matrix();
}

const double* vector_of(py::handle object, Index size) {
    const Array vector = table_of(object, size);
    if (vector.columns() != 1) refuse();
    return static_cast<const double*>(vector.matrix().data);
}

const double* weights_of(py::handle object, Index rows) {
    return object.is_none() ? nullptr : vector_of(object, rows);
}

std::vector<const Partition*> factors_of(py::handle records) {
    std::vector<const Partition*> factors;
    for (const py::handle record : records) {
        factors.push_back(partition_of(record));
        require(factors.back() != nullptr && factors.back()->rows() == factors[0]->rows());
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

/// The record that sum(sums, squares, workspace) fills from the rows.
template <class Sum>
py::object level_sums(Matrix rows, Index levels, const Sum& sum) {
    const py::object squares = Array::create(Dtype::float64, rows.columns);
    const auto fill = [&](MutableMatrix sums, Workspace& workspace) {
        sum(sums, Array::data_of<double>(squares), workspace);
    };
    const py::object sums = filled_table(levels, rows.columns, rows.rows * rows.columns, fill);
    return Exchanged<"LevelSums">().set<"by_level">(sums).set<"squares">(squares).done();
}

py::object sum_levels(py::handle rows_object, py::handle records, py::handle weights_object) {
    const auto factors = factors_of(records);
    const Matrix rows = table_of(rows_object, factors[0]->rows()).matrix();
    const double* weights = weights_of(weights_object, rows.rows);
    return level_sums(rows, count_levels(factors),
                      [&](MutableMatrix sums, double* squares, Workspace& workspace) {
                          sum_by_level(rows, factors, weights, sums, squares, workspace);
                      });
}

py::object subtract_levels(py::handle rows_object, py::handle records, py::handle effects_object) {
    const auto factors = factors_of(records);
    const Array rows = table_of(rows_object, factors[0]->rows());
    const Array effects = table_of(effects_object, count_levels(factors));
    if (!rows.is_writable_block() || effects.columns() != rows.columns()) refuse();
    {
        const CoreCall call(rows.rows() * rows.columns());
        const auto* values = static_cast<const double*>(effects.matrix().data);
        subtract_by_level(rows.matrix(), split_by_factor(factors, values, rows.columns()),
                          rows.mutable_matrix());
    }
    return py::none();
}

/// From pairs of a partition and its multipliers.
Terms terms_of(py::handle pairs, Index rows) {
    Terms terms;
    for (const py::handle pair : pairs) {
        terms.factors.push_back(partition_of(pair[py::int_(0)]));
        require(terms.factors.back() != nullptr && terms.factors.back()->rows() == rows);
        terms.multipliers.push_back(weights_of(pair[py::int_(1)], rows));
    }
    return terms;
}

py::object pass_terms(py::handle count_object, py::handle rows_object, py::handle sources_object,
                      py::handle effects_object, py::handle targets_object,
                      py::handle weights_object, py::handle out_object) {
    const auto count = count_object.cast<Index>();
    const Terms sources = terms_of(sources_object, count);
    const Terms targets = terms_of(targets_object, count);
    const Matrix effects = table_of(effects_object, count_levels(sources.factors)).matrix();
    const Index columns = effects.columns;
    Matrix rows{nullptr, Dtype::float64, count, columns, columns, 1};
    MutableMatrix out{nullptr, Dtype::float64, count, columns, columns, 1};
    if (!rows_object.is_none()) rows = table_of(rows_object, count).matrix();
    if (!out_object.is_none()) out = output_of(out_object, count, columns);
    require(rows.columns == columns);
    const double* weights = weights_of(weights_object, count);
    return level_sums(rows, count_levels(targets.factors),
                      [&](MutableMatrix sums, double* squares, Workspace& workspace) {
                          pass_through_terms(rows, sources, effects, targets, weights, out, sums,
                                             squares, workspace);
                      });
}

py::object connect_levels(py::handle records, py::handle weights_object) {
    const auto factors = factors_of(records);
    const double* weights = weights_of(weights_object, factors[0]->rows());
    py::object sets = Array::create(Dtype::int32, count_levels(factors));
    {
        const CoreCall call(4 * factors[0]->rows());
        find_connected_sets(factors, weights, Array::data_of<Code>(sets));
    }
    return sets;
}

py::object peel_singletons(py::handle records, py::handle weights_object) {
    const auto factors = factors_of(records);
    const double* weights = weights_of(weights_object, factors[0]->rows());
    std::vector<Index> found;
    {
        const CoreCall call(4 * factors[0]->rows());
        found = find_singletons(factors, weights);
    }
    py::object rows = Array::create(Dtype::int64, std::ssize(found));
    std::ranges::copy(found, Array::data_of<Index>(rows));
    return rows;
}

/// Two tables of one shape.
std::pair<Array, Array> pair_of(py::handle a_object, py::handle b_object) {
    const auto rows = static_cast<Index>(py::len(a_object));
    std::pair tables(table_of(a_object, rows), table_of(b_object, rows));
    if (tables.first.columns() != tables.second.columns()) refuse();
    return tables;
}

py::object columns_dot(py::handle a_object, py::handle b_object) {
    const auto [a, b] = pair_of(a_object, b_object);
    py::object products = Array::create(Dtype::float64, a.columns());
    {
        CoreCall call(a.rows() * a.columns());
        dot_columns(a.matrix(), b.matrix(), Array::data_of<double>(products), call.workspace());
    }
    return products;
}

py::object columns_mix(py::handle a_object, py::handle kept_object, py::handle b_object,
                       py::handle added_object) {
    const auto [a, b] = pair_of(a_object, b_object);
    if (!a.is_writable_block()) refuse();
    const double* kept = vector_of(kept_object, a.columns());
    const double* added = vector_of(added_object, a.columns());
    {
        const CoreCall call(a.rows() * a.columns());
        mix_columns(a.mutable_matrix(), kept, b.matrix(), added);
    }
    return py::none();
}

py::object diagonal_of(const Cells& cells, py::handle handle) {
    return Array::expose(cells.diagonal(), Dtype::float64, cells.levels(), handle);
}

/// The first factor is the one to eliminate.
py::object cells_lay_out(py::handle records, py::handle weights_object) {
    const auto factors = factors_of(records);
    if (factors.size() < 2) refuse();
    const double* weights = weights_of(weights_object, factors[0]->rows());
    auto owned = std::make_unique<LayoutHandle>();
    {
        const CoreCall call(5 * factors[0]->rows());
        owned->layout = std::make_shared<CellLayout>(factors, weights);
    }
    return make_handle(std::move(owned));
}

py::object cells_create(py::handle layout_handle, py::handle weights_object) {
    const auto& layout = required_behind<LayoutHandle>(layout_handle).layout;
    const double* weights = weights_of(weights_object, layout->rows());
    std::unique_ptr<CellsHandle> owned;
    {
        const CoreCall call(5 * layout->rows());
        owned = std::make_unique<CellsHandle>(layout, weights);
    }
    const Cells& cells = *owned;
    const py::object handle = make_handle(std::move(owned));
    return Exchanged<"Cells">()
        .set<"handle">(handle)
        .set<"count">(py::int_(cells.count()))
        .set<"diagonal">(diagonal_of(cells, handle))
        .done();
}

py::object cells_multiply(py::handle handle, py::handle x_object) {
    const Cells& cells = required_behind<CellsHandle>(handle);
    const Matrix x = table_of(x_object, cells.levels()).matrix();
    return filled_table(
        x.rows, x.columns, 2 * cells.count(),
        [&](MutableMatrix out, Workspace& workspace) { cells.multiply(x, out, workspace); });
}

py::object cells_gather(py::handle handle, py::handle z_object, py::handle weights_object,
                        py::handle centres_object) {
    const Cells& cells = required_behind<CellsHandle>(handle);
    const Matrix z = table_of(z_object, cells.layout().rows()).matrix();
    const double* weights = weights_of(weights_object, z.rows);
    const MutableMatrix centres = output_of(centres_object, cells.groups(), 2 * z.columns);
    return level_sums(z, cells.levels(),
                      [&](MutableMatrix sums, double* squares, Workspace& workspace) {
                          cells.gather(z, weights, centres, sums, squares, workspace);
                      });
}

py::object cells_subtract(py::handle handle, py::handle records, py::handle z_object,
                          py::handle centres_object, py::handle x_object, py::handle out_object) {
    const Cells& cells = required_behind<CellsHandle>(handle);
    const auto factors = factors_of(records);
    const Matrix z = table_of(z_object, factors[0]->rows()).matrix();
    const Matrix x = table_of(x_object, cells.levels()).matrix();
    const MutableMatrix centres = output_of(centres_object, cells.groups(), 2 * z.columns);
    const MutableMatrix out = output_of(out_object, z.rows, z.columns);
    require(x.columns == z.columns && factors[0]->groups() == cells.groups() &&
            count_levels(factors) == cells.groups() + cells.levels());
    {
        CoreCall call(z.rows * z.columns);
        cells.subtract(z, factors, centres, x, out, call.workspace());
    }
    return py::none();
}

py::object cells_cost_to_form(py::handle handle, py::handle widest) {
    return py::int_(required_behind<CellsHandle>(handle).cost_to_form(widest.cast<Index>()));
}

py::object cells_form(py::handle cells_handle, py::handle widest_object, py::handle most_object) {
    const Cells& cells = required_behind<CellsHandle>(cells_handle);
    const auto widest = widest_object.cast<Index>();
    const auto most = most_object.cast<Index>();
    std::optional<SparseMatrix> formed;
    {
        const CoreCall call(20 * cells.count());
        formed = cells.form(widest, most);
    }
    if (!formed) return declined(Verdict::out_of_range);
    auto owned = std::make_unique<MatrixHandle>(MatrixHandle{std::move(*formed)});
    const SparseMatrix& matrix = *owned;
    const py::object handle = make_handle(std::move(owned));
    const Index entries = matrix.offsets.back();
    return Exchanged<"SparseRows">()
        .set<"offsets">(
            Array::expose(matrix.offsets.data(), Dtype::int64, cells.levels() + 1, handle))
        .set<"columns">(Array::expose(matrix.columns.data(), Dtype::int32, entries, handle))
        .set<"values">(Array::expose(matrix.values.data(), Dtype::float64, entries, handle))
        .set<"diagonal">(diagonal_of(cells, cells_handle))
        .done();
}

py::object record_of(SparseCholesky triangle) {
    auto owned = std::make_unique<CholeskyHandle>(CholeskyHandle{std::move(triangle)});
    const SparseCholesky& cholesky = *owned;
    return Exchanged<"SparseCholesky">()
        .set<"handle">(make_handle(std::move(owned)))
        .set<"entries">(py::int_(cholesky.entries()))
        .set<"nullity">(py::int_(cholesky.nullity))
        .set<"is_complete">(py::bool_(cholesky.is_complete()))
        .done();
}

py::object cells_sample(py::handle handle) {
    const Cells& cells = required_behind<CellsHandle>(handle);
    std::vector<SparseCholesky> triangles;
    {
        const CoreCall call(50 * cells.count());
        triangles = sample_laplacians(cells);
    }
    py::list records;
    for (SparseCholesky& triangle : triangles) records.append(record_of(std::move(triangle)));
    return records;
}

template <class T>
using Vector = py::array_t<T, py::array::c_style | py::array::forcecast>;

py::object cholesky_create(py::handle rows, py::handle sizes_object, py::handle steps_object,
                           py::handle entries_object) {
    const Vector<Index> offsets(Exchanged<"SparseRows">::get<"offsets">(rows));
    const Vector<Code> columns(Exchanged<"SparseRows">::get<"columns">(rows));
    const Vector<double> values(Exchanged<"SparseRows">::get<"values">(rows));
    const Vector<double> sizes(py::reinterpret_borrow<py::object>(sizes_object));
    const auto most_steps = steps_object.cast<Index>();
    const auto most_entries = entries_object.cast<Index>();
    const SparseView matrix{offsets.size() - 1, offsets.data(), columns.data(), values.data()};
    require(matrix.size == sizes.size() && offsets.data()[matrix.size] == columns.size() &&
            columns.size() == values.size());
    SparseCholesky cholesky;
    {
        const CoreCall call(10 * values.size());
        cholesky = eliminate_exactly(matrix, sizes.data(), most_steps, most_entries);
    }
    return record_of(std::move(cholesky));
}

py::object cholesky_solve(py::handle handle, py::handle b_object) {
    const SparseCholesky& cholesky = required_behind<CholeskyHandle>(handle);
    const Matrix b = table_of(b_object, cholesky.size()).matrix();
    return filled_table(
        b.rows, b.columns, 2 * cholesky.entries(),
        [&](MutableMatrix out, Workspace& workspace) { cholesky.solve(b, out, workspace); });
}

}  // namespace

void bind_effects(py::module_& module) {
    define<sum_levels, "rows, factors, weights">(module, "sum_levels");
    define<subtract_levels, "rows, factors, effects">(module, "subtract_levels");
    define<pass_terms, "count, rows, sources, effects, targets, weights, out">(module,
                                                                               "pass_terms");
    define<connect_levels, "factors, weights">(module, "connect_levels");
    define<peel_singletons, "factors, weights">(module, "peel_singletons");
    define<columns_dot, "a, b">(module, "columns_dot");
    define<columns_mix, "a, kept, b, added">(module, "columns_mix");
    define<cells_lay_out, "factors, weights">(module, "cells_lay_out");
    define<cells_create, "layout, weights">(module, "cells_create");
    define<cells_sample, "handle">(module, "cells_sample");
    define<cells_multiply, "handle, x">(module, "cells_multiply");
    define<cells_gather, "handle, z, weights, centres">(module, "cells_gather");
    define<cells_subtract, "handle, factors, z, centres, x, out">(module, "cells_subtract");
    define<cells_cost_to_form, "handle, widest">(module, "cells_cost_to_form");
    define<cells_form, "handle, widest, most">(module, "cells_form");
    define<cholesky_create, "matrix, sizes, most_steps, most_entries">(module, "cholesky_create");
    define<cholesky_solve, "handle, b">(module, "cholesky_solve");
}

}  // namespace partialmin::bindings
