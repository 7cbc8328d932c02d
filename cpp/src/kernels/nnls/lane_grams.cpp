// The Gram matrices of several problems, one in each lane of a vector.
//
// Each problem's rows are read where they lie, and its sums stay in registers. Only the finished
// sums are transposed into the lanes. Until then, the squares on the diagonal hold their sums as
// RotatedProducts has them, and the border is the last row of a tile of whole squares.
#include "kernels/base/numbers.hpp"
#include "kernels/base/packing.hpp"
#include "kernels/linalg/narrow_gram.hpp"
#include "kernels/nnls/batch_table.hpp"

namespace partialmin::kernels {
namespace {

constexpr int most_sums = 8;  ///< With the others and their factors, they fill AVX2's registers.
constexpr int turns = step / 2 + 1;
constexpr Index band_height = 64;  ///< So that each further pass finds the rows in the cache.

/// Some rows of one problem, as adjacent doubles.
struct Band {
    const double* a;
    Index stride;
    Index rows;
    Index columns;
    const double* b;
    const double* weights;  ///< Null for none.
    bool is_first;
};

/// Adds the products of the vector of columns at `left` with itself, b and Count columns from
/// `top`.
template <int Count, bool Weighted>
void add_products(const Band& band, Index top, Index left, Tile gram) {
    Doubles sums[Count + 1] = {};
    RotatedProducts<turns> own;
    Doubles border{};
    const auto width = static_cast<int>(min<Index>(step, band.columns - left));
    const double* row = band.a;
    for (Index at = 0; at < band.rows; ++at, row += band.stride) {
        prefetch<2>(row + left, 128 * band.stride * Index{sizeof(double)});
        const Doubles plain = load_first(row + left, width);
        const Doubles values = Weighted ? plain * band.weights[at] : plain;
        own.add(values, plain);
        border = mul_add(splat(band.b[at]), values, border);
#pragma GCC unroll 8
        for (int i = 0; i < Count; ++i) sums[i] = mul_add(splat(row[top + i]), values, sums[i]);
    }
    const auto add = [&](double* to, Doubles sum) {
        store(to, band.is_first ? sum : load(to) + sum);
    };
#pragma GCC unroll 8
    for (int i = 0; i < Count; ++i) add(gram[top + i] + left, sums[i]);
    if (top != left + step) return;
#pragma GCC unroll 8
    for (int turn = 0; turn < turns; ++turn) add(gram[left + turn] + left, own.sums[turn]);
    add(gram[gram.rows - 1] + left, border);
}

/// Adds to the lower triangle of the Gram matrix, but for its corner.
void add_band(const Band& band, Tile gram) {
    for (Index left = 0; left < band.columns; left += step) {
        Index top = left + step;
        do {
            const Index count = min<Index>(most_sums, max<Index>(band.columns - top, 0));
            with_constant<most_sums + 1>(count + 1, [&]<class More>(More) {
                if constexpr (!std::is_integral_v<More>) {
                    constexpr int sums = More::value - 1;
                    (band.weights != nullptr ? add_products<sums, true>
                                             : add_products<sums, false>)(band, top, left, gram);
                }
            });
            top += most_sums;
        } while (top < band.columns);
    }
}

/// The weighted sum of the squares of b, or NaN if a weight is negative.
double find_corner(const Band& band) {
    Doubles sum{};
    for (Index at = 0; at < band.rows; at += step) {
        const auto count = static_cast<int>(band.rows - at);
        const Doubles b = load_first(band.b + at, count);
        const Doubles weights =
            band.weights != nullptr ? load_first(band.weights + at, count) : splat(1.0);
        sum = weights < 0 ? splat(__builtin_nan("")) : mul_add(weights * b, b, sum);
        prefetch<2>(band.b + at, scan_lead);
    }
    return reduce(sum, plus);
}

/// Lane i of each entry comes from the i-th of the tiles that lie back to back from `first` on.
void deal(Tile first, Doubles* entries) {
    const Index size = first.columns;
    const auto across_lanes = [=](Index row, Index left) __attribute__((always_inline)) {
        Array<Doubles, step> square;
#pragma GCC unroll 8
        for (int lane = 0; lane < step; ++lane)
            square[lane] = load(first[lane * first.rows + row] + left);
        transpose<step>(square);
        return square;
    };
    for (Index left = 0; left < size; left += step) {
        const Index width = min<Index>(step, size - left);
#pragma GCC unroll 8
        for (int turn = 0; turn < turns; ++turn) {
            const Array<Doubles, step> square = across_lanes(left + turn, left);
#pragma GCC unroll 8
            for (int j = 0; j < step; ++j) {
                const int i = (j + turn) % step;
                if (max(i, j) < width)
                    entries[in_triangle(left + max(i, j), left + min(i, j))] = square[j];
            }
        }
        for (Index i = left + width; i <= size; ++i) {
            const Array<Doubles, step> square = across_lanes(i < size ? i : first.rows - 1, left);
#pragma GCC unroll 8
            for (int j = 0; j < step; ++j) {
                if (j < width) entries[in_triangle(i, left + j)] = square[j];
            }
        }
    }
}

}  // namespace

void PARTIALMIN_ISA::find_lane_grams(const LaneRows& data, const LaneProblems& problems,
                                     Workspace& workspace) {
    const Index size = problems.size;
    const Index count = data.targets.rows;
    const Index height = padded(size) + 1;
    const Tile grams = count < step ? workspace.zero_tile(step * height, size)
                                    : workspace.tile(step * height, size);
    const Tile copied = workspace.tile(band_height, size);
    auto* buffers = workspace.take<double>(2 * band_height);
    double* corners = problems.gram + in_triangle(size, size) * step;
    for (Index lane = 0; lane < count; ++lane) {
        const Matrix whole = data.a[lane];
        corners[lane] = 0;
        for (Index first = 0; first < whole.rows; first += band_height) {
            const Index rows = min(band_height, whole.rows - first);
            Matrix a = whole.block(first, 0, rows, size);
            if (a.dtype != Dtype::float64 || !a.has_adjacent_columns()) {
                pack(a, copied.slice(0, rows));
                a = copied.matrix();
            }
            const auto part = [&](Matrix all, double* buffer) {
                return all.data != nullptr ? fetch(all.row(lane).skip(first), rows, buffer)
                                           : nullptr;
            };
            const Band band{static_cast<const double*>(a.data),
                            a.row_stride,
                            rows,
                            size,
                            part(data.targets, buffers),
                            part(data.weights, buffers + band_height),
                            first == 0};
            add_band(band, grams.slice(lane * height, height));
            corners[lane] += find_corner(band);
        }
    }
    deal(grams.slice(0, height), reinterpret_cast<Doubles*>(problems.gram));
}

}  // namespace partialmin::kernels
