#include "effects/levels.hpp"

#include <algorithm>
#include <numeric>

#include "base/dispatch.hpp"
#include "effects/columns.hpp"

namespace partialmin {
namespace {

std::vector<kernels::FactorView> views_of(Factors factors) {
    std::vector<kernels::FactorView> views;
    Index first_level = 0;
    for (const Partition* factor : factors) {
        views.push_back({factor->codes(), first_level});
        first_level += factor->groups();
    }
    return views;
}

}  // namespace

Index count_levels(Factors factors) {
    Index levels = 0;
    for (const Partition* factor : factors) levels += factor->groups();
    return levels;
}

void sum_by_level(Matrix rows, Factors factors, const double* weights, MutableMatrix sums,
                  double* squares, Workspace& workspace) {
    const std::vector<kernels::FactorView> views = views_of(factors);
    const Index width = rows.columns;
    const Index size = sums.rows * width;
    const Index stride = padded(size + width);
    const int parts = parts_for(std::min(rows.rows * width, 25'000 * rows.rows / (sums.rows + 1)));
    auto* partial = workspace.take<double>(stride * parts);
    parallel_for(parts, [&](int part) {
        MutableMatrix own = sums;
        if (part > 0) own.data = partial + stride * part;
        double* own_squares = part > 0 ? partial + stride * part + size : squares;
        std::fill_n(static_cast<double*>(own.data), size, 0.0);
        std::fill_n(own_squares, width, 0.0);
        for_each_stretch(share(rows.rows, part, parts), width, [&](Index first, Index count) {
            active_kernels().effects->add_by_level(rows, first, first + count, views.data(),
                                                   std::ssize(views), weights, own, own_squares);
        });
    });
    add_up(static_cast<double*>(sums.data), partial + stride, size, stride, parts - 1);
    add_up(squares, partial + stride + size, width, stride, parts - 1);
}

void subtract_by_level(MutableMatrix rows, Factors factors, Matrix effects) {
    const std::vector<kernels::FactorView> views = views_of(factors);
    const int parts = parts_for(rows.rows * rows.columns);
    parallel_for(parts, [&](int part) {
        for_each_stretch(
            share(rows.rows, part, parts), rows.columns, [&](Index first, Index count) {
                active_kernels().effects->subtract_by_level(
                    rows, first, first + count, views.data(), std::ssize(views), effects);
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
