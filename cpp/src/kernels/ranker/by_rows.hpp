// The products of a run's rows with a vector. Both read whole vectors of rows.
#pragma once

#include "kernels/ranker/list_runs.hpp"

namespace partialmin::kernels {
namespace {

/// Rows of at least a vector's width. The last vector of a row overlaps the one before it.
template <class T>
struct ByRows {
    static constexpr int widest_strip = 4;

    const T* data;
    Index stride;
    Index width;

    [[nodiscard]] Index vectors() const { return (width + step - 1) / step; }

    /// How often either product calls its fetcher.
    [[nodiscard]] Index fetches(Index rows) const {
        return count_strips<widest_strip>(vectors()) * (rows / step);
    }

    /// The N vectors from `first` of a row.
    template <int N>
    PARTIALMIN_INLINE Array<Doubles, N> read(const T* row, Index first) const {
        Array<Doubles, N> values;
        for (int v = 0; v < N - 1; ++v) values[v] = load_doubles<step>(row + (first + v) * step);
        values[N - 1] = load_doubles<step>(row + min((first + N - 1) * step, width - step));
        return values;
    }

    void multiply(Index rows, const double* coef, double* scores, Fetcher& shared) const {
        for_each_strip<widest_strip>(vectors(), [&, *this]<int N>(Index first) {
            Fetcher fetch = shared;
            Array<Doubles, N> factors;
            for (int v = 0; v < N; ++v) factors[v] = load(coef + (first + v) * step);
            const T* row = data;
            for (Index base = 0; base < rows; base += step) {
                fetch();
                Doubles products[step];
#pragma GCC unroll 8
                for (int lane = 0; lane < step; ++lane, row += stride) {
                    const Array<Doubles, N> x = read<N>(row, first);
                    products[lane] = x[0] * factors[0];
                    for (int v = 1; v < N; ++v) {
                        products[lane] = mul_add(x[v], factors[v], products[lane]);
                    }
                }
                const Doubles sums = reduce_each(products, plus);
                store(scores + base, first == 0 ? sums : load(scores + base) + sums);
            }
            shared = fetch;
        });
    }

    void add_transposed(Index rows, const double* residuals, double* sums, Fetcher& shared) const {
        for_each_strip<widest_strip>(vectors(), [&, *this]<int N>(Index first) {
            Fetcher fetch = shared;
            Array<Doubles, N> ways[2] = {};
            const T* row = data;
            for (Index base = 0; base < rows; base += step) {
                fetch();
#pragma GCC unroll 8
                for (int lane = 0; lane < step; ++lane, row += stride) {
                    const Array<Doubles, N> x = read<N>(row, first);
                    const Doubles residual = splat(residuals[base + lane]);
                    Array<Doubles, N>& way = ways[lane % 2];
                    for (int v = 0; v < N; ++v) way[v] = mul_add(residual, x[v], way[v]);
                }
            }
            for (int v = 0; v < N; ++v) {
                double* sum = sums + (first + v) * step;
                store(sum, load(sum) + (ways[0][v] + ways[1][v]));
            }
            shared = fetch;
        });
    }
};

}  // namespace
}  // namespace partialmin::kernels
