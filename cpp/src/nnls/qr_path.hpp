// The safe way to a least-squares fit: orthogonal transformations of rescaled columns.
#pragma once

#include "base/verdict.hpp"
#include "linalg/row_scan.hpp"
#include "nnls/problem.hpp"

namespace partialmin {

/// A request to mark the columns that the others explain.
struct Diagnosis {
    bool* unidentified = nullptr;   ///< One flag per column; null for no request.
    const double* noise = nullptr;  ///< The norm of the error that each column came with, if known.
};

/// Accurate for any conditioning, rank and units. Reads the rows two or three times, and keeps
/// a copy of them only if there are no more rows than columns.
///
/// Grouped rows need finished centres.
/// NaN, infinity or a negative weight is an invalid value. An answer that overflows is out of
/// range.
Verdict solve_by_qr(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                    Solution& solution, Diagnosis diagnosis, Workspace& workspace);

}  // namespace partialmin
