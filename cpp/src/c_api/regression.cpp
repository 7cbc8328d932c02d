// Grouped fits.
#include "c_api/grouped_outputs.hpp"
#include "c_api/handles.hpp"

using namespace partialmin;
using namespace partialmin::c_api;

GroupedOutputs::GroupedOutputs(Call& call, pm_solution* given, Index size,
                               const pm_array* intercepts, Index groups,
                               const pm_array* unidentified, Index constraints)
    : slopes_(call, given, size, constraints),
      size_(size),
      groups_(groups),
      intercepts_(call.optional_output<double>(intercepts, Dtype::float64, groups,
                                               "the intercepts must have one double per group")),
      unidentified_(call.optional_output<std::uint8_t>(
          unidentified, Dtype::uint8, size, "unidentified must have one uint8 per column")) {
    Workspace& workspace = call.workspace();
    scratch = {slopes_.scratch, workspace.take<double>(groups), workspace.take<double>(groups),
               workspace.take<bool>(size)};
}

pm_status GroupedOutputs::deliver() const {
    if (intercepts_ != nullptr) std::copy_n(scratch.intercepts, groups_, intercepts_);
    if (unidentified_ != nullptr) std::copy_n(scratch.unidentified, size_, unidentified_);
    return slopes_.deliver(scratch.slopes);
}

pm_status pm_grouped_nnls_sized(const pm_array* z, const pm_array* p, const pm_groups* groups,
                                const pm_array* weights, const pm_sized_options* options,
                                pm_solution* solution, const pm_array* intercepts,
                                const pm_array* unidentified, pm_workspace* workspace) {
    return guarded([&] {
        Call call(workspace);
        const Partition& partition = present(groups).partition;
        const Matrix matrix = call.floats(z, matrix_rule);
        require(matrix.rows == partition.rows(), "z must have as many rows as the groups cover");
        const Matrix target =
            as_column(call.float_vector(p, matrix.rows, target_rule), matrix.rows);
        const Numbers row_weights = call.weights(weights, matrix.rows);
        const SolverOptions taken = take_options(call, options, matrix.columns);
        GroupedOutputs outputs(call, solution, matrix.columns, intercepts, partition.groups(),
                               unidentified, taken.constraints.matrix.rows);
        require(solve_grouped_nnls(matrix, target, partition, row_weights, taken, outputs.scratch,
                                   call.workspace()),
                data_rule);
        return outputs.deliver();
    });
}
