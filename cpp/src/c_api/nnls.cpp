// Least squares with constraints and penalties.
#include <memory>

#include "c_api/handles.hpp"
#include "c_api/solvers.hpp"
#include "nnls/batch.hpp"
#include "nnls/nnls.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

pm_status pm_nnls_sized(const pm_array* a, const pm_array* b, const pm_array* weights,
                        const pm_sized_options* options, pm_solution* solution,
                        pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const Matrix matrix = call.floats(a, matrix_rule);
        const Matrix target =
            as_column(call.float_vector(b, matrix.rows, target_rule), matrix.rows);
        const Numbers row_weights = call.weights(weights, matrix.rows);
        const SolverOptions taken = take_options(call, options, matrix.columns);
        Outputs outputs(call, solution, matrix.columns, taken.constraints.matrix.rows);
        require(solve_nnls(matrix, target, row_weights, taken, outputs.scratch, call.workspace()),
                data_rule);
        return outputs.deliver(outputs.scratch);
    });
}

pm_status pm_nnls_gram_sized(const pm_array* h, const pm_array* c, const pm_sized_options* options,
                             pm_solution* solution, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const Matrix matrix = call.floats(h, matrix_rule);
        require(matrix.rows == matrix.columns, "H must be square");
        const Matrix target =
            as_column(call.float_vector(c, matrix.rows, target_rule), matrix.rows);
        const SolverOptions taken = take_options(call, options, matrix.columns);
        Outputs outputs(call, solution, matrix.columns, taken.constraints.matrix.rows);
        require(solve_nnls_gram(matrix, target, taken, outputs.scratch, call.workspace()),
                "H must be symmetric and positive semidefinite, and H, c and the answer finite");
        return outputs.deliver(outputs.scratch);
    });
}

pm_status pm_nnls_batch_sized(const pm_array* a, int64_t stride, const pm_array* targets,
                              const pm_array* weights, const pm_sized_options* options,
                              const pm_array* x, const pm_array* rnorms, const pm_array* statuses,
                              pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        BatchProblem problem{{call.floats(a, matrix_rule), stride},
                             call.floats(targets, "the targets must be floats"),
                             {},
                             {}};
        const Matrix first = problem.a.first;
        const Index count = problem.targets.rows;
        const Index size = first.columns;
        require(problem.targets.columns == first.rows,
                "each row of the targets must have an entry per row of a");
        call.also_reads(hull_of(problem.a, count));
        problem.weights = as_row(call.weights(weights, first.rows), first.rows, count);
        const SolverOptions taken = take_options(call, options, size);
        require(!taken.start, "a batch may not have a start");

        const char* x_rule = "x must hold doubles, row by row, with a row per problem";
        const MutableMatrix answers = call.output(x, Dtype::float64, count, size, false, x_rule);
        require(answers.column_stride == 1 || count == 0, x_rule);
        Workspace& scratch = call.workspace();
        const BatchSolution solution{
            static_cast<double*>(answers.data),
            scratch.take<double>(count * size),
            call.optional_output<double>(&present(rnorms), Dtype::float64, count,
                                         "rnorms must have one double per problem"),
            scratch.take<double>(count),
            scratch.take<Index>(count),
            call.optional_output<Status>(&present(statuses), Dtype::uint8, count,
                                         "statuses must have one uint8 per problem")};
        require(solve_nnls_batch(problem, taken, solution, scratch),
                "a shared matrix must be finite, and its weights non-negative");
        return PM_OK;
    });
}

pm_status pm_solver_create_sized(const pm_array* a, const pm_array* weights,
                                 const pm_sized_options* options, pm_solver** solver) {
    return guarded([&] {
        Call call(nullptr);
        pm_solver*& result = present(solver);
        const Matrix matrix = call.floats(a, matrix_rule);
        auto made =
            std::make_unique<pm_solver>(std::in_place, matrix, call.weights(weights, matrix.rows),
                                        take_options(call, options, matrix.columns));
        require(made->lease()->verdict(), data_rule);
        result = made.release();
        return PM_OK;
    });
}

void pm_solver_destroy(pm_solver* solver) {
    delete solver;
}

pm_status pm_solver_solve(pm_solver* solver, const pm_array* b, pm_solution* solution,
                          pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const auto leased = present(solver).lease();
        const Numbers target = call.float_vector(b, leased->rows(), target_rule);
        Outputs outputs(call, solution, leased->columns(), leased->constraint_count());
        require(leased->solve(target, outputs.scratch, call.workspace()),
                "b and the answer must be finite");
        return outputs.deliver(outputs.scratch);
    });
}
