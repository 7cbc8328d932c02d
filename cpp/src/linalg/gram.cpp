#include "linalg/gram.hpp"

#include <functional>

namespace partialmin {

Tile add_up(Tile parts, Index height) {
    for (Index row = height; row < parts.rows; row += height) {
        std::transform(parts[0], parts[height], parts[row], parts[0], std::plus{});
    }
    return parts.slice(0, height);
}

Tile find_gram(const kernels::Rows& rows, const RowScan& scan, Workspace& workspace) {
    const PartialGrams grams(scan, workspace);
    scan.run(rows, [&](const kernels::Rows& slice, Tile scratch, int part) {
        active_kernels().row_passes->add_gram(slice, scratch, grams[part]);
    });
    return grams.merge();
}

void mirror(Tile gram) {
    for_lower_triangle(gram.rows, [=](Index i, Index j) { gram[j][i] = gram[i][j]; });
}

}  // namespace partialmin
