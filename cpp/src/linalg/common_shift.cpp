#include "linalg/common_shift.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <utility>

#include "base/values.hpp"

namespace partialmin {
namespace {

/// How many times its squares within the groups a column's squares about the shift may be.
/// The target's error reaches the coefficients only as its square root.
constexpr double most_cancelled_of_a = 64;
constexpr double most_cancelled_of_b = 512;

/// Fewer rows do not repay the sample.
constexpr Index least_rows = 256;

/// A few rows from all over the data, and as many pairs of rows that share a group.
class Sample {
public:
    /// Empty if the groups have too few rows.
    static std::optional<Sample> draw(const kernels::Rows& rows, Workspace& workspace) {
        const Workspace::Scope scope(workspace);
        Sample sample{};
        auto* after_last = workspace.zeros<Index>(rows.groups);
        int found = 0;
        for (Index row = 0; row < rows.a.rows && found < size; ++row) {
            const Index earlier = std::exchange(after_last[rows.codes[row]], row + 1) - 1;
            sample.earlier_[found] = earlier;
            sample.later_[found] = row;
            found += earlier >= 0 ? 1 : 0;
        }
        for (int at = 0; at < size; ++at)
            sample.spaced_[at] = rows.a.rows / (2 * size) * (2 * at + 1);
        return found == size ? std::optional(sample) : std::nullopt;
    }

    /// Sets a shift for each column. False if one seems likely to cancel too much.
    bool find_shifts(Matrix matrix, double most_cancelled, double* shifts) const {
        return matrix.dtype == Dtype::float32 ? find_shifts<float>(matrix, most_cancelled, shifts)
                                              : find_shifts<double>(matrix, most_cancelled, shifts);
    }

    bool find_shifts(Matrix a, const Numbers* apart, double most_cancelled, double* shifts) const {
        if (apart == nullptr) return find_shifts(a, most_cancelled, shifts);
        for (Index at = 0; at < a.columns; ++at) {
            if (!find_shifts(as_column(apart[at], a.rows), most_cancelled, shifts + at))
                return false;
        }
        return true;
    }

private:
    static constexpr int size = 8;

    template <class T>
    bool find_shifts(Matrix matrix, double most_cancelled, double* shifts) const {
        for (Index column = 0; column < matrix.columns; ++column) {
            const T* data = static_cast<const T*>(matrix.data) + column * matrix.column_stride;
            const auto value = [&](Index row) -> double { return data[row * matrix.row_stride]; };
            const auto square = [](double x) { return x * x; };
            double shift = 0;
            for (const Index row : spaced_) shift += value(row) / size;
            double overall = 0;
            double within = 0;
            for (int at = 0; at < size; ++at) {
                overall += square(value(spaced_[at]) - shift);
                within += square(value(earlier_[at]) - value(later_[at])) / 2;
            }
            // So few rows can be wrong by this factor, and a pass in vain costs more than care
            // does.
            constexpr double margin = 3;
            if (!(margin * overall < most_cancelled * within)) return false;
            shifts[column] = shift;
        }
        return true;
    }

    std::array<Index, size> spaced_;
    std::array<Index, size> earlier_;
    std::array<Index, size> later_;
};

bool are_usable(Numbers weights, Index rows, int parts) {
    if (!weights) return true;
    std::atomic<bool> usable = true;
    parallel_for(parts, [&](int part) {
        const Range own = share(rows, part, parts);
        if (!all_non_negative(weights.skip(own.begin), own.size())) usable = false;
    });
    return usable;
}

/// A group's tally follows its sums of A, if their last cache line has room for it.
GroupSums zero_sums(const kernels::Rows& rows, double* shifts, Workspace& workspace) {
    const auto table = [&](double* own_shifts, Index columns) -> kernels::Centres {
        const Index stride = line_friendly_stride(columns);
        return {own_shifts, 0, workspace.zeros<double>(rows.groups * stride), stride};
    };
    const Index width = rows.a.columns;
    const Index tally = tally_size(rows.weights);
    if (width + tally > padded(width)) return {table(shifts, width), table(shifts + width, tally)};
    const kernels::Centres both = table(shifts, width + tally);
    return {both, {shifts + width, 0, both.offsets + width, both.stride}};
}

}  // namespace

Index line_friendly_stride(Index columns) {
    return columns <= 4 ? static_cast<Index>(std::bit_ceil<std::uint64_t>(columns))
                        : (columns + 3) & -4;
}

std::optional<CentredGram> try_common_shift(kernels::Rows& rows, const RowScan& scan,
                                            double* totals, Workspace& workspace) {
    const Index width = rows.a.columns;
    if (rows.a.rows < std::max(least_rows, width + 1)) return {};
    auto* shifts = workspace.take<double>(width + 1);
    const std::optional<Sample> sample = Sample::draw(rows, workspace);
    if (!sample ||
        !sample->find_shifts(rows.a, scan.columns_apart(), most_cancelled_of_a, shifts) ||
        !sample->find_shifts(rows.b, most_cancelled_of_b, shifts + width) ||
        !are_usable(rows.weights, rows.a.rows, scan.parts())) {
        return {};
    }

    auto* sums = workspace.take<GroupSums>(scan.parts());
    for (int part = 0; part < scan.parts(); ++part) sums[part] = zero_sums(rows, shifts, workspace);
    const CentredGram scatter = scan_groups(rows, scan, sums, totals, workspace);

    for (Index j = 0; j <= width; ++j) {
        const double most = j < width ? most_cancelled_of_a : most_cancelled_of_b;
        if (!(scatter.squares[j] <= most * scatter.matrix[j][j])) return {};
    }
    if (rows.weights && std::any_of(totals, totals + rows.groups, is_extreme_total)) return {};
    return scatter;
}

Verdict summarise_about_one_shift(Matrix a, const Numbers* columns_apart, Matrix b,
                                  const Partition& partition, Numbers weights, RowSummary& summary,
                                  Workspace& workspace) {
    kernels::Rows rows{a, b, weights, partition.codes(), partition.groups()};
    RowScan scan(a, PartialCentres::affordable_parts(partition, RowScan::parts_for_rows(a)),
                 workspace);
    if (columns_apart != nullptr) scan.read_from(columns_apart, workspace);
    const auto scatter = try_common_shift(rows, scan, summary.totals, workspace);
    if (!scatter) return Verdict::out_of_range;
    report(rows, *scatter, summary);
    return Verdict::answered;
}

}  // namespace partialmin
