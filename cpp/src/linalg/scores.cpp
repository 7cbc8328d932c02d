#include "linalg/scores.hpp"

#include <functional>

#include "linalg/common_shift.hpp"
#include "linalg/gram.hpp"

namespace partialmin {
namespace {

const double* padded_copy(const double* values, Index count, Workspace& workspace) {
    auto* copy = workspace.zeros<double>(padded(count));
    std::copy_n(values, count, copy);
    return copy;
}

/// The groups' means, laid out so that a row of data meets few cache lines.
kernels::Centres compact_centres(Tile shifts, Tile offsets, Workspace& workspace) {
    const Index count = shifts.columns;
    const bool is_common = shifts.stride == 0;
    const Index stride = line_friendly_stride(is_common ? count : 2 * count);
    auto* table = workspace.take<double>(shifts.rows * stride);
    const kernels::Centres centres = is_common
                                         ? kernels::Centres{shifts.data, 0, table, stride}
                                         : kernels::Centres{table, stride, table + count, stride};
    for (Index group = 0; group < shifts.rows; ++group) {
        for (Index j = 0; j < count; ++j) {
            if (!is_common) centres.shift(group)[j] = shifts[group][j];
            centres.offset(group)[j] = offsets[group][j];
        }
    }
    return centres;
}

Tile all_but_last(Tile table) {
    return {table.data, table.rows, table.columns - 1, table.stride};
}

Tile last_column(Tile table) {
    return {table.data + table.columns - 1, table.rows, 1, table.stride};
}

kernels::Rows centred_rows(const ScoredRows& given, Workspace& workspace) {
    const Index width = given.a.columns;
    kernels::Rows rows{given.a, given.b, given.weights};
    auto* zeros = workspace.zeros<double>(width);
    if (given.groups == nullptr) {
        rows.a_centres = rows.b_centres = {zeros, 0, zeros, 0};
        return rows;
    }
    rows.codes = given.groups->codes();
    rows.groups = given.groups->groups();
    rows.a_centres =
        given.offsets.columns == 1
            ? kernels::Centres{given.shifts.data, 0, zeros, 0}
            : compact_centres(all_but_last(given.shifts), all_but_last(given.offsets), workspace);
    rows.b_centres =
        compact_centres(last_column(given.shifts), last_column(given.offsets), workspace);
    return rows;
}

kernels::Scoring scoring_of(const ScoredRows& given, const Code* clusters, bool as_triangle,
                            Workspace& workspace) {
    const Index width = given.a.columns;
    return {padded_copy(given.coefficients, width, workspace), given.coefficients[width],
            padded_copy(given.scales, width, workspace), clusters, as_triangle};
}

/// The sums of the scores, with `height` rows for each part.
Tile scan_scores(const ScoredRows& given, const Code* clusters, bool as_triangle, Index height,
                 int parts, Workspace& workspace) {
    const Index width = given.a.columns;
    const kernels::Rows rows = centred_rows(given, workspace);
    const kernels::Scoring scoring = scoring_of(given, clusters, as_triangle, workspace);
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

/// Without their scales.
Tile cluster_sums(const ScoredRows& rows, const Partition& clusters, Workspace& workspace) {
    const Index count = clusters.groups();
    const int parts = PartialCentres::affordable_parts(clusters, RowScan::parts_for_rows(rows.a));
    return add_up(scan_scores(rows, clusters.codes(), false, count, parts, workspace), count);
}

/// For rows in the order of their cells. Calls visit(sums, first cell) on stretches that no window
/// spans, so the sums stay in the cache unless one unit is long.
template <class Visitor>
void for_each_stretch_of_cells(const ScoredRows& given, const Code* cells, kernels::Windows windows,
                               Workspace& workspace, const Visitor& visit) {
    constexpr Index least_rows = 2048;
    const kernels::Rows rows = centred_rows(given, workspace);
    kernels::Scoring scoring = scoring_of(given, nullptr, false, workspace);
    const Tile scratch = RowScan(given.a, 1, workspace).scratch(0);
    const auto continues = [&](Index row) {
        return windows.places[cells[row]] - windows.places[cells[row - 1]] < windows.width;
    };
    for (Index first = 0, end = 0; first < given.a.rows; first = end) {
        check_interrupt();
        end = std::min(first + least_rows, given.a.rows);
        while (end < given.a.rows && continues(end)) ++end;
        const Workspace::Scope scope(workspace);
        const Code base = cells[first];
        auto* codes = workspace.zeros<Code>(end - first + lookahead);
        std::transform(cells + first, cells + end, codes,
                       [base](Code cell) { return cell - base; });
        scoring.clusters = codes;
        const Tile sums = workspace.zero_tile(cells[end - 1] - base + 1, given.a.columns);
        active_kernels().row_passes->add_scores(rows.slice(first, end - first), scoring, scratch,
                                                sums);
        visit(sums, base);
    }
}

void copy_square(Tile square, double* out) {
    const Index size = square.rows;
    for (Index j = 0; j < size; ++j) std::copy_n(square[j], size, out + j * size);
}

}  // namespace

void sum_scores(const ScoredRows& rows, const Partition& clusters, double* out,
                Workspace& workspace) {
    const Tile sums = cluster_sums(rows, clusters, workspace);
    for (Index cluster = 0; cluster < sums.rows; ++cluster) {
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
    copy_square(square, out);
}

void square_windows(const ScoredRows& rows, const Partition& cells, kernels::Windows windows,
                    bool as_triangle, double* out, Workspace& workspace) {
    constexpr Index windows_at_once = 128;
    const Index size = rows.a.columns;
    const kernels::Scoring scoring = scoring_of(rows, nullptr, as_triangle, workspace);
    const Tile square = workspace.zero_tile(size, size);
    const Tile scratch = workspace.tile(windows_at_once + 1, size);
    const auto add = [&](Tile sums, Index first) {
        active_kernels().row_passes->add_windows(sums, {windows.places + first, windows.width},
                                                 scoring, scratch, square);
    };
    if (std::is_sorted(cells.codes(), cells.codes() + cells.rows())) {
        for_each_stretch_of_cells(rows, cells.codes(), windows, workspace, add);
    } else {
        add(cluster_sums(rows, cells, workspace), 0);
    }
    if (!as_triangle) mirror(square);
    copy_square(square, out);
}

}  // namespace partialmin
