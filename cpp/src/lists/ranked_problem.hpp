// Likelihoods that depend on the order of a list's labels.
#pragma once

#include "base/views.hpp"

namespace partialmin {

/// How equal labels share a list. The values are those of Python's Rule.
enum class Rule : std::uint8_t { breslow, efron, exact };

enum class RankedOp : std::uint8_t { loss, hessian_diagonal, hessian_product };

/// A row and its label, as an integer that sorts as the label does and is 0 if the label is.
struct LabelledRow {
    std::int64_t key;
    Index row;
};

/// All arrays are contiguous.
struct RankedProblem {
    RankedOp op = RankedOp::loss;
    Rule rule = Rule::breslow;
    const Index* order = nullptr;         ///< The rows, by list and then by rising label.
    const std::uint8_t* opens = nullptr;  ///< In that order, 1 at the first of each positive label.
    const Index* offsets = nullptr;       ///< Where each list starts in that order.
    Dtype dtype = Dtype::float64;
    const void* scores = nullptr;
    const double* weights = nullptr;  ///< One per list, or null.
    const double* vectors = nullptr;  ///< For a product: `width` per row.
    Index width = 1;
    void* per_item = nullptr;  ///< Like the scores, which it may be; for a product, like `vectors`.
    double* losses = nullptr;  ///< For the loss: one per list.
};

}  // namespace partialmin
