// One list in the order of its labels, as the likelihoods' models see it.
#pragma once

#include "kernels/base/math.hpp"
#include "lists/ranked_problem.hpp"

namespace partialmin::kernels {
namespace {

struct RankedList {
    Index size;
    Index unranked;             ///< So many items come before the first positive, which exists.
    const std::uint8_t* opens;  ///< As in RankedProblem.
    const Index* rows;
    const double* scores;  ///< Finite, but for -inf among the unranked.
    const double* terms;   ///< exp(scores), or null unless all are moderate.
    double weight;
};

/// N neighbouring columns of the vectors of a Hessian's product, and of the result.
template <int N>
struct Columns {
    const double* vectors;
    double* products;
    Index stride;

    [[nodiscard]] PARTIALMIN_INLINE Vec<double, N> read(Index row) const {
        return load<double, N>(vectors + row * stride);
    }

    PARTIALMIN_INLINE void write(Index row, Vec<double, N> value) const {
        store(products + row * stride, value);
    }
};

/// Requires values up to 40, and room for a vector more.
PARTIALMIN_INLINE void exponentiate(const double* values, Index count, double* out) {
    for (Index at = 0; at < count; at += step) {
        const int left = static_cast<int>(min<Index>(count - at, step));
        store(out + at, exp<ExpDomain::not_positive>(load_first(values + at, left)));
    }
}

}  // namespace
}  // namespace partialmin::kernels
