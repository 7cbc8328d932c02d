#include "effects/cells.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/dispatch.hpp"
#include "effects/columns.hpp"
#include "effects/levels.hpp"

namespace partialmin {

Cells::Cells(std::shared_ptr<const CellLayout> layout, const double* weights)
    : layout_(std::move(layout)),
      weights_(make_room<double>(layout_->rows() + lookahead)),
      group_weights_(make_room<kernels::GroupWeight>(groups())),
      diagonal_(levels() + 1) {
    const int parts = affordable_parts();
    std::vector<std::vector<double>> diagonals(parts);
    parallel_for(parts, [&](int part) {
        diagonals[part].resize(levels());
        std::vector<double> tallies(levels());
        const Range own = layout_->share_of_groups(part, parts);
        for (Index group = own.begin; group < own.end; ++group) {
            layout_->weigh_cells(group, weights, weights_.get());
            weigh_group(group, diagonals[part].data(), tallies.data());
        }
    });
    for (const std::vector<double>& own : diagonals) {
        std::transform(own.begin(), own.end(), diagonal_.begin(), diagonal_.begin(), std::plus());
    }
}

/// `tallies` is 0 before and after. In between it holds each level's weight within the group.
void Cells::weigh_group(Index group, double* diagonal, double* tallies) {
    const auto [first, last] = layout_->cells_of(group);
    const double* weights = weights_.get();
    Index heaviest = first;
    double most = 0;
    double total = 0;
    for (Index cell = first; cell < last; ++cell) {
        heaviest = weights[cell] > most ? cell : heaviest;
        most = std::max(most, weights[cell]);
        total += weights[cell];
    }
    const double inverse = last > first ? 1 / total : 0;
    group_weights_[group] = {heaviest, inverse};
    const Index factors = layout_->factors();
    for (Index k = 0; k < factors && last > first; ++k) {
        if (layout_->shared_levels(group)[k] != levels()) continue;
        const Code* levels = layout_->levels_of(0) + k;
        for (Index cell = first; cell < last; ++cell)
            tallies[levels[cell * factors]] += weights[cell];
        const Code heaviest_level = levels[heaviest * factors];
        const double own = std::exchange(tallies[heaviest_level], 0);
        // Summed apart, since subtracting that level's weight from the total could leave nothing.
        double others = 0;
        for (Index cell = first; cell < last; ++cell) {
            const Code level = levels[cell * factors];
            const double tally = std::exchange(tallies[level], 0);
            others += tally;
            diagonal[level] += tally * inverse * (total - tally);
        }
        diagonal[heaviest_level] += own * inverse * others;
    }
}

int Cells::affordable_parts() const {
    return parts_for(std::min(3 * count(), 100'000 * count() / (levels() + 1)));
}

kernels::CellView Cells::view() const {
    return {.factors = layout_->factors(),
            .largest_group = layout_->largest_group(),
            .ranges = &layout_->cells_of(0),
            .group_weights = group_weights_.get(),
            .shared_levels = layout_->shared_levels(0),
            .cell_levels = layout_->levels_of(0),
            .weights = weights_.get()};
}

void Cells::multiply(Matrix x, MutableMatrix out, Workspace& workspace) const {
    const Index size = levels() * x.columns;
    const int parts = affordable_parts();
    // Where tables cost little the work is cut finer, so that a slow core holds up no other.
    const Index affordable = count() / (10 * (levels() + 8192) * parts);
    const int pieces =
        parts == 1 ? 1 : parts * static_cast<int>(std::clamp<Index>(affordable, 1, 4));
    auto* spare = workspace.take<double>(size * (pieces - 1));
    workspace.for_part(parts - 1);
    std::atomic<int> next = 0;
    parallel_for(parts, [&](int part) {
        for (int piece = next++; piece < pieces; piece = next++) {
            const Range own = layout_->share_of_groups(piece, pieces);
            MutableMatrix sums = out;
            if (piece > 0) sums.data = spare + size * (piece - 1);
            active_kernels().effects->multiply(view(), own.begin, own.end, x, sums,
                                               workspace.for_part(part));
        }
    });
    add_up(static_cast<double*>(out.data), spare, size, size, pieces - 1);
}

void Cells::gather(Matrix z, const double* weights, MutableMatrix centres, MutableMatrix sums,
                   double* squares, Workspace& workspace) const {
    const int parts = parts_for(std::min(z.rows * z.columns, 50'000 * z.rows / (levels() + 1)));
    sum_in_parts(
        parts, sums, squares, workspace, [&](int part, MutableMatrix own, double* own_squares) {
            const Range groups = layout_->share_of_groups(part, parts);
            active_kernels().effects->gather(view(), layout_->sorted_rows(), groups.begin,
                                             groups.end, z, weights, centres, own, own_squares);
        });
}

void Cells::subtract(Matrix z, Factors factors, MutableMatrix centres, Matrix x, MutableMatrix out,
                     Workspace& workspace) const {
    const MutableMatrix offsets = centres.block(0, z.columns, groups(), z.columns);
    const int parts = affordable_parts();
    workspace.for_part(parts - 1);
    parallel_for(parts, [&](int part) {
        const Range own = layout_->share_of_groups(part, parts);
        active_kernels().effects->subtract_means(view(), own.begin, own.end, x, offsets,
                                                 workspace.for_part(part));
    });
    auto tables =
        split_by_factor(factors.subspan(1), static_cast<const double*>(x.data), x.columns);
    for (const MutableMatrix term : {offsets, centres}) {
        tables.insert(tables.begin(), {factors[0]->codes(), static_cast<const double*>(term.data),
                                       term.row_stride, groups()});
    }
    subtract_by_level(z, tables, out);
}

}  // namespace partialmin
