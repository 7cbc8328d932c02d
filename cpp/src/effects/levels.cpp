#include "effects/levels.hpp"

#include <algorithm>
#include <numeric>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"

namespace partialmin {
namespace {

/// Calls visit(first row, count) for stretches that stay in the cache while each factor has a turn.
template <class Visitor>
void for_each_stretch(Range rows, Index columns, const Visitor& visit) {
    const Index height = std::max<Index>(16, 512 / (columns + 1));
    for (Index first = rows.begin; first < rows.end; first += height) {
        visit(first, std::min(height, rows.end - first));
    }
}

}  // namespace

Index count_levels(Factors factors) {
    Index levels = 0;
    for (const Partition* factor : factors) levels += factor->groups();
    return levels;
}

void sum_by_level(Matrix rows, Factors factors, const double* weights, MutableMatrix sums,
                  double* squares, Workspace& workspace) {
    const kernels::Effects& kernel = *active_kernels().effects;
    const Index width = rows.columns;
    const Index size = sums.rows * width;
    const Index stride = padded(size + width);
    const int parts = parts_for(std::min(rows.rows * width, 25'000 * rows.rows / (sums.rows + 1)));
    auto* partial = workspace.zeros<double>(stride * parts);
    parallel_for(parts, [&](int part) {
        MutableMatrix own = sums;
        own.data = partial + stride * part;
        for_each_stretch(share(rows.rows, part, parts), width, [&](Index first, Index count) {
            const Matrix stretch = rows.block(first, 0, count, width);
            const double* w = weights != nullptr ? weights + first : nullptr;
            kernel.add_squares(stretch, w, partial + stride * part + size);
            Index start = 0;
            for (const Partition* factor : factors) {
                kernel.add_by_level(stretch, factor->codes() + first, w,
                                    own.block(start, 0, factor->groups(), width));
                start += factor->groups();
            }
        });
    });
    for (Index part = 1; part < parts; ++part) {
        std::transform(partial, partial + stride, partial + stride * part, partial, std::plus());
    }
    std::copy_n(partial, size, static_cast<double*>(sums.data));
    std::copy_n(partial + size, width, squares);
}

void subtract_by_level(MutableMatrix rows, Factors factors, Matrix effects) {
    const Index width = rows.columns;
    const int parts = parts_for(rows.rows * width);
    parallel_for(parts, [&](int part) {
        for_each_stretch(share(rows.rows, part, parts), width, [&](Index first, Index count) {
            Index start = 0;
            for (const Partition* factor : factors) {
                active_kernels().effects->subtract_by_level(
                    rows.block(first, 0, count, width), factor->codes() + first,
                    effects.block(start, 0, factor->groups(), width));
                start += factor->groups();
            }
        });
    });
}

void find_connected_sets(Factors factors, const double* weights, Code* sets) {
    // A forest in which every level's parent is an earlier one.
    const Index levels = count_levels(factors);
    std::iota(sets, sets + levels, 0);
    const auto root_of = [sets](Index level) {
        while (sets[level] != level) level = sets[level] = sets[sets[level]];
        return static_cast<Code>(level);
    };
    Index start = factors[0]->groups();
    for (const Partition* factor : factors.subspan(1)) {
        for (Index row = 0; row < factor->rows(); ++row) {
            if (weights != nullptr && weights[row] == 0) continue;
            const Code a = root_of(factors[0]->codes()[row]);
            const Code b = root_of(start + factor->codes()[row]);
            if (a != b) sets[std::max(a, b)] = std::min(a, b);
        }
        start += factor->groups();
    }
    Code count = 0;
    for (Index level = 0; level < levels; ++level) {
        sets[level] = sets[level] == level ? count++ : sets[sets[level]];
    }
}

}  // namespace partialmin
