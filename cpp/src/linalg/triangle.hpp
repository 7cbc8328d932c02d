// The rows of [A b], compressed by orthogonal transformations.
#pragma once

#include "linalg/row_scan.hpp"

namespace partialmin {

/// The QR triangle of the rows, whose squares must be safe. Grouped rows need finished centres.
Tile find_triangle(const kernels::Rows& rows, const RowScan& scan, Workspace& workspace);

}  // namespace partialmin
