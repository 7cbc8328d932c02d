#include "linalg/row_sums.hpp"

#include <functional>

#include "base/values.hpp"
#include "linalg/gram.hpp"
#include "linalg/triangle.hpp"

namespace partialmin {
namespace {

double* diagonal_of(Tile gram, Workspace& workspace) {
    auto* diagonal = workspace.zeros<double>(gram.stride);
    for (Index j = 0; j < gram.rows; ++j) diagonal[j] = gram[j][j];
    return diagonal;
}

void add_sums(kernels::Centres from, kernels::Centres to, Index groups, Index count) {
    for (Index group = 0; group < groups; ++group) {
        std::transform(from.offset(group), from.offset(group) + count, to.offset(group),
                       to.offset(group), std::plus{});
    }
}

/// A shift for b, then its tally.
constexpr Index b_record = 4;

void start_b(Matrix b, const WeightedGroups& groups, kernels::Centres centres) {
    const Numbers values = b.column(0);
    for (Index group = 0; group < groups.count(); ++group) {
        const Index row = groups.shift_rows[group];
        std::fill_n(centres.shift(group), b_record, 0.0);
        if (row >= 0) *centres.shift(group) = number_at(values, row);
    }
}

}  // namespace

void report(const kernels::Rows& rows, const CentredGram& scatter, RowSummary& summary) {
    const Index width = rows.a.columns;
    for (Index j = 0; j <= width; ++j)
        std::copy_n(scatter.matrix[j], width + 1, summary.matrix + j * (width + 1));
    if (scatter.squares != nullptr) std::copy_n(scatter.squares, width + 1, summary.squares);
    summary.has_one_shift = rows.groups > 0 && rows.b_centres.shift_stride == 0;
    const auto write = [width](const double* of_a, const double* of_b, double* row) {
        *std::copy_n(of_a, width, row) = *of_b;
    };
    for (Index group = 0; group < rows.groups; ++group) {
        const Index at = group * (width + 1);
        write(rows.a_centres.offset(group), rows.b_centres.offset(group), summary.offsets + at);
        if (summary.has_one_shift && group > 0) continue;
        write(rows.a_centres.shift(group), rows.b_centres.shift(group), summary.shifts + at);
    }
}

CentredGram scan_groups(kernels::Rows& rows, const RowScan& scan, const GroupSums* sums,
                        double* totals, Workspace& workspace) {
    const kernels::RowPasses& passes = *active_kernels().row_passes;
    const Index size = scan.columns();
    const PartialGrams grams(scan, workspace);
    scan.run(rows, [&](kernels::Rows slice, Tile scratch, int part) {
        slice.a_centres = sums[part].a;
        slice.b_centres = sums[part].b;
        passes.add_gram(slice, scratch, grams[part]);
    });
    for (int part = 1; part < scan.parts(); ++part) {
        add_sums(sums[part].a, sums[0].a, rows.groups, size - 1);
        add_sums(sums[part].b, sums[0].b, rows.groups, tally_size(rows.weights));
    }
    rows.a_centres = sums[0].a;
    rows.b_centres = sums[0].b;

    const Tile gram = grams.merge();
    double* squares = diagonal_of(gram, workspace);
    const Tile between = workspace.zero_tile(size, size);
    passes.finish_centres(rows, scan.scratch(0), between, totals);
    std::transform(gram[0], gram[size], between[0], gram[0], std::minus{});
    mirror(gram);
    return {gram, squares};
}

CentredGram find_centred_gram(kernels::Rows& rows, const WeightedGroups& groups,
                              const RowScan& scan, double* totals, Workspace& workspace) {
    const Index width = rows.a.columns;
    auto* sums = workspace.take<GroupSums>(scan.parts());
    for (int part = 0; part < scan.parts(); ++part) {
        auto* of_a = workspace.take<double>(2 * width * rows.groups);
        auto* of_b = workspace.take<double>(b_record * rows.groups);
        sums[part] = {kernels::Centres::side_by_side(of_a, width),
                      {of_b, b_record, of_b + 1, b_record}};
    }
    parallel_for(scan.parts(), [&](int part) {
        active_kernels().projection->start(rows.a, groups.shift_rows, rows.groups,
                                           sums[part].a.shifts);
        start_b(rows.b, groups, sums[part].b);
    });
    return scan_groups(rows, scan, sums, totals, workspace);
}

void set_centres(kernels::Rows& rows, const WeightedGroups& groups, Workspace& workspace) {
    rows.a_centres =
        kernels::Centres::side_by_side(find_centres(rows.a, groups, workspace), rows.a.columns);
    rows.b_centres = kernels::Centres::side_by_side(find_centres(rows.b, groups, workspace), 1);
}

Verdict summarise_rows(Matrix a, Matrix b, const Partition* partition, Numbers weights,
                       bool as_triangle, RowSummary& summary, Workspace& workspace) {
    kernels::Rows rows{a, b, weights};
    int parts = RowScan::parts_for_rows(a);
    std::optional<WeightedGroups> groups;
    if (partition != nullptr) {
        groups = WeightedGroups::make(*partition, weights, workspace);
        if (!groups) return Verdict::invalid_value;
        if (groups->rescaled) return Verdict::out_of_range;
        rows.codes = partition->codes();
        rows.groups = groups->count();
        parts = PartialCentres::affordable_parts(*partition, parts);
        active_kernels().scans->to_doubles(groups->totals, rows.groups, summary.totals);
    }
    const RowScan scan(a, parts, workspace);

    CentredGram scatter{};
    if (as_triangle) {
        if (groups) set_centres(rows, *groups, workspace);
        scatter.matrix = find_triangle(rows, scan, workspace);
    } else if (groups) {
        scatter = find_centred_gram(rows, *groups, scan, summary.totals, workspace);
    } else {
        scatter.matrix = find_gram(rows, scan, workspace);
        scatter.squares = diagonal_of(scatter.matrix, workspace);
        mirror(scatter.matrix);
    }

    report(rows, scatter, summary);
    return Verdict::answered;
}

}  // namespace partialmin
