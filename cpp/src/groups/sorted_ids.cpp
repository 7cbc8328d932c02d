#include "groups/sorted_ids.hpp"

#include <algorithm>
#include <array>

#include "base/dispatch.hpp"

namespace partialmin {

std::optional<std::vector<Index>> offsets_of_sorted(Numbers ids, Index rows) {
    if (rows == 0 || !ids.are_ids() || ids.stride != 1) return {};
    constexpr Index stretch = 2048;
    std::array<Index, stretch + 8> rises;
    std::vector<Index> offsets;
    for (Index first = 0; first < rows; first += stretch) {
        const Index last = std::min(first + stretch, rows);
        const Index found =
            active_kernels().scans->find_rises(ids, std::max<Index>(first, 1), last, rises.data());
        if (found < 0) return {};
        if (first == 0) {
            // The first stretch foretells the rest, which usually spares a move.
            offsets.reserve(std::min(rows, (found + found / 4 + 1) * (rows / stretch + 1)) + 1);
            offsets.push_back(0);
        }
        offsets.insert(offsets.end(), rises.begin(), rises.begin() + found);
    }
    offsets.push_back(rows);
    return offsets;
}

}  // namespace partialmin
