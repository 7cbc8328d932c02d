// The means of groups of rows, and the rows' scatter about them.
//
// With S a group's sum of shifted rows and W its weight, the Gram matrix of the centred rows is
// that of the shifted rows less sum(S S' / W). So one pass gives both the means and the scatter.
#pragma once

#include "base/verdict.hpp"
#include "groups/centres.hpp"
#include "linalg/row_scan.hpp"

namespace partialmin {

struct CentredGram {
    Tile matrix;
    double* squares;  ///< Padded. Bounds the terms that were summed into the diagonal.
};

/// Room for one thread's sums of the rows of so many groups, with the shifts that they are about.
struct GroupSums {
    kernels::Centres a;
    kernels::Centres b;  ///< With room for the tallies.
};

inline Index tally_size(Numbers weights) {
    return 1 + (weights ? kernels::weighted_rows : kernels::total_weight);
}

/// The symmetric Gram matrix of the centred rows, in one pass that also sets their centres and
/// each group's total weight. `sums` has zeros for each part of the scan, and the first of them
/// becomes the centres. NaN and overflow show in the matrix.
CentredGram scan_groups(kernels::Rows& rows, const RowScan& scan, const GroupSums* sums,
                        double* totals, Workspace& workspace);

/// As `scan_groups`, about a row of each group. Requires weights that were not rescaled.
CentredGram find_centred_gram(kernels::Rows& rows, const WeightedGroups& groups,
                              const RowScan& scan, double* totals, Workspace& workspace);

/// Sets the centres alone, whatever the values.
void set_centres(kernels::Rows& rows, const WeightedGroups& groups, Workspace& workspace);

/// Contiguous, with a column for each of [A b].
struct RowSummary {
    double* totals;              ///< Each group's weight.
    double* shifts;              ///< A row per group. Its mean is the shift plus the offset.
    double* offsets;             ///< The same.
    double* matrix;              ///< The Gram matrix, or an upper triangle that has the same one.
    double* squares;             ///< As in CentredGram. Not written for a triangle.
    bool has_one_shift = false;  ///< Then only the first row of the shifts is written.
};

/// Writes all of the summary but the totals.
void report(const kernels::Rows& rows, const CentredGram& scatter, RowSummary& summary);

/// Without a partition the rows are not centred. NaN and overflow show in the matrix.
/// With a partition, a weight that is negative or not finite is an invalid value, and a group's
/// total beyond 1e+-20 is out of range. Without one, a bad weight shows in the matrix too.
Verdict summarise_rows(Matrix a, Matrix b, const Partition* partition, Numbers weights,
                       bool as_triangle, RowSummary& summary, Workspace& workspace);

}  // namespace partialmin
