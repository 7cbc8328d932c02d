#include "linalg/triangle.hpp"

namespace partialmin {

Tile find_triangle(const kernels::Rows& rows, const RowScan& scan, Workspace& workspace) {
    const kernels::RowPasses& passes = *active_kernels().row_passes;
    const Index size = scan.columns();
    const Tile triangles = workspace.zero_tile(scan.parts() * size, size);
    const auto triangle = [&](int part) { return triangles.slice(part * size, size); };
    scan.run(rows, [&](const kernels::Rows& slice, Tile scratch, int part) {
        passes.add_to_triangle(slice, scratch, triangle(part));
    });
    for (int part = 1; part < scan.parts(); ++part)
        passes.merge_triangle(triangle(part), triangle(0));
    return triangle(0);
}

}  // namespace partialmin
