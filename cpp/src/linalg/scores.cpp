#include "linalg/scores.hpp"

#include <functional>

#include "groups/centres.hpp"
#include "linalg/gram.hpp"

namespace partialmin {
namespace {

const double* padded_copy(const double* values, Index count, Workspace& workspace) {
    auto* copy = workspace.zeros<double>(padded(count));
    std::copy_n(values, count, copy);
    return copy;
}

/// The sums of the scores, with `height` rows for each part.
Tile scan_scores(const ScoredRows& given, const Code* clusters, bool as_triangle, Index height,
                 int parts, Workspace& workspace) {
    const Index width = given.a.columns;
    kernels::Rows rows{given.a, given.b, given.weights};
    kernels::Scoring scoring{given.shifts,
                             given.offsets,
                             padded_copy(given.coefficients, width, workspace),
                             given.coefficients[width],
                             padded_copy(given.scales, width, workspace),
                             clusters,
                             as_triangle};
    if (given.groups != nullptr) {
        rows.codes = given.groups->codes();
    } else {
        scoring.shifts = scoring.offsets = {workspace.zeros<double>(width + 1), 1, width + 1, 0};
    }
    const Tile sums = workspace.zero_tile(parts * height, width);
    const RowScan scan(given.a, parts, workspace);
    scan.run(rows, [&](const kernels::Rows& slice, Tile scratch, int part) {
        kernels::Scoring own = scoring;
        if (clusters != nullptr) own.clusters += slice.first_row;
        active_kernels().row_passes->add_scores(slice, own, scratch,
                                                sums.slice(part * height, height));
    });
    return sums;
}

}  // namespace

void sum_scores(const ScoredRows& rows, const Partition& clusters, double* out,
                Workspace& workspace) {
    const Index count = clusters.groups();
    const int parts = PartialCentres::affordable_parts(clusters, RowScan::parts_for_rows(rows.a));
    const Tile sums =
        add_up(scan_scores(rows, clusters.codes(), false, count, parts, workspace), count);
    for (Index cluster = 0; cluster < count; ++cluster) {
        std::transform(rows.scales, rows.scales + sums.columns, sums[cluster],
                       out + cluster * sums.columns, std::multiplies{});
    }
}

void square_scores(const ScoredRows& rows, bool as_triangle, double* out, Workspace& workspace) {
    const Index size = rows.a.columns;
    const Tile all =
        scan_scores(rows, nullptr, as_triangle, size, RowScan::parts_for_rows(rows.a), workspace);
    const Tile square = all.slice(0, size);
    if (as_triangle) {
        active_kernels().row_passes->merge_triangle(all.slice(size, all.rows - size), square);
    } else {
        mirror(add_up(all, size));
    }
    for (Index j = 0; j < size; ++j) std::copy_n(square[j], size, out + j * size);
}

}  // namespace partialmin
