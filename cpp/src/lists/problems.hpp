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
    double scale = 1;  ///< Multiplies every list weight.

    /// If finite, the labels, weights and exposures are known to be valid, and neither they nor the
    /// reciprocals of the exposures other than 0 exceed it.
    double checked_bound = __builtin_inf();

    /// May be given if the rows are in list order and no list has two positives: the row of each
    /// list's positive, or else where the list starts, and its label, or else 0.
    const Index* lone_positives = nullptr;
    Numbers lone_labels;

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

enum class Metric : std::uint8_t { exponential_ndcg, linear_ndcg, reciprocal_rank };

struct Measure {
    Metric metric;
    Index cutoff;        ///< Only so many of a list's best items count.
    bool averages_ties;  ///< Over all the orders of equal scores. Otherwise they keep row order.
};

/// Adjacent lists, whose scores and labels are contiguous floats of one type.
struct MeasuredRun {
    /// So many more scores and labels may be read.
    static constexpr Index slack = 64;

    /// NDCG counts ranks in lists of up to so many items.
    static constexpr Index longest_counted = 256;

    Dtype dtype;
    const void* scores;
    const void* labels;
    const Index* offsets;  ///< The first is that of the first score.
    Index lists;

    /// Entry k is the sum of the first k discounts, exactly, in some fixed-point unit.
    const std::int64_t* summed_discounts;
};

/// Up to this label, 2^label - 1 is exact for a whole number.
constexpr double largest_plain_label = 52;

/// 2^label - 1, for a label of at most largest_plain_label.
PARTIALMIN_INLINE double exponential_gain(double label) {
    const auto whole = static_cast<Index>(label);
    return static_cast<double>(whole) == label ? static_cast<double>((Index{1} << whole) - 1)
                                               : __builtin_expm1(0.6931471805599453 * label);
}

}  // namespace partialmin
