// Segment operations on all the columns of a matrix at once, with the rows in any order.
//
// A block of rows is read as one flat run of values, and their segments' levels are spread into a
// run that lines up with it. So the arithmetic fills its vectors whatever the number of columns,
// and is compiled once for them all. The formulas of the softmax family are in segment_ops.hpp.
#include "kernels/lists/segment_ops.hpp"
#include "kernels/lists/segment_tables.hpp"

namespace partialmin::kernels {
namespace {

template <class Void>
PARTIALMIN_INLINE bool is_flat(const BasicMatrix<Void>& matrix) {
    return matrix.has_adjacent_columns() &&
           (matrix.row_stride == matrix.columns || matrix.rows == 1);
}

/// Writes `lines` lines of `length` adjacent values, reading along them in steps of `stride`.
template <class T>
PARTIALMIN_INLINE void gather_lines(const T* from, Index from_line, Index stride, T* to,
                                    Index to_line, Index lines, Index length) {
    constexpr int width = lanes<T> < 4 ? lanes<T> : 4;
    for (Index line = 0; line < lines; ++line, from += from_line, to += to_line) {
        Index at = 0;
        for (; at + width <= length; at += width) {
            Vec<T, width> values{};
            for (int lane = 0; lane < width; ++lane) values[lane] = from[(at + lane) * stride];
            store(to + at, values);
        }
        for (; at < length; ++at) to[at] = from[at * stride];
    }
}

void copy_matrix(Matrix from, MutableMatrix to) {
    with_float_type(from.dtype, [&]<class T>(T) {
        const auto* source = static_cast<const T*>(from.data);
        auto* target = static_cast<T*>(to.data);
        if (is_flat(from) && is_flat(to)) {
            copy(target, source, to.rows * to.columns);
        } else if (to.row_stride == 1) {
            gather_lines(source, from.column_stride, from.row_stride, target, to.column_stride,
                         to.columns, to.rows);
        } else if (from.column_stride == 1 && to.column_stride == 1 && to.columns >= lanes<T>) {
            for (Index row = 0; row < to.rows; ++row) {
                prefetch_values(source, (row + 8) * from.row_stride, to.columns);
                prefetch_values(target, (row + 8) * to.row_stride, to.columns);
                copy(target + row * to.row_stride, source + row * from.row_stride, to.columns);
            }
        } else {
            gather_lines(source, from.row_stride, from.column_stride, target, to.row_stride,
                         to.rows, to.columns);
        }
    });
}

/// Some rows of any matrix as a flat run: where they lie if they are one, and otherwise a copy.
template <class T>
class FlatRun {
public:
    const T* read(Matrix rows) {
        if (is_flat(rows)) return static_cast<const T*>(rows.data);
        copy_matrix(rows, {values_, rows.dtype, rows.rows, rows.columns, rows.columns, 1});
        return values_;
    }

    /// Where to write the rows, before `commit`.
    T* open(MutableMatrix rows) { return is_flat(rows) ? static_cast<T*>(rows.data) : values_; }

    void commit(MutableMatrix rows) {
        if (is_flat(rows)) return;
        copy_matrix({values_, rows.dtype, rows.rows, rows.columns, rows.columns, 1}, rows);
    }

private:
    alignas(cache_line) T values_[column_block];
};

/// A block of a pass's rows.
struct Block {
    Index first;
    Index rows;
    Index values;

    template <class Void>
    [[nodiscard]] PARTIALMIN_INLINE BasicMatrix<Void> of(BasicMatrix<Void> matrix) const {
        return matrix.block(first, 0, rows, matrix.columns);
    }
};

template <class Visitor>
PARTIALMIN_INLINE void for_each_block(const ColumnPass& pass, const Visitor& visit) {
    const Index columns = pass.problem.x.columns;
    const Index height = column_block / columns;
    for (Index first = pass.first_row; first < pass.last_row; first += height) {
        const Index rows = min(height, pass.last_row - first);
        visit(Block{first, rows, rows * columns});
    }
}

/// Calls visit(position, lanes in use) for the vectors that cover `count` values.
template <class T, class Visitor>
PARTIALMIN_INLINE void for_each_vector(Index count, const Visitor& visit) {
    Index at = 0;
    for (; at + lanes<T> <= count; at += lanes<T>) visit(at, lanes<T>);
    if (at < count) visit(at, static_cast<int>(count - at));
}

/// Has the same position of the next block arrive during this block's arithmetic.
template <class T>
PARTIALMIN_INLINE void prefetch_next_block(const T* position) {
    prefetch<2>(position, column_block * Index{sizeof(T)});
}

void find_peaks(const ColumnPass& pass) {
    with_float_type(pass.problem.x.dtype, [&]<class T>(T) {
        // From a finite peak, a segment of only -inf has gaps of -inf and not of NaN.
        const Vec<T> lowest = splat(pass.problem.op == ColumnOp::max ? -infinity<T> : -largest<T>);
        auto* peaks = static_cast<T*>(pass.levels);
        const Index entries = pass.segments * pass.problem.x.columns;
        for (Index at = 0; at < entries; at += lanes<T>) store(peaks + at, lowest);
        FlatRun<T> x;
        for_each_block(pass, [&](Block block) {
            fold<Highest>(pass, block.first, block.rows, x.read(block.of(pass.problem.x)), peaks);
        });
    });
}

void merge_peaks(Dtype dtype, const void* all_others, Index count, void* all_peaks) {
    with_float_type(dtype, [&]<class T>(T) {
        const auto* others = static_cast<const T*>(all_others);
        auto* peaks = static_cast<T*>(all_peaks);
        for (Index at = 0; at < count; at += lanes<T>) {
            store(peaks + at, Highest::combine(load(peaks + at), load(others + at)));
        }
    });
}

/// Calls body(Op{}) with the formulas of an op of the softmax family.
template <class Body>
PARTIALMIN_INLINE void with_formulas(ColumnOp op, const Body& body) {
    if (op == ColumnOp::logsumexp) return body(LogSumExp{});
    if (op == ColumnOp::softmax) return body(Softmax{});
    body(LogSoftmax{});
}

template <class T, class Op>
void add_exponentials(const ColumnPass& pass) {
    FlatRun<T> x;
    FlatRun<T> out;
    alignas(cache_line) T parts[Op::sums][column_block];
    T* peaks = parts[0];
    for_each_block(pass, [&](Block block) {
        const T* scores = x.read(block.of(pass.problem.x));
        T* kept = Op::emits ? out.open(block.of(pass.problem.out)) : nullptr;
        spread_levels(pass, block.first, block.rows, peaks);
        for_each_vector<T>(block.values, [&](Index at, int count) __attribute__((always_inline)) {
            prefetch_next_block(scores + at);
            const Item<Vec<T>> item{load_first(scores + at, count), {}, {}, {}};
            const auto term = term_of(item, load_first(peaks + at, count), false);
            const auto contributions = Op::contribute(item, term);
            for (int k = 0; k < Op::sums; ++k) store(parts[k] + at, contributions[k]);
            if constexpr (Op::emits) {
                prefetch_next_block(kept + at);
                store_first(kept + at, Op::keep(term), count);
            }
        });
        if constexpr (Op::emits) out.commit(block.of(pass.problem.out));
        for (int k = 0; k < Op::sums; ++k) {
            fold<Total>(pass, block.first, block.rows, parts[k], pass.sums + k * pass.sums_stride);
        }
    });
}

/// Adds up x, upstream or their product.
template <class T>
void add_values(const ColumnPass& pass) {
    const ColumnProblem& problem = pass.problem;
    FlatRun<T> summed;
    FlatRun<T> x;
    alignas(cache_line) T products[column_block];
    for_each_block(pass, [&](Block block) {
        const T* values =
            summed.read(block.of(reads_upstream(problem.op) ? problem.upstream : problem.x));
        if (problem.op == ColumnOp::softmax_backward) {
            const T* weights = x.read(block.of(problem.x));
            for_each_vector<T>(block.values, [&](Index at, int count) {
                prefetch_next_block(weights + at);
                prefetch_next_block(values + at);
                store(products + at,
                      load_first(weights + at, count) * load_first(values + at, count));
            });
            values = products;
        }
        fold<Total>(pass, block.first, block.rows, values, pass.sums);
    });
}

void add_terms(const ColumnPass& pass) {
    const ColumnOp op = pass.problem.op;
    const Index entries = pass.segments * pass.problem.x.columns + table_slack;
    for (int k = 0; k < sums_of(op); ++k) {
        std::memset(pass.sums + k * pass.sums_stride, 0, entries * sizeof(double));
    }
    with_float_type(pass.problem.x.dtype, [&]<class T>(T) {
        if (!needs_peaks(op)) return add_values<T>(pass);
        with_formulas(op, [&]<class Op>(Op) { add_exponentials<T, Op>(pass); });
    });
}

/// A vector of sums, rounded to T.
template <class T>
PARTIALMIN_INLINE Vec<T> load_sums(const double* sums) {
    return [&]<int... Lane>(std::integer_sequence<int, Lane...>) {
        return Vec<T>{static_cast<T>(sums[Lane])...};
    }(std::make_integer_sequence<int, lanes<T>>{});
}

template <class T, class Op>
void finish_exponentials(const ColumnPass& pass, Index entries, T* results) {
    const auto* peaks = static_cast<const T*>(pass.levels);
    for_each_vector<T>(entries, [&](Index at, int count) __attribute__((always_inline)) {
        Array<Vec<T>, Op::sums> sums;
        for (int k = 0; k < Op::sums; ++k) {
            sums[k] = load_sums<T>(pass.sums + k * pass.sums_stride + at);
        }
        const auto finished = Op::finish(load(peaks + at), sums, Vec<T>{});
        store_first(results + at, Op::emits ? finished.constants[0] : finished.value, count);
    });
}

void finish(const ColumnPass& pass) {
    const ColumnOp op = pass.problem.op;
    const Index columns = pass.problem.x.columns;
    const Index entries = pass.segments * columns;
    const MutableMatrix out =
        answers_per_row(op) ? MutableMatrix{}
                            : pass.problem.out.block(pass.first_segment, 0, pass.segments, columns);
    const bool is_direct = !answers_per_row(op) && op != ColumnOp::max && is_flat(out);
    with_float_type(pass.problem.x.dtype, [&]<class T>(T) {
        auto* results = static_cast<T*>(is_direct ? out.data : pass.levels);
        if (!needs_peaks(op)) {
            for (Index at = 0; at < entries; ++at) results[at] = static_cast<T>(pass.sums[at]);
        } else if (op != ColumnOp::max) {
            with_formulas(
                op, [&]<class Op>(Op) { finish_exponentials<T, Op>(pass, entries, results); });
        }
    });
    if (answers_per_row(op) || is_direct) return;
    copy_matrix({pass.levels, out.dtype, pass.segments, columns, columns, 1}, out);
}

/// Writes formula(entry of `first`, entry of `second`, level) to each entry of `out`.
template <class T, bool ReadsSecond, class Formula>
void emit_by(const ColumnPass& pass, Matrix first, Matrix second, const Formula& formula) {
    FlatRun<T> first_run;
    FlatRun<T> second_run;
    FlatRun<T> out;
    alignas(cache_line) T levels[column_block];
    for_each_block(pass, [&](Block block) {
        const T* a = first_run.read(block.of(first));
        const T* b = ReadsSecond ? second_run.read(block.of(second)) : a;
        T* results = out.open(block.of(pass.problem.out));
        spread_levels(pass, block.first, block.rows, levels);
        for_each_vector<T>(block.values, [&](Index at, int count) __attribute__((always_inline)) {
            prefetch_next_block(a + at);
            if constexpr (ReadsSecond) {
                prefetch_next_block(b + at);
                prefetch_next_block(results + at);
            }
            const Vec<T> result = formula(load_first(a + at, count), load_first(b + at, count),
                                          load_first(levels + at, count));
            store_first(results + at, result, count);
        });
        out.commit(block.of(pass.problem.out));
    });
}

void emit(const ColumnPass& pass) {
    const ColumnOp op = pass.problem.op;
    const Matrix& x = pass.problem.x;
    const Matrix& upstream = pass.problem.upstream;
    const MutableMatrix& out = pass.problem.out;
    const Matrix kept{out.data,    out.dtype,      out.rows,
                      out.columns, out.row_stride, out.column_stride};
    with_float_type(x.dtype, [&]<class T>(T) {
        using V = Vec<T>;
        if (op == ColumnOp::softmax) {
            emit_by<T, false>(pass, kept, {}, [](V term, V, V level) {
                return Softmax::emit<V>(term, Item<V>{}, {level});
            });
        } else if (op == ColumnOp::log_softmax) {
            emit_by<T, false>(pass, kept, {}, [](V gap, V, V level) {
                return LogSoftmax::emit<V>(gap, Item<V>{}, {level});
            });
        } else if (op == ColumnOp::softmax_backward) {
            emit_by<T, true>(pass, x, upstream, [](V p, V g, V sum) { return p * (g - sum); });
        } else {
            emit_by<T, true>(pass, x, upstream,
                             [](V log_p, V g, V sum) { return g - exp(log_p) * sum; });
        }
    });
}

}  // namespace

constinit const SegmentColumns PARTIALMIN_ISA::segment_columns = {
    find_peaks, merge_peaks, add_terms, finish, emit, copy_matrix};

}  // namespace partialmin::kernels
