#include "groups/projection.hpp"

#include <algorithm>

#include "base/dispatch.hpp"
#include "groups/centres.hpp"
#include "groups/plain_means.hpp"
#include "groups/walks.hpp"

namespace partialmin {
namespace {

void project_about_shifts(ProjectionOp op, Matrix z, const WeightedGroups& groups,
                          MutableMatrix out, Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    const kernels::Projection& kernel = *active_kernels().projection;
    const Partition& partition = *groups.partition;
    const int parts = PartialCentres::affordable_parts(partition, parts_for(z.rows * z.columns));
    const PartialCentres centres(groups, z.columns, parts, workspace);
    centres.find(z);
    if (op == ProjectionOp::means) {
        kernel.broadcast({nullptr}, centres[0], out);
        return;
    }
    const auto write = [&](Matrix rows, kernels::Walk walk, MutableMatrix to) {
        op == ProjectionOp::project ? kernel.broadcast(walk, centres[0], to)
                                    : kernel.subtract(rows, walk, centres[0], to);
    };
    for_each_stretch(z, plan_walk(z, partition, 2, out), out, write);
}

}  // namespace

Verdict project_groups(ProjectionOp op, Matrix z, const Partition& partition, Numbers weights,
                       MutableMatrix out, Workspace& workspace) {
    const std::optional<WeightedGroups> groups =
        WeightedGroups::make(partition, weights, workspace);
    if (!groups) return Verdict::invalid_value;
    const bool wants_floats = op == ProjectionOp::means && z.dtype == Dtype::float32;
    const bool is_plain =
        (op == ProjectionOp::demean || wants_floats) && !weights && suits_plain_means(z, partition);
    const Index width = std::min(panel_width(z), panel_width(out));
    for (Index column = 0; column < z.columns; column += width) {
        const Index count = std::min(width, z.columns - column);
        const Matrix panel = z.block(0, column, z.rows, count);
        const MutableMatrix to = out.block(0, column, out.rows, count);
        if (is_plain && wants_floats) {
            write_plain_means(panel, partition, to, workspace);
        } else if (!is_plain || !try_plain_means(panel, partition, to, workspace)) {
            project_about_shifts(op, panel, *groups, to, workspace);
        }
    }
    return Verdict::answered;
}

}  // namespace partialmin
