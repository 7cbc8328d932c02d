#include "linalg/gram.hpp"

#include <functional>

namespace partialmin {

Tile PartialGrams::merge() const {
    const Index entries = size_ * all_.stride;
    for (Index row = size_; row < all_.rows; row += size_) {
        std::transform(all_.data, all_.data + entries, all_[row], all_.data, std::plus{});
    }
    return (*this)[0];
}

Tile find_gram(const kernels::Rows& rows, const RowScan& scan, Workspace& workspace) {
    const PartialGrams grams(scan, workspace);
    scan.run(rows, [&](const kernels::Rows& slice, Tile scratch, int part) {
        active_kernels().row_passes->add_gram(slice, scratch, grams[part]);
    });
    return grams.merge();
}

void mirror(Tile gram) {
    for (Index i = 1; i < gram.rows; ++i) {
        for (Index j = 0; j < i; ++j) gram[j][i] = gram[i][j];
    }
}

}  // namespace partialmin
