#include "linalg/row_sums.hpp"

#include "linalg/gram.hpp"
#include "linalg/triangle.hpp"

namespace partialmin {
namespace {

double* diagonal_of(Tile gram, Workspace& workspace) {
    auto* diagonal = workspace.zeros<double>(gram.stride);
    for (Index j = 0; j < gram.rows; ++j) diagonal[j] = gram[j][j];
    return diagonal;
}

}  // namespace

void report(const kernels::Rows& rows, const CentredGram& scatter, const RowSummary& summary) {
    const Index width = rows.a.columns;
    for (Index j = 0; j <= width; ++j)
        std::copy_n(scatter.matrix[j], width + 1, summary.matrix + j * (width + 1));
    if (scatter.squares != nullptr) std::copy_n(scatter.squares, width + 1, summary.squares);
    for (Index at = 0; at < 2 * rows.groups; ++at) {
        double* out = (at % 2 == 0 ? summary.shifts : summary.offsets) + at / 2 * (width + 1);
        std::copy_n(rows.a_centres + at * width, width, out);
        out[width] = rows.b_centres[at];
    }
}

CentredGram find_centred_gram(kernels::Rows& rows, const WeightedGroups& groups,
                              const RowScan& scan, Workspace& workspace) {
    const kernels::RowPasses& passes = *active_kernels().row_passes;
    const Index size = scan.columns();
    const PartialCentres a_centres(groups, size - 1, scan.parts(), workspace);
    const PartialCentres b_centres(groups, 1, scan.parts(), workspace);
    const PartialGrams grams(scan, workspace);
    for (int part = 0; part < scan.parts(); ++part) {
        a_centres.start(rows.a, part);
        b_centres.start(rows.b, part);
    }
    scan.run(rows, [&](kernels::Rows slice, Tile scratch, int part) {
        slice.a_centres = a_centres[part];
        slice.b_centres = b_centres[part];
        passes.add_gram(slice, scratch, grams[part]);
    });
    a_centres.merge();
    b_centres.merge();
    rows.a_centres = a_centres[0];
    rows.b_centres = b_centres[0];

    const Tile gram = grams.merge();
    double* squares = diagonal_of(gram, workspace);
    const Tile between = workspace.zero_tile(size, size);
    passes.add_gram_of_sums(rows, groups.totals, scan.scratch(0), between);
    std::transform(gram[0], gram[size], between[0], gram[0], std::minus{});
    mirror(gram);
    return {gram, squares, a_centres.finish() && b_centres.finish()};
}

Verdict summarise_rows(Matrix a, Matrix b, const Partition* partition, Numbers weights,
                       bool as_triangle, const RowSummary& summary, Workspace& workspace) {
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
        if (groups) {
            rows.a_centres = find_centres(a, *groups, workspace);
            rows.b_centres = find_centres(b, *groups, workspace);
        }
        scatter.matrix = find_triangle(rows, scan, workspace);
    } else if (groups) {
        scatter = find_centred_gram(rows, *groups, scan, workspace);
    } else {
        scatter.matrix = find_gram(rows, scan, workspace);
        scatter.squares = diagonal_of(scatter.matrix, workspace);
        mirror(scatter.matrix);
    }

    report(rows, scatter, summary);
    return Verdict::answered;
}

}  // namespace partialmin
