#include "projection.hpp"

#include "centres.hpp"
#include "dispatch.hpp"
#include "thread_pool.hpp"

namespace partialmin {
namespace {

void apply(ProjectionOp op, Matrix z, const Partition& partition, const double* centres,
           MutableMatrix out) {
    const kernels::Projection& kernel = *active_kernels().projection;
    const Index groups = partition.groups();
    if (op == ProjectionOp::means) {
        kernel.spread(nullptr, groups, centres, out);
        return;
    }
    const int parts = parts_for(z.rows * z.columns);
    parallel_for(parts, [&](int part) {
        const Range rows = share(z.rows, part, parts);
        const Code* codes = partition.codes() + rows.begin;
        const MutableMatrix results = out.block(rows.begin, 0, rows.size(), z.columns);
        if (op == ProjectionOp::project) {
            kernel.spread(codes, groups, centres, results);
        } else {
            kernel.subtract(z.block(rows.begin, 0, rows.size(), z.columns), codes, groups, centres,
                            results);
        }
    });
}

}  // namespace

bool project_groups(ProjectionOp op, Matrix z, const Partition& partition, Numbers weights,
                    MutableMatrix out, Workspace& workspace) {
    const std::optional<WeightedGroups> groups =
        WeightedGroups::make(partition, weights, workspace);
    if (!groups) return false;
    const Index width = has_adjacent_columns(z) && has_adjacent_columns(out) ? z.columns : 1;
    const int parts = PartialCentres::affordable_parts(partition, parts_for(z.rows * width));
    const PartialCentres centres(*groups, width, parts, workspace);
    for (Index column = 0; column < z.columns; column += width) {
        const Matrix panel = z.block(0, column, z.rows, width);
        centres.find(panel);
        apply(op, panel, partition, centres[0], out.block(0, column, out.rows, width));
    }
    return true;
}

}  // namespace partialmin
