#include "groups/label_range.hpp"

#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"
#include "kernels/groups/table.hpp"

namespace partialmin {
namespace {

/// The highest label less the lowest, which may not fit an Index.
std::uint64_t span_of(kernels::Extent extent) {
    return static_cast<std::uint64_t>(extent.highest) - static_cast<std::uint64_t>(extent.lowest);
}

}  // namespace

std::optional<LabelRange> LabelRange::of(Numbers labels, Index rows) {
    if (!labels.are_ids() || rows == 0) return {};
    const kernels::Scans& scans = *active_kernels().scans;
    const Index widest = std::min<Index>(rows / 16 + 256, std::numeric_limits<Code>::max());
    // Labels that lie far apart mostly show it at once.
    kernels::Extent all = scans.integer_extent(labels, std::min<Index>(rows, 16));
    if (std::cmp_greater_equal(span_of(all), widest)) return {};

    std::mutex mutex;
    const int parts = parts_for(rows / 2);
    parallel_for(parts, [&](int part) {
        const Range own = share(rows, part, parts);
        const kernels::Extent extent = scans.integer_extent(labels.skip(own.begin), own.size());
        const std::scoped_lock lock(mutex);
        all = {std::min(all.lowest, extent.lowest), std::max(all.highest, extent.highest)};
    });
    if (std::cmp_greater_equal(span_of(all), widest)) return {};
    return LabelRange(labels, rows, all.lowest, static_cast<Index>(span_of(all)) + 1);
}

const Code* LabelRange::codes(Workspace& workspace) const {
    auto* codes = workspace.take<Code>(rows_ + lookahead);
    const int parts = parts_for(rows_ / 2);
    parallel_for(parts, [&](int part) {
        const Range own = share(rows_, part, parts);
        active_kernels().projection->to_codes(labels_.skip(own.begin), own.size(), lowest_,
                                              static_cast<Code>(size_ - 1), codes + own.begin);
    });
    std::fill_n(codes + rows_, lookahead, 0);
    return codes;
}

}  // namespace partialmin
