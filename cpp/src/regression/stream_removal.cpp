// Rows that the caller takes out of a stream, or brings over from another.
#include <algorithm>
#include <numeric>
#include <utility>

#include "regression/stream.hpp"

namespace partialmin {

/// Plays the removal through on copies of the groups, one group at a time.
Refusal Stream::check_removal(const StreamRows& rows, Workspace& workspace) const {
    const Index count = rows.z.rows;
    auto* order = workspace.take<Index>(count);
    std::iota(order, order + count, 0);
    std::ranges::sort(order, order + count, {}, [&](Index at) { return id_at(rows.keys, at); });
    for (Index next = 0; next < count;) {
        const Index at = summary_.groups.find(id_at(rows.keys, order[next]));
        if (at == GroupTable::absent) return Refusal::unknown_group;
        LiveGroup group = summary_.groups[at];
        // Weights that were rounded to float32 on the way still match.
        const double slack = 1e-6 * group.weight.high + 1e-15 * group.turnover;
        for (; next < count && id_at(rows.keys, order[next]) == group.key; ++next) {
            const double weight = weight_at(rows, order[next]);
            --group.rows;
            group.weighted_rows -= weight > 0 ? 1 : 0;
            group.weight = group.weight - Wide<double>{weight};
        }
        if (group.rows < 0) return Refusal::unknown_group;
        const double left = group.weight.high;
        if (group.weighted_rows < 0 || group.weighted_rows > group.rows || left < -slack ||
            (group.weighted_rows == 0 && left > slack)) {
            return Refusal::wrong_weight;
        }
    }
    return Refusal::none;
}

Refusal Stream::remove(const StreamRows& rows, Workspace& workspace) {
    if (forgets()) return Refusal::forgetful;
    auto* row = workspace.take<double>(width());
    Refusal refusal = check_rows(rows, row);
    if (refusal == Refusal::none) refusal = check_removal(rows, workspace);
    if (refusal != Refusal::none) return refusal;
    if (dwarfs_a_copy(rows.z.rows)) {
        Stream draft = begin_draft();
        draft.remove_rows(rows, row);
        commit(std::move(draft));
    } else {
        remove_rows(rows, row);
    }
    return Refusal::none;
}

void Stream::remove_rows(const StreamRows& rows, double* row) {
    for (Index at = 0; at < rows.z.rows; ++at) {
        allow_interrupt(at);
        read_row(rows, at, row);
        has_spoiled_mean_ |= !remove_row(id_at(rows.keys, at), row, weight_at(rows, at));
    }
    if (rows_ == 0) {
        summary_.scatter.clear();
        has_spoiled_mean_ = false;
    }
    summary_.groups.shrink();
}

Refusal Stream::merge(const Stream& other) {
    if (forgets() || other.forgets()) return Refusal::forgetful;
    if (other.features() != features()) return Refusal::other_width;
    const std::vector<Index> its_groups = other.live_positions();
    summary_.groups.reserve(summary_.groups.size() + std::ssize(its_groups));
    summary_.merge(other.summary_, its_groups);
    rows_ += other.rows_;
    has_spoiled_mean_ |= other.has_spoiled_mean_;
    return Refusal::none;
}

}  // namespace partialmin
