// All that a grouped fit needs of its rows: each group's mean, and the scatter about the means.
//
// Unlike the centres of groups, these means move with each row, since any row that served as a
// shift could leave.
#pragma once

#include "kernels/regression/table.hpp"
#include "regression/group_table.hpp"
#include "regression/scatter.hpp"

namespace partialmin {

/// A row is [z p], padded. Removing undoes adding, in any order.
class Summary {
public:
    /// `width` counts the target.
    explicit Summary(Index width);

    GroupTable groups;
    Scatter scatter;

    /// Adds the row to the weight and the mean of the group at `at`, but not to its `rows`.
    void add(Index at, const double* row, double weight);

    /// False if the group's mean has lost its accuracy.
    bool remove(Index at, const double* row, double weight);

    /// There must be room for the other's groups.
    void merge(const Summary& other, const std::vector<Index>& its_groups);

private:
    /// Adds weight at a point, given as high and low parts.
    void absorb(Index at, const double* high, const double* low, Wide<double> weight);

    void take_step(const kernels::MeanStep& step, Scatter::Side side);

    [[nodiscard]] const double* zeros() const { return &vectors_[2 * padded(width_)]; }

    Index width_;
    std::vector<double> vectors_;  ///< A deviation, its rounding errors and zeros, all padded.
};

}  // namespace partialmin
