// Lists with a label, weight or exposure that is too extreme for the kernels.
//
// The kernels shift a list by one of its scores alone. Within 1e+-15 (float32) or 1e+-145, no
// exposure can make up for a term that underflows, and no product with a label or weight overflows.
// A list beyond that is restated in float64, with log(e) added to its scores and its labels scaled.
#pragma once

#include <optional>
#include <span>

#include "base/workspace.hpp"
#include "lists/lists.hpp"
#include "lists/problems.hpp"

namespace partialmin {

/// Their numbers, in rising order. Empty if a value is invalid.
std::optional<std::span<const Index>> find_extreme_lists(const SegmentProblem& problem,
                                                         const Lists& lists, Workspace& workspace);

/// The results of those lists, which last as long as the workspace's contents.
class ExtremeLists {
public:
    ExtremeLists(const SegmentProblem& problem, const Lists& lists, std::span<const Index> chosen,
                 Workspace& workspace);

    /// Writes them over what the kernel gave, and returns the sum of all the lists' values.
    /// Requires `per_list`.
    [[nodiscard]] double correct(const SegmentProblem& problem, Index lists) const;

private:
    /// What was taken out of a list, and has to be put back into its results.
    struct Restatement {
        double peak;
        double exposure_reward;  ///< sum(y log(e)), with the labels as scaled.
        int label_exponent;
    };

    void collect_rows(const Lists& lists, Workspace& workspace);
    Restatement restate(Index at, double* labels, const double* exposure);
    void restore(const SegmentProblem& problem, Index at, Restatement taken);
    template <class T>
    double correct(T* per_item, T* per_list, Index lists) const;

    std::span<const Index> chosen_;
    Index* offsets_ = nullptr;
    Index* rows_ = nullptr;
    double* per_item_ = nullptr;  ///< At first the scores.
    double* per_list_ = nullptr;
};

}  // namespace partialmin
