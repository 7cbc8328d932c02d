#include "groups/sorted_ids.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "base/dispatch.hpp"
#include "base/thread_pool.hpp"

namespace partialmin {
namespace {

constexpr Index rising_stretch = 2048;

/// Appends the rows at which the id rises, and keeps room for `foreseen` rows' worth of them.
/// False if an id falls.
bool append_rises(Numbers ids, Range rows, Index foreseen, std::vector<Index>& rises) {
    std::array<Index, rising_stretch + 8> found;
    for (Index first = rows.begin; first < rows.end; first += rising_stretch) {
        const Index last = std::min(first + rising_stretch, rows.end);
        const Index count = active_kernels().scans->find_rises(ids, first, last, found.data());
        if (count < 0) return false;
        if (first == rows.begin) {
            // The first stretch foretells the rest, which usually spares a move.
            const Index expected = (count + count / 4 + 1) * (foreseen / rising_stretch + 1);
            rises.reserve(std::min(foreseen, expected) + 2);
        }
        rises.insert(rises.end(), found.begin(), found.begin() + count);
    }
    return true;
}

}  // namespace

std::optional<std::vector<Index>> offsets_of_sorted(Numbers ids, Index rows) {
    if (rows == 0 || !ids.are_ids() || ids.stride != 1) return {};
    // Shuffled ids show themselves here, before any thread is woken.
    const Index head = std::min(rows, 1 + rising_stretch);
    std::vector<Index> offsets = {0};
    if (!append_rises(ids, {1, head}, rows, offsets)) return {};

    if (const Index left = rows - head; left > 0) {
        const int parts = parts_for(left / 2);
        std::vector<std::vector<Index>> later(parts - 1);
        std::atomic<bool> falls = false;
        parallel_for(parts, [&](int part) {
            const Range own = share(left, part, parts);
            std::vector<Index>& rises = part == 0 ? offsets : later[part - 1];
            const Index foreseen = part == 0 ? 0 : own.size();
            if (!append_rises(ids, {head + own.begin, head + own.end}, foreseen, rises))
                falls = true;
        });
        if (falls) return {};
        for (const auto& rises : later) offsets.insert(offsets.end(), rises.begin(), rises.end());
    }
    offsets.push_back(rows);
    return offsets;
}

}  // namespace partialmin
