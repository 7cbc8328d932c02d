#include "groups/plain_means.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "base/dispatch.hpp"
#include "groups/centres.hpp"
#include "groups/walks.hpp"

namespace partialmin {
namespace {

using kernels::ColumnSet;

template <class Void>
auto& entry(const BasicMatrix<Void>& matrix, Index row, Index column) {
    using Double = std::conditional_t<std::is_const_v<Void>, const double, double>;
    auto* data = static_cast<Double*>(matrix.data);
    return data[row * matrix.row_stride + column * matrix.column_stride];
}

double* find_means(Matrix z, const Partition& partition, Workspace& workspace) {
    const kernels::Projection& kernel = *active_kernels().projection;
    const int parts = PartialCentres::affordable_parts(partition, parts_for(z.rows * z.columns));
    const Tile sums = workspace.zero_tile(parts, partition.groups() * z.columns);
    const kernels::Walk walk = plan_walk(z, partition, 1);
    parallel_for(parts, [&](int part) {
        const Range own = share(z.rows, part, parts);
        kernel.add_plainly(z.block(own.begin, 0, own.size(), z.columns), walk.skip(own.begin),
                           sums[part]);
    });
    double* means = sums[0];
    for (int part = 1; part < parts; ++part) {
        std::transform(means, means + sums.columns, sums[part], means, std::plus{});
    }
    kernel.divide_sums(partition.sizes(), partition.groups(), z.columns, means);
    return means;
}

/// The means that no row has yet shown to be accurate.
class Doubts {
public:
    Doubts(Matrix z, const Partition& partition, const double* means, Workspace& workspace)
        : partition_(partition),
          columns_(workspace.take<ColumnSet>(partition.groups())),
          groups_in_doubt_(active_kernels().projection->find_doubts(
              z, partition.first_rows(), partition.groups(), means, columns_)) {}

    [[nodiscard]] bool are_few() const {
        return groups_in_doubt_ >= 0 && groups_in_doubt_ <= partition_.groups() / 2;
    }

    /// Asks the other rows, and finds the offsets of the means for which none vouches.
    void settle(Matrix z, const double* means, Workspace& workspace) {
        width_ = z.columns;
        offsets_ = workspace.zeros<double>(partition_.groups() * width_);
        for_each_entry([=, this](Index row, Code group, int column) {
            const Index at = group * width_ + column;
            const double deviation = entry(z, row, column) - means[at];
            offsets_[at] += deviation;
            if (kernels::most_level_per_deviation * std::abs(deviation) >= std::abs(means[at]))
                clear(group, column);
        });
        // A singleton's mean is exact, and so is that of a dummy which is 1 throughout its group.
        for (Code group = 0; groups_in_doubt_ > 0 && group < partition_.groups(); ++group) {
            for_each_column(group, [&](int column) {
                double& offset = offsets_[group * width_ + column];
                offset /= static_cast<double>(partition_.sizes()[group]);
                if (offset == 0) clear(group, column);
            });
        }
    }

    void subtract_offsets(MutableMatrix out) {
        for_each_entry([=, this](Index row, Code group, int column) {
            entry(out, row, column) -= offsets_[group * width_ + column];
        });
    }

private:
    template <class Visitor>
    void for_each_column(Code group, const Visitor& visit) {
        for (ColumnSet rest = columns_[group]; rest != 0; rest &= rest - 1)
            visit(std::countr_zero(rest));
    }

    /// Calls visit(row, group, column) for the entries in doubt, from the last row, while any are.
    template <class Visitor>
    void for_each_entry(const Visitor& visit) {
        constexpr Index block = 128;
        std::array<Index, block> rows;  // NOLINT(*-member-init): written before it is read.
        const Code* codes = partition_.codes();
        for (Index end = partition_.rows(); end > 0 && groups_in_doubt_ > 0; end -= block) {
            // The rows are listed first, since a branch on each would be random.
            Index count = 0;
            for (Index row = std::max<Index>(end - block, 0); row < end; ++row) {
                rows[count] = row;
                count += columns_[codes[row]] != 0 ? 1 : 0;
            }
            for (Index at = 0; at < count; ++at) {
                const Code group = codes[rows[at]];
                for_each_column(group, [&](int column) { visit(rows[at], group, column); });
            }
        }
    }

    void clear(Code group, int column) {
        columns_[group] &= ~(ColumnSet{1} << column);
        groups_in_doubt_ -= columns_[group] == 0 ? 1 : 0;
    }

    const Partition& partition_;
    ColumnSet* columns_;
    Index groups_in_doubt_;
    Index width_ = 0;
    double* offsets_ = nullptr;
};

}  // namespace

bool suits_plain_means(Matrix z, const Partition& partition) {
    if (z.dtype == Dtype::float32) return z.rows <= Index{1} << 29;
    // Checking the means costs more than it saves if their table is in the cache anyway, or if
    // each has few rows.
    constexpr Index least_means = 1 << 14;
    constexpr Index least_rows_per_group = 24;
    const Index groups = partition.groups();
    if (groups * z.columns < least_means || z.rows < least_rows_per_group * groups ||
        z.columns > std::numeric_limits<ColumnSet>::digits)
        return false;

    // Rows from all over the data, each beside the first of its group.
    constexpr int pairs = 8;
    std::array<std::array<Index, 2>, pairs> sample{};
    for (int at = 0; at < pairs; ++at) {
        const Index row = z.rows / pairs * (at + 1) - 1;
        sample[at] = {row, partition.first_rows()[partition.codes()[row]]};
    }
    for (Index column = 0; column < z.columns; ++column) {
        double levels = 0;
        double gaps = 0;
        for (const auto [row, first] : sample) {
            const double a = entry(z, row, column);
            const double b = entry(z, first, column);
            // Such a column is likely to be constant in many groups.
            if (a == b && a != 0 && row != first) return false;
            levels += std::abs(a + b) / 2;
            gaps += std::abs(a - b);
        }
        if (!(levels <= 2 * gaps)) return false;
    }
    return true;
}

bool try_plain_means(Matrix z, const Partition& partition, MutableMatrix out,
                     Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    const double* means = find_means(z, partition, workspace);
    const auto subtract_means = [&] {
        const auto write = [&](Matrix rows, kernels::Walk walk, MutableMatrix to) {
            active_kernels().projection->subtract_plainly(rows, walk, means, to);
        };
        for_each_stretch(z, plan_walk(z, partition, 1, out), out, write);
    };
    if (z.dtype == Dtype::float32) {
        subtract_means();
        return true;
    }
    Doubts doubts(z, partition, means, workspace);
    if (!doubts.are_few()) return false;
    doubts.settle(z, means, workspace);
    subtract_means();
    doubts.subtract_offsets(out);
    return true;
}

void write_plain_means(Matrix z, const Partition& partition, MutableMatrix out,
                       Workspace& workspace) {
    const Workspace::Scope scope(workspace);
    const double* means = find_means(z, partition, workspace);
    const auto write = [&](Index count, const double* from, Index first, Index stride) {
        float* to = static_cast<float*>(out.data) + first;
        for (Index at = 0; at < count; ++at) to[at * stride] = static_cast<float>(from[at]);
    };
    if (out.has_adjacent_columns() && out.row_stride == out.columns) {
        return write(out.rows * out.columns, means, 0, 1);
    }
    for (Index row = 0; row < out.rows; ++row) {
        write(out.columns, means + row * out.columns, row * out.row_stride, out.column_stride);
    }
}

}  // namespace partialmin
