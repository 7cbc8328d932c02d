// The choice among the ways to a least-squares fit. The quick ones check their answers, and the QR
// path takes whatever they leave.
#pragma once

#include "base/verdict.hpp"
#include "linalg/row_scan.hpp"
#include "nnls/problem.hpp"

namespace partialmin {

Verdict solve_rows(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                   Solution& solution, Workspace& workspace);

/// False if the Gram matrix cannot be trusted, or a value is invalid.
bool try_gram(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
              Solution& solution, Workspace& workspace);

/// For a problem whose Gram matrix cannot serve, or has been tried.
Verdict solve_without_gram(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                           Solution& solution, Workspace& workspace);

/// Without a shortlist of columns.
Verdict solve_all_columns(const kernels::Rows& rows, const RowScan& scan, const Settings& settings,
                          Solution& solution, Workspace& workspace);

}  // namespace partialmin
