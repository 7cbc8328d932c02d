// Whether two views share memory.
#pragma once

#include <algorithm>
#include <array>

#include "base/views.hpp"

namespace partialmin {

/// The first address, and the one after the last.
inline std::array<Index, 2> span_of(const Matrix& view) {
    const auto start = reinterpret_cast<Index>(view.data);
    if (view.rows == 0 || view.columns == 0) return {start, start};
    const Index down = (view.rows - 1) * view.row_stride;
    const Index across = (view.columns - 1) * view.column_stride;
    const Index back = std::min<Index>(down, 0) + std::min<Index>(across, 0);
    const Index forth = std::max<Index>(down, 0) + std::max<Index>(across, 0) + 1;
    return {start + back * item_size(view.dtype), start + forth * item_size(view.dtype)};
}

/// A vector of bytes that covers the first `count` matrices.
inline Matrix hull_of(const MatrixStack& stack, Index count) {
    if (count == 0) return {};
    const auto [first_begin, first_end] = span_of(stack.first);
    const auto [last_begin, last_end] = span_of(stack[count - 1]);
    const Index begin = std::min(first_begin, last_begin);
    const char* start = static_cast<const char*>(stack.first.data) +
                        (begin - reinterpret_cast<Index>(stack.first.data));
    return as_column({start, Dtype::uint8}, std::max(first_end, last_end) - begin);
}

inline bool may_overlap(const Matrix& a, const Matrix& b) {
    const auto [a_begin, a_end] = span_of(a);
    const auto [b_begin, b_end] = span_of(b);
    return std::max(a_begin, b_begin) < std::min(a_end, b_end);
}

/// Requires that an axis of one entry has stride 1.
inline bool is_same_view(const Matrix& a, const Matrix& b) {
    return a.data == b.data && a.dtype == b.dtype && a.rows == b.rows && a.columns == b.columns &&
           a.row_stride == b.row_stride && a.column_stride == b.column_stride;
}

}  // namespace partialmin
