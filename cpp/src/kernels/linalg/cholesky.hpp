// Cholesky's method for matrices of any order, at the speed of a Gram matrix.
#pragma once

#include "base/workspace.hpp"
#include "kernels/linalg/tiles.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

/// H = L'L, with L lower triangular. Variables are eliminated from the last to the first, and from
/// -H, so that all but a sliver of the work is add_lower_gram.
class Cholesky {
public:
    Cholesky(Index most_rows, Workspace& workspace);

    /// Where the caller writes the lower triangle of -H, and nothing else that is not finite.
    Tile start(Index size);

    /// False unless every pivot is above that share of its diagonal entry.
    bool factorise(double least_share);

    /// values = H^-1 values. Their padding must be finite.
    void solve(double* values) const;

private:
    bool eliminate(Index row, Tile later_rows);

    Tile rows_;  ///< L, with zeros on its diagonal.
    double* inverse_pivots_;
};

}  // namespace PARTIALMIN_ISA

using PARTIALMIN_ISA::Cholesky;

}  // namespace partialmin::kernels
