#include "entrance.hpp"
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

/// Returns work(solver, workspace). Short calls take turns, with or without a GIL. A long one
/// gives up its turn as it starts, so that another call finds the solver in use.
template <class Work>
auto with_solver(py::handle handle, pm_solver& shared, Index cost, const Work& work) {
    const py::scoped_critical_section turn(handle);
    return in_core(cost, [&](Workspace& workspace) { return work(*shared.lease(), workspace); });
}

py::object solver_solve(py::handle handle, py::handle given_b, py::handle out) {
    pm_solver* shared = behind<pm_solver>(handle);
    const Floats b(given_b);
    if (shared == nullptr || !b.array) return wrong_form();
    const PreparedSolver& shape = shared->without_lease();
    const Index size = shape.columns();
    Arguments arguments;
    py::object x = arguments.answer(out, size);
    const Numbers target = arguments.vector(b.array, shape.rows());
    if (arguments.declined()) return wrong_form();

    Answer answer(size, shape.constraint_count(), std::move(x));
    const auto solve = [&](PreparedSolver& solver, Workspace& workspace) {
        if (out.is_none()) return solver.solve(target, answer.solution, workspace);
        // A refusal must leave `out` as it was.
        double* out_data = std::exchange(answer.solution.x, workspace.take<double>(size));
        const Verdict verdict = solver.solve(target, answer.solution, workspace);
        if (verdict == Verdict::answered) std::copy_n(answer.solution.x, size, out_data);
        return verdict;
    };
    const Index cost = System::cost_of({nullptr, Dtype::float64, shape.rows(), size});
    return answer.result(with_solver(handle, *shared, cost, solve));
}

py::object solver_start(py::handle handle) {
    auto& shared = required_behind<pm_solver>(handle);
    const Index size = shared.without_lease().columns();
    py::object start = Array::create(Dtype::float64, size);
    const bool has_start =
        with_solver(handle, shared, size, [&](PreparedSolver& solver, Workspace&) {
            if (solver.start() != nullptr)
                std::copy_n(solver.start(), size, Array::data_of<double>(start));
            return solver.start() != nullptr;
        });
    return has_start ? std::move(start) : py::none();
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
    const py::object handle = Solver::current<"_handle">(self);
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
    define<solver_create, "a, weights">(module, "solver_create");
    define<solver_solve, "handle, b, out">(module, "solver_solve");
    define<solver_start, "handle">(module, "solver_start");
}

}  // namespace partialmin::bindings
