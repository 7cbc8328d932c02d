#pragma once

#include "effects/sparse_cholesky.hpp"

namespace partialmin {

/// Cholesky's elimination of a semidefinite matrix, least degree first, for as long as it is
/// affordable. Chains, trees and bands make iterations crawl, and cost little to eliminate.
///
/// Entry (i, j) must be accurate to `least_pivot` of the root of sizes[i] * sizes[j].
/// Takes about `most_steps` at most, and stores about `most_entries` at most.
SparseCholesky eliminate_exactly(SparseView matrix, const double* sizes, Index most_steps,
                                 Index most_entries);

}  // namespace partialmin
