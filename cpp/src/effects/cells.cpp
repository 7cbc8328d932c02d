#include "effects/cells.hpp"

#include <algorithm>
#include <utility>

#include "base/dispatch.hpp"
#include "effects/columns.hpp"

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
    auto* spare = workspace.take<double>(size * (parts - 1));
    workspace.for_part(parts - 1);
    parallel_for(parts, [&](int part) {
        const Range own = layout_->share_of_groups(part, parts);
        MutableMatrix sums = out;
        if (part > 0) sums.data = spare + size * (part - 1);
        active_kernels().effects->multiply(view(), own.begin, own.end, x, sums,
                                           workspace.for_part(part));
    });
    add_up(static_cast<double*>(out.data), spare, size, size, parts - 1);
}

void Cells::extend(Matrix x, MutableMatrix out, Workspace& workspace) const {
    const int parts = affordable_parts();
    workspace.for_part(parts - 1);
    parallel_for(parts, [&](int part) {
        const Range own = layout_->share_of_groups(part, parts);
        active_kernels().effects->centre(view(), own.begin, own.end, x, out,
                                         workspace.for_part(part));
    });
    std::copy_n(static_cast<const double*>(x.data), levels() * x.columns,
                static_cast<double*>(out.data) + groups() * x.columns);
}

}  // namespace partialmin
