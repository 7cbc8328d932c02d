// Many targets for one matrix, and many problems in one call.
#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

py::object solver_create(py::handle a_object, py::handle weights_object, py::handle lower,
                         py::handle upper, py::handle total, py::handle l2, py::handle start,
                         py::handle maxiter) {
    const std::optional<Array> a = Array::borrow_floats(a_object);
    if (!a || a->is_vector()) return py::none();
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, a->rows());
    Options options(arguments, a->columns(), lower, upper, l2, start);
    options.read_limits(total, maxiter);
    if (arguments.declined()) return py::none();

    std::unique_ptr<pm_solver> solver;
    {
        const CoreCall call(System::cost_of(a->matrix()));
        solver = std::make_unique<pm_solver>(std::in_place, a->matrix(), weights, options.values);
    }
    const bool usable = solver->lease()->verdict() == Verdict::answered;
    return usable ? make_handle(std::move(solver)) : py::none();
}

py::object solver_solve(py::handle handle, py::handle b_object, py::handle out) {
    pm_solver* shared = behind<pm_solver>(handle);
    const std::optional<Array> b = Array::borrow_floats(b_object);
    if (shared == nullptr || !b) return py::none();
    const auto solver = shared->lease();
    const Index size = solver->columns();
    Arguments arguments;
    py::object x = arguments.answer(out, size);
    const Numbers target = arguments.vector(b_object, solver->rows());
    if (arguments.declined()) return py::none();

    Answer answer(size, std::move(x));
    bool accepted = false;
    {
        CoreCall call(System::cost_of({nullptr, Dtype::float64, solver->rows(), size}));
        // A refusal must leave `out` as it was.
        double* out_data = std::exchange(answer.solution.x, call.workspace().take<double>(size));
        accepted = solver->solve(target, answer.solution, call.workspace()) == Verdict::answered;
        if (accepted) std::copy_n(answer.solution.x, size, out_data);
    }
    return accepted ? answer.to_tuple() : py::none();
}

py::object solver_start(py::handle handle) {
    pm_solver* shared = behind<pm_solver>(handle);
    if (shared == nullptr) return py::none();
    const auto solver = shared->lease();
    if (solver->start() == nullptr) return py::none();
    py::object start = Array::create(Dtype::float64, solver->columns());
    std::copy_n(solver->start(), solver->columns(), Array::data_of<double>(start));
    return start;
}

/// Python has made sure that `out` overlaps no input.
py::object nnls_batch(py::handle a_object, py::handle b_object, py::handle weights,
                      py::handle lower, py::handle upper, py::handle total, py::handle l2,
                      py::handle starts, py::handle maxiter, py::handle out) {
    const std::optional<Array> b = Array::borrow_floats(b_object);
    if (!b || b->is_vector()) return py::none();
    const Index count = b->rows();
    const std::optional<MatrixStack> a = Array::borrow_stack(a_object, count);
    if (!a || a->first.rows != b->columns()) return py::none();
    const Index size = a->first.columns;
    Arguments arguments;
    const py::object x = arguments.answer(out, count, size);
    const BatchProblem problem{*a, b->matrix(),
                               arguments.optional_rows(weights, count, b->columns()),
                               arguments.optional_rows(starts, count, size)};
    Options options(arguments, size, lower, upper, l2, py::none());
    options.read_limits(total, maxiter);
    if (arguments.declined()) return py::none();

    const py::object dual = Array::create(Dtype::float64, count, size);
    const py::object rnorm = Array::create(Dtype::float64, count);
    const py::object kkt = Array::create(Dtype::float64, count);
    const py::object iterations = Array::create(Dtype::int64, count);
    const py::object status = Array::create(Dtype::uint8, count).attr("view")("u1");
    const BatchSolution solution{Array::data_of<double>(x),         Array::data_of<double>(dual),
                                 Array::data_of<double>(rnorm),     Array::data_of<double>(kkt),
                                 Array::data_of<Index>(iterations), Array::data_of<Status>(status)};
    bool accepted = false;
    {
        CoreCall call(count * (100 + System::cost_of(a->first)));
        accepted = solve_nnls_batch(problem, options.values, solution, call.workspace()) ==
                   Verdict::answered;
    }
    if (!accepted) return py::none();
    return py::make_tuple(x, rnorm, dual, status, iterations, kkt);
}

}  // namespace

void bind_prepared(py::module_& module) {
    def_fast<solver_create>(module, "solver_create");
    def_fast<solver_solve>(module, "solver_solve");
    def_fast<solver_start>(module, "solver_start");
    def_fast<nnls_batch>(module, "nnls_batch");
}

}  // namespace partialmin::bindings
