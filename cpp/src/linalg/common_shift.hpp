// The scatter within groups from sums about one shift for all the rows.
//
// That halves the table of sums, and needs to know nothing of the groups beforehand. It loses the
// digits by which the groups' means differ more than their rows do, which is checked afterwards.
#pragma once

#include <optional>

#include "linalg/row_sums.hpp"

namespace partialmin {

/// As `find_centred_gram`, for rows with codes but no centres. Empty if over 6 bits of a column of
/// A cancel or 9 of b, or a few rows suggest so, or if a weight is unusable or extreme.
///
/// The centres serve for intercepts and residuals, but not to judge the rank of the columns.
std::optional<CentredGram> try_common_shift(kernels::Rows& rows, const RowScan& scan,
                                            double* totals, Workspace& workspace);

/// As `summarise_rows`, and out of range wherever `try_common_shift` is empty. `columns_apart`, of
/// float32 or float64, is null or as in `RowScan::read_from`.
Verdict summarise_about_one_shift(Matrix a, const Numbers* columns_apart, Matrix b,
                                  const Partition& partition, Numbers weights, RowSummary& summary,
                                  Workspace& workspace);

/// A stride for rows of so many doubles, with which each lies in as few cache lines as it can.
Index line_friendly_stride(Index columns);

}  // namespace partialmin
