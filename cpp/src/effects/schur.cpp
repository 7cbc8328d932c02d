// The Schur complement as a sparse matrix, a column at a time.
#include <algorithm>
#include <atomic>
#include <numeric>
#include <utility>

#include "base/interrupt.hpp"
#include "effects/cells.hpp"

namespace partialmin {

namespace {

/// For each level, the groups of at most `widest` cells in which it is not the only one.
class Memberships {
public:
    Memberships(const CellLayout& layout, Index widest) : starts_(layout.levels() + 3) {
        std::vector<Code> latest(layout.levels() + 1);
        const auto for_each_membership = [&](const auto& visit) {
            std::ranges::fill(latest, -1);
            for (Code group = 0; group < layout.groups(); ++group) {
                if (layout.count_of(group) > widest) continue;
                const auto [first, last] = layout.cells_of(group);
                for (const Code level :
                     std::span(layout.levels_of(first), layout.levels_of(last))) {
                    if (std::exchange(latest[level], group) != group) visit(level, group);
                }
            }
        };
        // After the filling, each level's groups lie from its own start to the next level's.
        for_each_membership([&](Code level, Code) { ++starts_[level + Index{2}]; });
        std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
        groups_ = large_vector<std::vector<Code>>(starts_.back() + lookahead);
        for_each_membership([&](Code level, Code group) { groups_[starts_[level + 1]++] = group; });
    }

    /// The `lookahead` entries after them are groups too.
    [[nodiscard]] std::span<const Code> of(Index level) const {
        return {&groups_[starts_[level]], &groups_[starts_[level + 1]]};
    }

    /// The levels that fall to a part, so that all parts have about as many memberships.
    [[nodiscard]] Range share_of_levels(int part, int parts) const {
        const Index levels = std::ssize(starts_) - 3;
        const auto start = [&](int at) -> Index {
            if (at == parts) return levels;
            const Index first = share(starts_[levels], at, parts).begin;
            return std::lower_bound(starts_.data(), &starts_[levels], first) - starts_.data();
        };
        return {start(part), start(part + 1)};
    }

private:
    std::vector<Index> starts_;
    std::vector<Code> groups_;
};

void append_rows(SparseMatrix& matrix, const SparseMatrix& more) {
    const Index before = matrix.offsets.back();
    for (const Index offset : std::span(more.offsets).subspan(1)) {
        matrix.offsets.push_back(before + offset);
    }
    matrix.columns.insert(matrix.columns.end(), more.columns.begin(), more.columns.end());
    matrix.values.insert(matrix.values.end(), more.values.begin(), more.values.end());
}

}  // namespace

Index Cells::cost_to_form(Index widest) const {
    Index cost = 0;
    for (Index group = 0; group < groups(); ++group) {
        const Index cells = layout_->count_of(group);
        if (cells <= widest) cost += cells * cells * layout_->factors() * layout_->factors();
    }
    return cost;
}

/// Adds the group's part of S times the indicator of `level`.
void Cells::add_column_of_group(Code level, Index factor, Index group, SparseSum& column) const {
    const CellLayout& layout = *layout_;
    const auto [first, last] = layout.cells_of(group);
    const double inverse_total = group_weights_[group].inverse_total;
    double own = 0;
    double others = 0;
    for (Index cell = first; cell < last; ++cell) {
        const double matched = weights_[cell] * (layout.levels_of(cell)[factor] == level);
        own += matched;
        others += weights_[cell] - matched;
    }
    const double centred[] = {-own * inverse_total, others * inverse_total};
    for (Index k = 0; k < layout.factors(); ++k) {
        if (layout.levels_of(first)[k] == layout.levels()) continue;
        for (Index cell = first; cell < last; ++cell) {
            const Code* levels = layout.levels_of(cell);
            column.add(levels[k], weights_[cell] * centred[levels[factor] == level]);
        }
    }
}

std::optional<SparseMatrix> Cells::form(Index widest, Index most) const {
    const CellLayout& layout = *layout_;
    const Memberships memberships(layout, widest);
    const int parts = affordable_parts();
    std::vector<SparseMatrix> pieces(parts);
    std::atomic<Index> entries = 0;
    parallel_for(parts, [&](int part) {
        SparseMatrix piece;
        SparseSum column(levels());
        const Range own = memberships.share_of_levels(part, parts);
        for (Index level = own.begin, factor = 0; level < own.end && entries <= most; ++level) {
            if (level % 256 == 0) check_interrupt();
            while (level >= layout.levels_of_factor(factor).end) ++factor;
            column.add(static_cast<Code>(level), 0);
            for (const Code& group : memberships.of(level)) {
                __builtin_prefetch(&layout.cells_of((&group)[8]));
                __builtin_prefetch(&group_weights_[(&group)[8]]);
                const Index coming = layout.cells_of((&group)[4]).first;
                for (const Index cell : {coming, coming + 7}) {
                    __builtin_prefetch(layout.levels_of(cell));
                    __builtin_prefetch(&weights_[cell]);
                }
                add_column_of_group(static_cast<Code>(level), factor, group, column);
            }
            column.drain([&](Code row, double value) {
                piece.columns.push_back(row);
                piece.values.push_back(row == level ? diagonal_[level] : value);
            });
            entries += std::ssize(piece.columns) - piece.offsets.back();
            piece.offsets.push_back(std::ssize(piece.columns));
        }
        pieces[part] = std::move(piece);
    });
    if (entries > most) return {};
    for (int part = 1; part < parts; ++part) append_rows(pieces[0], pieces[part]);
    return std::move(pieces[0]);
}

}  // namespace partialmin
