#include "groups/centres.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "base/values.hpp"
#include "groups/walks.hpp"

namespace partialmin {
namespace {

/// Calls visit(row, weight) for each row. Gives up, with false, soon after an unusable weight.
template <class Visitor>
bool for_each_weight(Numbers weights, Index rows, const Visitor& visit) {
    constexpr Index block = 512;
    std::array<double, block> buffer;  // NOLINT(*-member-init): written before it is read.
    for (Index first = 0; first < rows; first += block) {
        const Index count = std::min(block, rows - first);
        const Numbers rest = weights.skip(first);
        const bool is_ready = rest.dtype == Dtype::float64 && rest.stride == 1;
        if (!is_ready) active_kernels().scans->to_doubles(rest, count, buffer.data());
        const double* values = is_ready ? static_cast<const double*>(rest.data) : buffer.data();
        // The visits go first, since their work hides the wait for memory.
        for (Index i = 0; i < count; ++i) visit(first + i, values[i]);
        if (!all_non_negative({values}, count)) return false;
    }
    return true;
}

struct WeightTally {
    double total;
    double too_heavy;  ///< For the shift row to stay.
};

}  // namespace

std::optional<WeightedGroups> WeightedGroups::make(const Partition& partition, Numbers weights,
                                                   Workspace& workspace) {
    if (!weights) {
        return {{&partition, {}, {partition.sizes(), Dtype::int64}, partition.first_rows(), false}};
    }
    const Index rows = partition.rows();
    const Index groups = partition.groups();
    const Code* codes = partition.codes();

    // A shift row is replaced only by a much heavier row, which is rare enough to predict.
    constexpr double heaviness = 4;
    auto* shift_rows = workspace.take<Index>(groups);
    std::fill_n(shift_rows, groups, -1);
    auto* tallies = workspace.take<WeightTally>(groups);
    std::fill_n(tallies, groups, WeightTally{0, 0});
    const bool usable = for_each_weight(weights, rows, [=](Index row, double weight) {
        WeightTally& tally = tallies[codes[row]];
        tally.total += weight;
        if (weight > tally.too_heavy) [[unlikely]] {
            tally = {tally.total, heaviness * weight};
            shift_rows[codes[row]] = row;
        }
    });
    if (!usable) return {};

    // Only ratios within a group matter, and products with extreme weights would leave the range.
    const bool rescaled = std::any_of(tallies, tallies + groups, [](const WeightTally& tally) {
        return is_extreme_total(tally.total);
    });
    if (rescaled) {
        auto* ratios = workspace.take<double>(rows);
        for (Index group = 0; group < groups; ++group) tallies[group].total = 0;
        for_each_weight(weights, rows, [=](Index row, double weight) {
            ratios[row] = weight > 0 ? weight / number_at(weights, shift_rows[codes[row]]) : 0;
            tallies[codes[row]].total += ratios[row];
        });
        weights = {ratios};
    }
    return {{&partition, weights, {tallies, Dtype::float64, 2}, shift_rows, rescaled}};
}

PartialCentres::PartialCentres(const WeightedGroups& groups, Index columns, int parts,
                               Workspace& workspace)
    : groups_(groups),
      columns_(columns),
      parts_(parts),
      size_(padded(2 * columns * groups.count())),
      data_(workspace.take<double>(size_ * parts)),
      spoiled_(workspace.take<bool>(groups.count())) {}

int PartialCentres::affordable_parts(Index rows, Index groups, int wanted) {
    const Index most = rows / (8 * groups + 1);
    return static_cast<int>(std::clamp<Index>(most, 1, wanted));
}

void PartialCentres::merge() const {
    for (int part = 1; part < parts_; ++part) {
        for (Index group = 0; group < groups_.count(); ++group) {
            const Index sums = (2 * group + 1) * columns_;
            for (Index at = sums; at < sums + columns_; ++at) data_[at] += (*this)[part][at];
        }
    }
}

void PartialCentres::find(Matrix z) const {
    const kernels::Projection& kernel = *active_kernels().projection;
    const kernels::Walk walk = plan_walk(z, *groups_.partition, 2);
    parallel_for(parts_, [&](int part) {
        const Range rows = share(z.rows, part, parts_);
        kernel.start(z, groups_.shift_rows, groups_.count(), (*this)[part]);
        kernel.add(z.block(rows.begin, 0, rows.size(), columns_), walk.skip(rows.begin),
                   groups_.weights.skip(rows.begin), (*this)[part]);
    });
    merge();
    if (!kernel.finish(groups_.totals, groups_.count(), columns_, data_)) repair(z);
}

/// A sum that is not finite has met NaN or infinity, or has overflowed. Adding each value times
/// its share of the weight cannot overflow, and gives the right answer in all three cases.
void PartialCentres::repair(Matrix z) const {
    const Index groups = groups_.count();
    std::fill_n(spoiled_, groups, false);
    for (Index group = 0; group < groups; ++group) {
        double* centre = data_ + 2 * columns_ * group;
        for (Index column = 0; column < columns_; ++column) {
            if (std::isfinite(centre[columns_ + column])) continue;
            centre[column] = 0;
            spoiled_[group] = true;
        }
    }
    for (Index row = 0; row < z.rows; ++row) {
        const Code group = groups_.partition->codes()[row];
        if (!spoiled_[group]) continue;
        const double weight = groups_.weights ? number_at(groups_.weights, row) : 1;
        const double fraction = weight > 0 ? weight / number_at(groups_.totals, group) : 0;
        const Numbers values = z.row(row);
        double* centre = data_ + 2 * columns_ * group;
        for (Index column = 0; column < columns_; ++column) {
            if (std::isfinite(centre[columns_ + column])) continue;
            centre[column] += fraction * number_at(values, column);
        }
    }
    for (Index group = 0; group < groups; ++group) {
        double* offsets = data_ + (2 * group + 1) * columns_;
        std::replace_if(offsets, offsets + columns_, [](double x) { return !std::isfinite(x); }, 0);
    }
}

double* find_centres(Matrix z, const WeightedGroups& groups, Workspace& workspace) {
    const int parts =
        PartialCentres::affordable_parts(*groups.partition, parts_for(z.rows * z.columns));
    const Index width = panel_width(z);
    const PartialCentres panels(groups, width, parts, workspace);
    if (width == z.columns) {
        panels.find(z);
        return panels[0];
    }
    auto* centres = workspace.take<double>(2 * z.columns * groups.count());
    for (Index column = 0; column < z.columns; column += width) {
        const Index count = std::min(width, z.columns - column);
        panels.narrowed(count).find(z.block(0, column, z.rows, count));
        for (Index at = 0; at < 2 * groups.count(); ++at) {
            std::copy_n(panels[0] + at * count, count, centres + at * z.columns + column);
        }
    }
    return centres;
}

}  // namespace partialmin
