#include "nnls/batch.hpp"

#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

OwnOptions read_own_options(Arguments& arguments, py::handle given, Index count, Index size) {
    const auto find = [&](const char* name) {
        const py::handle value = PyDict_GetItemString(given.ptr(), name);
        return value ? value : Py_None;
    };
    const auto rows = [&](const char* name) {
        return arguments.optional_rows(find(name), count, size);
    };
    return {.lower = rows("lower"),
            .upper = rows("upper"),
            .total = arguments.optional_vector(find("total"), count),
            .l1 = rows("l1"),
            .l2 = rows("l2"),
            .start = rows("x0")};
}

py::object nnls_batch(Keywords given, py::handle a_object, py::handle b_object, py::handle weights,
                      py::handle own) {
    const std::optional<Array> b = Array::borrow_floats(b_object);
    if (!b || b->is_vector() || !PyDict_Check(own.ptr())) return wrong_form();
    if (!weights.is_none() && !Array::borrow_floats(weights)) return wrong_form();
    const Index count = b->rows();
    const std::optional<MatrixStack> a = Array::borrow_stack(a_object, count);
    if (!a || a->first.rows != b->columns()) return wrong_form();
    const Index size = a->first.columns;
    Arguments arguments;
    const BatchProblem problem{*a, b->matrix(),
                               arguments.optional_rows(weights, count, b->columns()),
                               read_own_options(arguments, own, count, size)};
    const Options options(arguments, given, size);
    if (arguments.declined()) return wrong_form();

    const py::object x = Array::create(Dtype::float64, count, size);
    const py::object dual = Array::create(Dtype::float64, count, size);
    const py::object multipliers = Array::create(Dtype::float64, count, options.constraint_count());
    const py::object rnorm = Array::create(Dtype::float64, count);
    const py::object kkt = Array::create(Dtype::float64, count);
    const py::object iterations = Array::create(Dtype::int64, count);
    const py::object status = Array::create(Dtype::uint8, count).attr("view")("u1");
    const BatchSolution solution{.x = Array::data_of<double>(x),
                                 .dual = Array::data_of<double>(dual),
                                 .rnorm = Array::data_of<double>(rnorm),
                                 .kkt = Array::data_of<double>(kkt),
                                 .iterations = Array::data_of<Index>(iterations),
                                 .status = Array::data_of<Status>(status),
                                 .multipliers = Array::data_of<double>(multipliers)};
    const Verdict verdict =
        in_core(count * (100 + System::cost_of(a->first)), [&](Workspace& workspace) {
            return solve_nnls_batch(problem, options.values, solution, workspace);
        });
    if (verdict != Verdict::answered) return declined(verdict);
    return Record<"partialmin._results._batch", "BatchResult">()
        .set<"x">(x)
        .set<"rnorm">(rnorm)
        .set<"dual">(dual)
        .set<"status">(status)
        .set<"iterations">(iterations)
        .set<"kkt">(kkt)
        .set<"multipliers">(multipliers)
        .done();
}

}  // namespace

void bind_batch(py::module_& module) {
    define<nnls_batch, "a, targets, weights, own">(module, "nnls_batch");
}

}  // namespace partialmin::bindings
