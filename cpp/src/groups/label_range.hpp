// Integer labels that lie so close together that they can index a table as they are.
//
// Unlike a Partition this counts nothing, so it does not know which of the labels occur.
#pragma once

#include <optional>

#include "base/workspace.hpp"

namespace partialmin {

class LabelRange {
public:
    /// Empty unless the labels are int32 or int64, and a table of their range is small beside
    /// the rows, even if most of it should stay empty.
    static std::optional<LabelRange> of(Numbers labels, Index rows);

    /// The number of integers in the range.
    [[nodiscard]] Index size() const { return size_; }
    [[nodiscard]] Index label_of(Index code) const { return lowest_ + code; }

    /// Each row's place in the range.
    [[nodiscard]] const Code* codes(Workspace& workspace) const;

private:
    LabelRange(Numbers labels, Index rows, Index lowest, Index size)
        : labels_(labels), rows_(rows), lowest_(lowest), size_(size) {}

    Numbers labels_;
    Index rows_;
    Index lowest_;
    Index size_;
};

}  // namespace partialmin
