#pragma once

#include "base/dispatch.hpp"
#include "effects/sparse_matrix.hpp"
#include "kernels/effects/table.hpp"

namespace partialmin {

/// A pivot up to this share of the terms behind it is rounding.
constexpr double least_pivot = 1e-13;

/// A preconditioner L D L'. Of the rows that were not eliminated, only the diagonal is kept.
struct SparseCholesky {
    std::vector<Code> pivots;
    SparseMatrix lower;  ///< Row k is the triangle's column for pivot k, less its 1.
    std::vector<double> inverse_diagonal;
    Index nullity = 0;  ///< How many pivots were rounding. Rows of zeros do not count.

    [[nodiscard]] Index size() const { return std::ssize(inverse_diagonal); }
    [[nodiscard]] Index entries() const { return std::ssize(lower.values); }
    [[nodiscard]] bool is_complete() const { return std::ssize(pivots) == size(); }

    void solve(Matrix b, MutableMatrix out, Workspace& workspace) const {
        const kernels::CholeskyView view{std::ssize(pivots),   pivots.data(),
                                         lower.offsets.data(), lower.columns.data(),
                                         lower.values.data(),  inverse_diagonal.data()};
        active_kernels().effects->solve(view, b, out, workspace);
    }
};

}  // namespace partialmin
