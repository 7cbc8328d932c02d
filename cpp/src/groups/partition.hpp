// Rows sorted into groups: the prepared form of a vector of labels.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/views.hpp"

namespace partialmin {

struct TextReader;

/// Immutable once built, and always consistent, so kernels index with it unchecked.
class Partition {
public:
    /// Numbers the distinct labels in rising order. Labels are int32, int64 or float64.
    /// Memory follows the rows, not the size of the labels. Empty if a label is not finite.
    static std::optional<Partition> factorize(Numbers labels, Index rows);

    /// Numbers the distinct texts in the order of their bytes. Empty if the reader fails.
    static std::optional<Partition> factorize_text(const TextReader& reader, Index rows);

    /// Codes are int32 or int64. Empty unless all lie in [0, groups).
    static std::optional<Partition> from_codes(Numbers codes, Index rows, Index groups);

    /// Empty unless the groups + 1 offsets start at 0 and never fall.
    static std::optional<Partition> from_offsets(const Index* offsets, Index groups);

    [[nodiscard]] Index rows() const { return rows_; }
    [[nodiscard]] Index groups() const { return static_cast<Index>(sizes_.size()); }
    [[nodiscard]] const Code* codes() const { return codes_.get(); }
    [[nodiscard]] const Index* sizes() const { return sizes_.data(); }

    /// Each group's first row, or -1 if it is empty.
    [[nodiscard]] const Index* first_rows() const { return first_rows_.data(); }

    /// Where each group starts, then rows(). Null unless the rows are in group order.
    [[nodiscard]] const Index* offsets() const {
        return offsets_.empty() ? nullptr : offsets_.data();
    }

private:
    explicit Partition(Index rows);

    /// Requires valid offsets.
    explicit Partition(std::vector<Index> offsets);

    template <class Keys>
    bool number_by_table(const Keys& keys, Index lowest, Index groups);
    template <class Keys>
    bool number_by_hash(const Keys& keys);
    void drop_empty_groups();
    void renumber(const std::vector<Code>& new_codes, Index groups);
    void count_sizes(Index groups);
    void locate_groups();

    Index rows_;
    std::unique_ptr<Code[]> codes_;  // NOLINT(*-avoid-c-arrays): a vector would zero it first.
    std::vector<Index> sizes_;
    std::vector<Index> first_rows_;
    std::vector<Index> offsets_;
};

}  // namespace partialmin
