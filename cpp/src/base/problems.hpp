// What callers ask of the core and what they get back, as plain data that kernels may read.
#pragma once

#include "base/views.hpp"

namespace partialmin {

enum class Status : std::uint8_t { optimal, iteration_limit, unbounded, invalid_input };

/// lower <= x <= upper and, if there are shares, sum(shares * x) = total. Arrays are padded.
struct Constraints {
    const double* lower = nullptr;
    const double* upper = nullptr;
    const double* shares = nullptr;
    double total = 0;
    const double* start = nullptr;  ///< A guess at x, feasible or not; null for none.
    Index max_iterations = 0;
};

/// The caller provides `x` and `dual`, one double per variable.
struct Solution {
    double* x = nullptr;
    double* dual = nullptr;
    Status status = Status::optimal;
    Index iterations = 0;
    double kkt = 0;
    double value =
        0;  ///< The residual norm, or the objective of a problem given by its Gram matrix.
};

/// min x'Hx / 2 - c'x within bounds, one variable at a time. The vectors are contiguous.
struct CoordinateProblem {
    Index size;
    const double* h;  ///< Symmetric, and contiguous.
    const double* c;
    const double* lower;
    const double* upper;
    bool greedy;
    double tolerance;  ///< On the KKT residual.

    double* x;         ///< Feasible. The start, and then the answer.
    double* gradient;  ///< Hx - c, kept up to date.
};

enum class SegmentOp : std::uint8_t {
    logsumexp,
    optimal_u,
    softmax,
    log_softmax,
    loss,
    hessian_diagonal,
    hessian_product,
};

/// The scores are float32 or float64. The outputs are contiguous and of the same type.
struct SegmentProblem {
    SegmentOp op = SegmentOp::logsumexp;
    Numbers scores;
    Numbers labels;
    Numbers exposure;
    Numbers direction;
    Numbers list_weights;
    double scale = 1;          ///< Multiplies every list weight.
    void* per_item = nullptr;  ///< May be the scores. Null for the ops that give nothing per item.
    void* per_list = nullptr;  ///< May be null.
};

/// The scores are float32 or float64. The outputs are contiguous and of the same type.
struct FlattenedProblem {
    Index rows = 0;
    Numbers scores;
    Numbers labels;
    Numbers exposure;
    Numbers list_id;  ///< Contiguous int32 or int64.

    Index lists = 0;
    Numbers u;
    Numbers sizes;
    Numbers totals;
    Numbers list_weights;

    double linear_above = 0;
    double scale = 1;  ///< Multiplies every list weight.
    bool sparse = false;

    void* grad = nullptr;    ///< May be the scores.
    void* grad_u = nullptr;  ///< One per row if sparse, or else one per list.
    void* losses = nullptr;  ///< One per row; may be null.
};

/// The listwise loss of x * scales * coef, on rows in list order.
struct RankerProblem {
    Matrix x;
    Numbers labels;
    Numbers exposure;
    Numbers list_weights;
    Numbers coef;
    Numbers scales;  ///< Powers of two that bring extreme columns into range; may be absent.
};

/// Sums over lists, with v a list's weight, Y its label total and P its probabilities.
struct RankerSums {
    Tile hessian;
    Tile spread;       ///< The outer products of the lists' gradients.
    double* gradient;  ///< Padded, like the next.
    double* levels;    ///< v Y times the square of one of the list's rows.
    double loglik = 0;
    double exposure_term = 0;  ///< v y log(e), by which the loss differs from -loglik.
    double weight = 0;         ///< v Y.
};

}  // namespace partialmin
