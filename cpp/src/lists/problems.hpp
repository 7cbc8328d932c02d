// Problems on lists, as plain data that kernels may read.
#pragma once

#include "base/views.hpp"

namespace partialmin {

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

}  // namespace partialmin
