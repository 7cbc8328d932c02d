// The safe way to a least-squares fit: orthogonal transformations of rescaled columns.
#pragma once

#include "row_scan.hpp"

namespace partialmin {

/// Accurate for any conditioning, rank and units. Reads the rows two or three times, and keeps
/// a copy of them only if there are no more rows than columns.
///
/// Grouped rows need finished centres, and `unidentified`, one flag per column, to fill.
/// False if the rows hold NaN, infinity or a negative weight, or if the answer overflows.
bool solve_by_qr(const kernels::Rows& rows, const RowScan& scan, double l2,
                 const Constraints& constraints, Solution& solution, bool* unidentified,
                 Workspace& workspace);

}  // namespace partialmin
