// A linear ranker's data and sums, as plain data that kernels may read.
#pragma once

#include "base/views.hpp"

namespace partialmin {

/// The listwise loss of x * scales * coef, on rows in list order.
struct RankerProblem {
    Matrix x;
    Numbers labels;
    Numbers exposure;
    Numbers list_weights;
    Numbers coef;
    Numbers scales;  ///< Powers of two that bring extreme columns into range; may be absent.
    bool weights_are_counts = false;  ///< Whether a list's gradient is that of v separate lists.
};

/// Lists [first, last), of which each starts at its offset.
struct ListRange {
    const Index* offsets;
    Index first;
    Index last;
};

/// Sums over lists, with v a list's weight, Y its label total and P its probabilities.
struct RankerLoss {
    double loglik = 0;
    double exposure_term = 0;  ///< v y log(e), by which the loss differs from -loglik.
    double weight = 0;         ///< v Y.
};

struct RankerSlope {
    RankerLoss loss;
    double* gradient;
};

struct RankerSums {
    RankerLoss loss;
    Tile hessian;
    Tile gradient_products;  ///< The outer products of the lists' gradients.
    double* gradient;        ///< Padded, like the next.
    double* raw_squares;     ///< v Y times the square of one of the list's rows.
    double* gap_squares;     ///< Of all the rows less that row of their list, with no weights.
};

}  // namespace partialmin
