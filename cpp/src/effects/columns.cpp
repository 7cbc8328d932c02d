#include "effects/columns.hpp"

#include <algorithm>
#include <functional>

#include "base/dispatch.hpp"

namespace partialmin {

void dot_columns(Matrix a, Matrix b, double* products, Workspace& workspace) {
    const Index width = a.columns;
    const int parts = parts_for(a.rows * width);
    const Tile partial = workspace.zero_tile(parts, width);
    parallel_for(parts, [&](int part) {
        for_each_stretch(share(a.rows, part, parts), width, [&](Index first, Index count) {
            active_kernels().effects->add_products(a.block(first, 0, count, width),
                                                   b.block(first, 0, count, width), partial[part]);
        });
    });
    std::fill_n(products, width, 0.0);
    add_up(products, partial.data, width, partial.stride, parts);
}

void mix_columns(MutableMatrix a, const double* kept, Matrix b, const double* added) {
    const Index width = a.columns;
    const int parts = parts_for(a.rows * width);
    parallel_for(parts, [&](int part) {
        for_each_stretch(share(a.rows, part, parts), width, [&](Index first, Index count) {
            active_kernels().effects->mix(a.block(first, 0, count, width), kept,
                                          b.block(first, 0, count, width), added);
        });
    });
}

void add_up(double* total, const double* vectors, Index size, Index stride, int count) {
    const int parts = parts_for(size * count);
    parallel_for(parts, [&](int part) {
        const auto [begin, end] = share(size, part, parts);
        for (const double* vector = vectors; vector < vectors + stride * count; vector += stride) {
            std::transform(total + begin, total + end, vector + begin, total + begin, std::plus());
        }
    });
}

}  // namespace partialmin
