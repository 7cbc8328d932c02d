#include "entrance.hpp"
#include "nnls/batch.hpp"
#include "solvers.hpp"

namespace partialmin::bindings {
namespace {

py::object nnls(Keywords given, py::handle a, py::handle b, py::handle weights_object) {
    const std::optional<System> system = System::borrow(a, b);
    if (!system) return wrong_form();
    Arguments arguments;
    const Floats floats = weights_object.is_none() ? Floats() : Floats(weights_object);
    const Numbers weights =
        weights_object.is_none() ? Numbers{} : arguments.vector(floats.array, system->a.rows);
    const Options options(arguments, given, system->a.columns);
    if (arguments.declined()) return wrong_form();

    Answer answer(system->a.columns, options.constraint_count());
    return answer.result(in_core(system->cost(), [&](Workspace& workspace) {
        return solve_nnls(system->a, system->b, weights, options.values, answer.solution,
                          workspace);
    }));
}

py::object nnls_gram(Keywords given, py::handle h, py::handle c) {
    const std::optional<System> system = System::borrow(h, c);
    if (!system || system->a.rows != system->a.columns) return wrong_form();
    Arguments arguments;
    const Options options(arguments, given, system->a.columns);
    if (arguments.declined()) return wrong_form();

    Answer answer(system->a.columns, options.constraint_count());
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return solve_nnls_gram(system->a, system->b, options.values, answer.solution, workspace);
    });
    return answer.result<"GramResult", "objective">(verdict);
}

py::object nnls_noisy(Keywords given, py::handle a, py::handle b, py::handle noise_object) {
    const std::optional<System> system = System::borrow(a, b);
    if (!system) return wrong_form();
    const Index size = system->a.columns;
    Arguments arguments;
    const Numbers noise = arguments.vector(noise_object, size);
    const Options options(arguments, given, size);
    if (arguments.declined()) return wrong_form();

    Answer answer(size, options.constraint_count());
    const py::object unidentified = Array::create(Dtype::uint8, size);
    const Verdict verdict = in_core(system->cost(), [&](Workspace& workspace) {
        return solve_noisy_nnls(system->a, system->b, noise, options.values, answer.solution,
                                Array::data_of<bool>(unidentified), workspace);
    });
    if (verdict != Verdict::answered) return declined(verdict);
    return Record<solutions_module, "NoisySolution">()
        .set<"slopes">(answer.result(verdict))
        .set<"unidentified">(unidentified)
        .done();
}

py::object solver_create(Keywords given, py::handle a_object, py::handle weights_object) {
    const std::optional<Array> a = Array::borrow_floats(a_object);
    if (!a || a->is_vector()) return wrong_form();
    Arguments arguments;
    const Numbers weights = arguments.optional_vector(weights_object, a->rows());
    const Options options(arguments, given, a->columns());
    if (arguments.declined()) return wrong_form();

    auto solver = in_core(System::cost_of(a->matrix()), [&](Workspace&) {
        return std::make_unique<pm_solver>(std::in_place, a->matrix(), weights, options.values);
    });
    const Verdict verdict = solver->lease()->verdict();
    return verdict == Verdict::answered ? make_handle(std::move(solver)) : declined(verdict);
}

py::object solver_solve(py::handle handle, py::handle given_b, py::handle out) {
    pm_solver* shared = behind<pm_solver>(handle);
    const Floats b(given_b);
    if (shared == nullptr || !b.array) return wrong_form();
    const auto solver = shared->lease();
    const Index size = solver->columns();
    Arguments arguments;
    py::object x = arguments.answer(out, size);
    const Numbers target = arguments.vector(b.array, solver->rows());
    if (arguments.declined()) return wrong_form();

    Answer answer(size, solver->constraint_count(), std::move(x));
    const Index cost = System::cost_of({nullptr, Dtype::float64, solver->rows(), size});
    return answer.result(in_core(cost, [&](Workspace& workspace) {
        if (out.is_none()) return solver->solve(target, answer.solution, workspace);
        // A refusal must leave `out` as it was.
        double* out_data = std::exchange(answer.solution.x, workspace.take<double>(size));
        const Verdict verdict = solver->solve(target, answer.solution, workspace);
        if (verdict == Verdict::answered) std::copy_n(answer.solution.x, size, out_data);
        return verdict;
    }));
}

py::object solver_start(py::handle handle) {
    const auto solver = required_behind<pm_solver>(handle).lease();
    if (solver->start() == nullptr) return py::none();
    py::object start = Array::create(Dtype::float64, solver->columns());
    std::copy_n(solver->start(), solver->columns(), Array::data_of<double>(start));
    return start;
}

/// Python has made sure that `out` overlaps no input.
py::object nnls_batch(Keywords given, py::handle a_object, py::handle b_object, py::handle weights,
                      py::handle starts, py::handle out) {
    const std::optional<Array> b = Array::borrow_floats(b_object);
    if (!b || b->is_vector()) return wrong_form();
    const Index count = b->rows();
    const std::optional<MatrixStack> a = Array::borrow_stack(a_object, count);
    if (!a || a->first.rows != b->columns()) return wrong_form();
    const Index size = a->first.columns;
    Arguments arguments;
    const py::object x = arguments.answer(out, count, size);
    const BatchProblem problem{*a, b->matrix(),
                               arguments.optional_rows(weights, count, b->columns()),
                               arguments.optional_rows(starts, count, size)};
    const Options options(arguments, given, size);
    if (arguments.declined()) return wrong_form();

    const py::object dual = Array::create(Dtype::float64, count, size);
    const py::object rnorm = Array::create(Dtype::float64, count);
    const py::object kkt = Array::create(Dtype::float64, count);
    const py::object iterations = Array::create(Dtype::int64, count);
    const py::object status = Array::create(Dtype::uint8, count).attr("view")("u1");
    const BatchSolution solution{Array::data_of<double>(x),         Array::data_of<double>(dual),
                                 Array::data_of<double>(rnorm),     Array::data_of<double>(kkt),
                                 Array::data_of<Index>(iterations), Array::data_of<Status>(status)};
    const Verdict verdict =
        in_core(count * (100 + System::cost_of(a->first)), [&](Workspace& workspace) {
            return solve_nnls_batch(problem, options.values, solution, workspace);
        });
    if (verdict != Verdict::answered) return declined(verdict);
    return Record<solutions_module, "BatchResult">()
        .set<"x">(x)
        .set<"rnorm">(rnorm)
        .set<"dual">(dual)
        .set<"status">(status)
        .set<"iterations">(iterations)
        .set<"kkt">(kkt)
        .done();
}

/// What an entrance makes of a binding's outcome.
template <Name Type = "NNLSResult">
py::object reported(const char* function, py::object outcome) {
    using Result = Record<solutions_module, Type>;
    if (!Result::holds(outcome)) return {};
    if (Result::template slot_of<"status">(outcome) !=
        attribute<status_module, "Status", "OPTIMAL">().ptr()) {
        attribute<status_module, "warn_not_converged">()(function, outcome);
    }
    return outcome;
}

py::object enter_nnls(PublicCall& call) {
    const py::handle a = call.next<"A">();
    const py::handle b = call.next<"b">();
    const py::handle weights = call.keyword<"weights">();
    if (call.has_more_positional() || !is_native()) return {};
    return reported("nnls", nnls(call.keywords, a, b, weights));
}

py::object enter_nnls_gram(PublicCall& call) {
    const py::handle h = call.next<"H">();
    const py::handle c = call.next<"c">();
    if (call.has_more_positional() || !is_native()) return {};
    return reported<"GramResult">("nnls_gram", nnls_gram(call.keywords, h, c));
}

py::object enter_solve(PublicCall& call) {
    using Solver = Record<"partialmin._nnls._prepared", "NNLS">;
    const py::handle self = call.self<Solver>();
    const py::handle b = call.next<"b">();
    const py::handle out = call.keyword<"out">();
    if (!self || call.has_more()) return {};
    const auto handle = py::reinterpret_borrow<py::object>(Solver::slot_of<"_handle">(self));
    return handle ? reported("NNLS.solve", solver_solve(handle, b, out)) : py::object();
}

}  // namespace

void bind_nnls(py::module_& module) {
    add_entrance("nnls", enter_nnls);
    add_entrance("nnls_gram", enter_nnls_gram);
    add_entrance("NNLS.solve", enter_solve);
    define<nnls, "a, b, weights">(module, "nnls");
    define<nnls_gram, "h, c">(module, "nnls_gram");
    define<nnls_noisy, "a, b, noise">(module, "nnls_noisy");
    define<nnls_batch, "a, targets, weights, starts, out">(module, "nnls_batch");
    define<solver_create, "a, weights">(module, "solver_create");
    define<solver_solve, "handle, b, out">(module, "solver_solve");
    define<solver_start, "handle">(module, "solver_start");
}

}  // namespace partialmin::bindings
