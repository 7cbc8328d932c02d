// The Gram matrix of the rows of [A b].
#pragma once

#include "linalg/row_scan.hpp"

namespace partialmin {

/// Adds the later stretches of `height` rows to the first, and returns that.
Tile add_up(Tile parts, Index height);

/// One zeroed square for each part of a scan to add its Gram matrix to.
class PartialGrams {
public:
    PartialGrams(const RowScan& scan, Workspace& workspace)
        : size_(scan.columns()), all_(workspace.zero_tile(size_ * scan.parts(), size_)) {}

    [[nodiscard]] Tile operator[](int part) const { return all_.slice(part * size_, size_); }

    /// Adds the others to the first, and returns that.
    [[nodiscard]] Tile merge() const { return add_up(all_, size_); }

private:
    Index size_;
    Tile all_;
};

/// The lower triangle of the Gram matrix of ungrouped rows.
Tile find_gram(const kernels::Rows& rows, const RowScan& scan, Workspace& workspace);

/// Calls visit(row, column) on and below the diagonal, in an order that keeps both that entry and
/// its mirror image in the cache.
template <class Visitor>
void for_lower_triangle(Index size, const Visitor& visit) {
    constexpr Index strip = 32;
    for (Index first = 0; first < size; first += strip) {
        const Index end = std::min(first + strip, size);
        for (Index column = 0; column < end; ++column) {
            for (Index row = std::max(first, column); row < end; ++row) visit(row, column);
        }
    }
}

/// Copies the lower triangle to the upper.
void mirror(Tile gram);

}  // namespace partialmin
