// The Schur complement as a sparse matrix, a column at a time.
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/interrupt.hpp"
#include "effects/cells.hpp"

namespace partialmin {

Index Cells::cost_to_form(Index widest) const {
    Index cost = 0;
    for (Index group = 0; group < groups(); ++group) {
        const Index cells = offsets_[group + 1] - offsets_[group];
        if (cells <= widest) cost += cells * cells * factors_ * factors_;
    }
    return cost;
}

/// Adds the group's part of S times the indicator of `level`.
void Cells::add_column_of_group(Code level, Index factor, Index group, SparseSum& column) const {
    const Index first = offsets_[group];
    const Index last = offsets_[group + 1];
    double own = 0;
    double others = 0;
    for (Index cell = first; cell < last; ++cell) {
        const double matched = weights_[cell] * (levels_of(cell)[factor] == level);
        own += matched;
        others += weights_[cell] - matched;
    }
    const double centred[] = {-own * inverse_totals_[group], others * inverse_totals_[group]};
    for (Index k = 0; k < factors_; ++k) {
        if (levels_of(first)[k] == levels_) continue;
        for (Index cell = first; cell < last; ++cell) {
            const Code* levels = levels_of(cell);
            column.add(levels[k], weights_[cell] * centred[levels[factor] == level]);
        }
    }
}

std::optional<SparseMatrix> Cells::form(Index widest, Index most) const {
    std::vector<Code> latest(levels_ + 1);
    std::vector<Code> factor_of(levels_ + 1);
    const auto for_each_membership = [&](const auto& visit) {
        std::ranges::fill(latest, -1);
        for (Code group = 0; group < groups(); ++group) {
            if (offsets_[group + 1] - offsets_[group] > widest) continue;
            for (Index cell = offsets_[group]; cell < offsets_[group + 1]; ++cell) {
                for (Code k = 0; k < factors_; ++k) {
                    const Code level = levels_of(cell)[k];
                    if (std::exchange(latest[level], group) != group) visit(level, k, group);
                }
            }
        }
    };
    // After the filling, each level's groups lie from its own start to the next level's.
    std::vector<Index> starts(levels_ + 3);
    for_each_membership([&](Code level, Code factor, Code) {
        ++starts[level + Index{2}];
        factor_of[level] = factor;
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Code> members(starts.back() + lookahead);
    for_each_membership(
        [&](Code level, Code, Code group) { members[starts[level + 1]++] = group; });

    SparseMatrix matrix;
    SparseSum column(levels_);
    for (Code level = 0; level < levels_; ++level) {
        if (level % 256 == 0) check_interrupt();
        column.add(level, 0);
        for (Index at = starts[level]; at < starts[level + 1]; ++at) {
            __builtin_prefetch(&offsets_[members[at + 8]]);
            const Index coming = offsets_[members[at + 4]];
            for (const Index cell : {coming, std::min(coming + 7, count())}) {
                __builtin_prefetch(levels_of(cell));
                __builtin_prefetch(weights_.get() + cell);
            }
            add_column_of_group(level, factor_of[level], members[at], column);
        }
        column.drain([&](Code row, double value) {
            matrix.columns.push_back(row);
            matrix.values.push_back(row == level ? diagonal_[level] : value);
        });
        if (std::ssize(matrix.columns) > most) return {};
        matrix.offsets.push_back(std::ssize(matrix.columns));
    }
    return matrix;
}

}  // namespace partialmin
