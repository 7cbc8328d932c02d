// A preconditioner for S from the graphs that pairs of factors form.
//
// The block of S for one factor is a Laplacian: each group joins the levels that it meets. For two
// factors, H'WH is one too once the second's sign is changed: each cell joins its two levels. The
// first kind has the slow directions that a factor shares with the groups, and the second those
// that two factors share with each other.
#pragma once

#include "effects/cells.hpp"
#include "effects/sparse_cholesky.hpp"

namespace partialmin {

/// Triangles whose inverses add up to about that of S: one for all the blocks, then one per pair.
std::vector<SparseCholesky> sample_laplacians(const Cells& cells);

}  // namespace partialmin
