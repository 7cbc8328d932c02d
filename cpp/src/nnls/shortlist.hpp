// The way to a sparse fit among many columns: solve for a few, and add those that would help.
#pragma once

#include "linalg/row_scan.hpp"
#include "nnls/problem.hpp"

namespace partialmin {

/// Columns must be many, and a variable at 0 must be feasible and leave no trace.
bool suits_shortlist(Matrix a, const Settings& settings);

/// False if the problem does not suit a shortlist or is invalid, or if its answer looks dense.
/// A round costs one pass over A and a fit of the listed columns.
bool try_shortlist(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                   Solution& solution, Workspace& workspace);

}  // namespace partialmin
