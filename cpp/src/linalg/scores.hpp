// The scores of a least-squares fit, from which its robust and clustered errors follow.
//
// With x a row of A and y its entry of b, both less their group's mean, the row's score is
// w ([x y] . coefficients) x. Each column of the scores is then multiplied by its scale.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "kernels/linalg/table.hpp"

namespace partialmin {

struct ScoredRows {
    Matrix a;  ///< At least one row and one column.
    Matrix b;
    Numbers weights;
    const Partition* groups;  ///< Null if the rows are centred already.
    Tile shifts;              ///< A row per group, as wide as [A b]. Any stride, 0 included.
    Tile offsets;  ///< The same, or for b alone if all share a shift. A mean is shift plus offset.
    const double* coefficients;  ///< One per column of [A b].
    const double* scales;        ///< One per column of A.
};

/// Each cluster's sum of the scores, in contiguous rows. Reads the rows once, and checks nothing.
void sum_scores(const ScoredRows& rows, const Partition& clusters, double* out,
                Workspace& workspace);

/// The Gram matrix of the scores, or an upper triangle that has the same one, in the same way.
void square_scores(const ScoredRows& rows, bool as_triangle, double* out, Workspace& workspace);

/// As `square_scores`, for the sums of the cells' scores, with the product of each pair of cells
/// weighted by max(0, 1 - distance / width). Holds a row for each cell, unless the rows
/// come in the cells' order.
void square_windows(const ScoredRows& rows, const Partition& cells, kernels::Windows windows,
                    bool as_triangle, double* out, Workspace& workspace);

}  // namespace partialmin
