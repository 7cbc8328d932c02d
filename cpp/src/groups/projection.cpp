#include "groups/projection.hpp"

#include <algorithm>
#include <functional>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "groups/centres.hpp"

namespace partialmin {
namespace {

/// Stores that bypass the caches gain on AMD's processors, and lose a fifth on Intel's servers.
bool streaming_pays() {
#ifdef PARTIALMIN_X86_KERNELS
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

/// Calls write(rows of z, their codes, rows of out, past_caches) on stretches that cover all rows.
template <class Writer>
void for_each_stretch(Matrix z, const Partition& partition, MutableMatrix out,
                      const Writer& write) {
    // In place, the lines are in the cache anyway.
    constexpr Index beyond_caches = Index{24} << 20;
    const bool past_caches = z.rows * z.columns * item_size(z.dtype) > beyond_caches &&
                             out.data != z.data && streaming_pays();
    const int parts = parts_for(z.rows * z.columns);
    parallel_for(parts, [&](int part) {
        // The rows that were added last are still in the cache, so they go first.
        const Range own = share(z.rows, part, parts);
        const Index stretch = padded((Index{1} << 17) / (z.columns + 1) + 1);
        for (Index done = (own.size() - 1) / stretch * stretch; done >= 0; done -= stretch) {
            const Index first = own.begin + done;
            const Index count = std::min(stretch, own.end - first);
            write(z.block(first, 0, count, z.columns), partition.codes() + first,
                  out.block(first, 0, count, z.columns), past_caches);
        }
    });
}

void apply(ProjectionOp op, Matrix z, const Partition& partition, const double* centres,
           MutableMatrix out) {
    const kernels::Projection& kernel = *active_kernels().projection;
    const Index groups = partition.groups();
    if (op == ProjectionOp::means) {
        kernel.broadcast(nullptr, groups, centres, out, false);
        return;
    }
    const auto write = [&](Matrix rows, const Code* codes, MutableMatrix to, bool past_caches) {
        if (op == ProjectionOp::project) {
            kernel.broadcast(codes, groups, centres, to, past_caches);
        } else {
            kernel.subtract(rows, codes, groups, centres, to, past_caches);
        }
    };
    for_each_stretch(z, partition, out, write);
}

/// A double has 29 more bits than a float, so up to 2^29 floats of like size add up exactly.
bool needs_no_shifts(Matrix z, Numbers weights, MutableMatrix out) {
    return z.dtype == Dtype::float32 && !weights && z.rows <= Index{1} << 29 &&
           z.has_adjacent_columns() && out.has_adjacent_columns();
}

void demean_floats(Matrix z, const Partition& partition, MutableMatrix out, Workspace& workspace) {
    const kernels::Projection& kernel = *active_kernels().projection;
    const Index groups = partition.groups();
    const int parts = PartialCentres::affordable_parts(partition, parts_for(z.rows * z.columns));
    const Tile sums = workspace.zero_tile(parts, groups * z.columns);
    parallel_for(parts, [&](int part) {
        const Range own = share(z.rows, part, parts);
        kernel.add_floats(z.block(own.begin, 0, own.size(), z.columns),
                          partition.codes() + own.begin, groups, sums[part]);
    });
    double* means = sums[0];
    for (int part = 1; part < parts; ++part) {
        std::transform(means, means + sums.columns, sums[part], means, std::plus{});
    }
    kernel.divide_sums(partition.sizes(), groups, z.columns, means);
    const auto write = [&](Matrix rows, const Code* codes, MutableMatrix to, bool past_caches) {
        kernel.subtract_from_floats(rows, codes, groups, means, to, past_caches);
    };
    for_each_stretch(z, partition, out, write);
}

}  // namespace

Verdict project_groups(ProjectionOp op, Matrix z, const Partition& partition, Numbers weights,
                       MutableMatrix out, Workspace& workspace) {
    if (op == ProjectionOp::demean && needs_no_shifts(z, weights, out)) {
        demean_floats(z, partition, out, workspace);
        return Verdict::answered;
    }
    const std::optional<WeightedGroups> groups =
        WeightedGroups::make(partition, weights, workspace);
    if (!groups) return Verdict::invalid_value;
    const Index width = std::min(panel_width(z), panel_width(out));
    const int parts = PartialCentres::affordable_parts(partition, parts_for(z.rows * width));
    const PartialCentres centres(*groups, width, parts, workspace);
    for (Index column = 0; column < z.columns; column += width) {
        const Index count = std::min(width, z.columns - column);
        const Matrix panel = z.block(0, column, z.rows, count);
        centres.narrowed(count).find(panel);
        apply(op, panel, partition, centres[0], out.block(0, column, out.rows, count));
    }
    return Verdict::answered;
}

}  // namespace partialmin
