#pragma once

#include "effects/sparse_matrix.hpp"
#include "kernels/effects/table.hpp"

namespace partialmin {

/// A preconditioner for a semidefinite matrix: Cholesky's elimination, least degree first, for as
/// long as it is affordable. Of what then remains, only the diagonal is kept.
///
/// Chains, trees and bands are what make iterations crawl, and they cost little to eliminate. What
/// would fill in is well connected, and needs no help.
class SparseCholesky {
public:
    /// Entry (i, j) must be accurate to 1e-13 of the root of sizes[i] * sizes[j].
    /// Takes about `most_steps` at most, and stores about `most_entries` at most.
    SparseCholesky(SparseView matrix, const double* sizes, Index most_steps, Index most_entries);

    [[nodiscard]] Index size() const { return std::ssize(inverse_diagonal_); }
    [[nodiscard]] Index entries() const { return std::ssize(lower_.values); }
    [[nodiscard]] bool is_complete() const { return std::ssize(pivots_) == size(); }

    /// How many of the eliminated rows depend on earlier ones. Rows of zeros do not count.
    [[nodiscard]] Index nullity() const { return nullity_; }

    void solve(Matrix b, MutableMatrix out, Workspace& workspace) const;

private:
    class BucketQueue;
    struct Pivot;
    class Elimination;

    std::vector<Code> pivots_;
    SparseMatrix lower_;  ///< Row k is the triangle's column for pivot k, less its 1.
    std::vector<double> inverse_diagonal_;
    Index nullity_ = 0;
};

}  // namespace partialmin
