#include "effects/levels.hpp"

#include <algorithm>
#include <numeric>

#include "base/dispatch.hpp"
#include "effects/columns.hpp"

namespace partialmin {

Index count_levels(Factors factors) {
    Index levels = 0;
    for (const Partition* factor : factors) levels += factor->groups();
    return levels;
}

void sum_by_level(Matrix rows, Factors factors, const double* weights, MutableMatrix sums,
                  double* squares, Workspace& workspace) {
    const int parts =
        parts_for(std::min(rows.rows * rows.columns, 25'000 * rows.rows / (sums.rows + 1)));
    sum_in_parts(
        parts, sums, squares, workspace, [&](int part, MutableMatrix own, double* own_squares) {
            const auto tables =
                split_by_factor(factors, static_cast<double*>(own.data), own.columns);
            for_each_stretch(
                share(rows.rows, part, parts), rows.columns, [&](Index first, Index count) {
                    active_kernels().effects->add_by_level(rows, first, first + count,
                                                           tables.data(), std::ssize(tables),
                                                           weights, own_squares);
                });
        });
}

void subtract_by_level(Matrix rows, std::span<const kernels::LevelTable<const double>> tables,
                       MutableMatrix out) {
    const int parts = parts_for(rows.rows * rows.columns);
    parallel_for(parts, [&](int part) {
        for_each_stretch(
            share(rows.rows, part, parts), rows.columns, [&](Index first, Index count) {
                active_kernels().effects->subtract_by_level(rows, first, first + count,
                                                            tables.data(), std::ssize(tables), out);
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
    const auto count_used = [](const Partition& factor) {
        return factor.groups() - std::count(factor.sizes(), factor.sizes() + factor.groups(), 0);
    };
    const Partition& first = *factors[0];
    Index start = first.groups();
    Index apart = count_used(first);
    for (const Partition* factor : factors.subspan(1)) {
        apart += count_used(*factor);
        const auto join = [&](Index row) {
            if (weights != nullptr && weights[row] == 0) return;
            const Code a = root_of(first.codes()[row]);
            const Code b = root_of(start + factor->codes()[row]);
            if (a == b) return;
            sets[std::max(a, b)] = std::min(a, b);
            --apart;
        };
        // Once every level has had a row, a well-connected panel needs few of the others.
        for (const Partition* side : {&first, factor}) {
            for (const Index row : std::span(side->first_rows(), side->groups())) {
                if (row >= 0) join(row);
            }
        }
        for (Index row = 0; row < factor->rows() && apart > 1; ++row) join(row);
        start += factor->groups();
    }
    Code count = 0;
    for (Index level = 0; level < levels; ++level) {
        sets[level] = sets[level] == level ? count++ : sets[sets[level]];
    }
}

std::vector<Index> find_singletons(Factors factors, const double* weights) {
    struct Level {
        Index rows = 0;
        Index numbers = 0;  ///< The exclusive or of its rows' numbers, which names the last one.
    };
    std::vector<Level> levels(count_levels(factors));
    const auto tables = split_by_factor(factors, levels.data(), 1);
    for (const auto& table : tables) {
        for (Index row = 0; row < factors[0]->rows(); ++row) {
            if (weights != nullptr && weights[row] == 0) continue;
            Level& level = table.values[table.codes[row]];
            ++level.rows;
            level.numbers ^= row;
        }
    }
    std::vector<const Level*> waiting;
    for (const Level& level : levels) {
        if (level.rows == 1) waiting.push_back(&level);
    }
    std::vector<Index> singletons;
    while (!waiting.empty()) {
        const auto [rows, row] = *waiting.back();
        waiting.pop_back();
        if (rows != 1) continue;
        singletons.push_back(row);
        for (const auto& table : tables) {
            Level& level = table.values[table.codes[row]];
            level.numbers ^= row;
            if (--level.rows == 1) waiting.push_back(&level);
        }
    }
    std::ranges::sort(singletons);
    return singletons;
}

}  // namespace partialmin
