// The Gram matrices of several problems, one in each lane of a vector.
//
// A band of rows at a time is transposed, so that each entry of [A b] is one vector. Every product
// then fills all the lanes, whatever the number of columns.
#include "kernels/base/packing.hpp"
#include "kernels/nnls/batch_table.hpp"

namespace partialmin::kernels {
namespace {

/// The side of a square of sums that fits in the registers, beside its factors.
constexpr int side = 3;

/// A column of a band.
struct Column {
    Doubles* first;
    Index stride;
};

/// Fetches a stretch of memory a few lines at a time, so that the arithmetic hides the wait.
struct Prefetcher {
    const void* base;
    Index at;
    Index end;

    PARTIALMIN_INLINE void advance() {
        if (at >= end) return;
        prefetch<2>(base, at);
        prefetch<2>(base, at + cache_line);
        at += 2 * cache_line;
    }
};

/// Lane i of entries[j] becomes number j of problem i. The problems are `apart` elements apart.
void interleave(Numbers numbers, Index count, Index problems, Index apart, Doubles* entries) {
    pack({numbers.data, numbers.dtype, count, problems, numbers.stride, apart},
         {reinterpret_cast<double*>(entries), count, problems, step});
}

/// Interleaves bands like `a`, and says where each of their columns went.
void interleave(Matrix a, Index problems, Index apart, Doubles* entries, Column* columns) {
    const bool by_rows = a.column_stride == 1 && a.row_stride == a.columns;
    if (by_rows) interleave(a.row(0), a.rows * a.columns, problems, apart, entries);
    for (Index j = 0; j < a.columns; ++j) {
        columns[j] = by_rows ? Column{entries + j, a.columns} : Column{entries + j * a.rows, 1};
        if (!by_rows) interleave(a.column(j), a.rows, problems, apart, columns[j].first);
    }
}

/// Adds the products of `side` columns from `top` with as many from `left`, within the triangle.
template <bool OnDiagonal>
void add_square(const Column* columns, Index width, Index rows, Index top, Index left,
                Doubles* gram, Prefetcher& next) {
    Doubles sums[side][side] = {};
    Prefetcher ahead = next;
    for (Index row = 0; row < rows; ++row) {
        ahead.advance();
        const auto entry = [&](Index j) { return columns[j].first[row * columns[j].stride]; };
#pragma GCC unroll 3
        for (int i = 0; i < side; ++i) {
#pragma GCC unroll 3
            for (int j = 0; j < side; ++j) {
                if (OnDiagonal && j > i) continue;
                sums[i][j] =
                    mul_add(entry(top + i), entry((OnDiagonal ? top : left) + j), sums[i][j]);
            }
        }
    }
    next = ahead;
#pragma GCC unroll 3
    for (int i = 0; i < side; ++i) {
#pragma GCC unroll 3
        for (int j = 0; j < side; ++j) {
            if (top + i >= width || (OnDiagonal && j > i)) continue;
            gram[(top + i) * (top + i + 1) / 2 + left + j] += sums[i][j];
        }
    }
}

}  // namespace

void PARTIALMIN_ISA::find_lane_grams(const LaneRows& data, const LaneProblems& problems,
                                     Workspace& workspace) {
    const Matrix a = data.a.first;
    const Index count = data.targets.rows;
    const Index width = a.columns + 1;
    const Index height = min(a.rows, padded(256 / width));  // So that a band stays in the cache.
    auto* band = workspace.take<Doubles>(height * (width + 1));
    if (count < step) std::memset(band, 0, height * (width + 1) * sizeof(Doubles));
    Doubles* targets = band + height * a.columns;
    Doubles* weights = targets + height;
    // The last square may go past b, and reads it again.
    auto* columns = workspace.take<Column>(width + side);
    for (Index j = a.columns; j < width + side; ++j) columns[j] = {targets, 1};

    auto* gram = reinterpret_cast<Doubles*>(problems.gram);
    for (Index at = 0; at < width * (width + 1) / 2; ++at) gram[at] = Doubles{};
    const Index bytes = step * data.a.stride * item_size(a.dtype);
    Prefetcher next{a.data, bytes, 2 * bytes};
    for (Index first = 0; first < a.rows; first += height) {
        const Index rows = min(height, a.rows - first);
        interleave(a.block(first, 0, rows, a.columns), count, data.a.stride, band, columns);
        interleave(data.targets.row(0).skip(first), rows, count, data.targets.row_stride, targets);
        if (data.weights.data != nullptr) {
            interleave(data.weights.row(0).skip(first), rows, count, data.weights.row_stride,
                       weights);
            for (Index row = 0; row < rows; ++row) {
                const Doubles root = sqrt(weights[row]);
                for (Index j = 0; j < width; ++j) columns[j].first[row * columns[j].stride] *= root;
            }
        }
        for (Index top = 0; top < width; top += side) {
            for (Index left = 0; left < top; left += side) {
                add_square<false>(columns, width, rows, top, left, gram, next);
            }
            add_square<true>(columns, width, rows, top, top, gram, next);
        }
    }
}

}  // namespace partialmin::kernels
