// The passes of a segment operation on the columns of a matrix.
//
// Each segment has a row in two kinds of table, as wide as the matrix. The `levels`, of the
// matrix's type, hold its peaks at first and then its results, or what its rows' results need.
// The `sums` are doubles. All tables go on for `table_slack` more entries.
#pragma once

#include "base/views.hpp"
#include "kernels/table.hpp"

namespace partialmin {

/// The order is that of ColumnOp in _base/_exchange.py.
enum class ColumnOp : std::uint8_t {
    sum,
    max,
    logsumexp,
    softmax,
    log_softmax,
    softmax_backward,      ///< x (upstream - sum(x upstream))
    log_softmax_backward,  ///< upstream - exp(x) sum(upstream)
};

PARTIALMIN_INLINE constexpr bool answers_per_row(ColumnOp op) {
    return op >= ColumnOp::softmax;
}

PARTIALMIN_INLINE constexpr bool reads_upstream(ColumnOp op) {
    return op >= ColumnOp::softmax_backward;
}

PARTIALMIN_INLINE constexpr bool needs_peaks(ColumnOp op) {
    return op != ColumnOp::sum && !reads_upstream(op);
}

PARTIALMIN_INLINE constexpr int sums_of(ColumnOp op) {
    if (op == ColumnOp::max) return 0;
    return op == ColumnOp::logsumexp || op == ColumnOp::log_softmax ? 2 : 1;
}

/// The matrices have one float type. The inputs have any layout, and `out` is in C or Fortran
/// order.
struct ColumnProblem {
    ColumnOp op = ColumnOp::sum;
    Matrix x;
    Matrix upstream;    ///< Has no data unless the op reads it.
    MutableMatrix out;  ///< A row for each segment or for each row. In the second case it may be x.
};

namespace kernels {

/// The kernels take so many entries at a time, and no more columns than that.
constexpr Index column_block = 2048;
constexpr Index table_slack = 16;

/// Some rows of a problem, and the tables of their segments.
struct ColumnPass {
    ColumnProblem problem;
    const Code* codes = nullptr;
    const Index* offsets = nullptr;  ///< Null unless the rows are in segment order.
    Index first_row = 0;
    Index last_row = 0;

    Index first_segment = 0;  ///< The one whose row is the first in the tables.
    Index segments = 0;
    void* levels = nullptr;
    double* sums = nullptr;
    Index sums_stride = 0;  ///< From one table of sums to the next.
};

struct SegmentColumns {
    /// Sets the levels to the peaks of the pass's rows.
    void (*find_peaks)(const ColumnPass&);

    /// Raises `count` peaks to the `others`.
    void (*merge_peaks)(Dtype, const void* others, Index count, void* peaks);

    /// Sets the sums. May leave something in `out` for `emit`.
    void (*add_terms)(const ColumnPass&);

    /// Turns peaks and sums into the final levels, and writes an answer for each segment.
    void (*finish)(const ColumnPass&);

    /// Writes an answer for each row.
    void (*emit)(const ColumnPass&);

    /// Between matrices of one shape and type. `to` has a stride of 1 along its rows or columns.
    void (*copy)(Matrix from, MutableMatrix to);
};

}  // namespace kernels
}  // namespace partialmin
