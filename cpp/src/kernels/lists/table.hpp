// The kernels of functions on lists.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"
#include "lists/problems.hpp"

namespace partialmin::kernels {

/// The first three return the sum of the lists' values.
struct Segments {
    /// Lists [first, last) of rows in list order.
    double (*in_order)(const SegmentProblem&, const Index* offsets, Index first, Index last);

    /// The same for SegmentOp::loss alone, and faster.
    double (*loss_in_order)(const SegmentProblem&, const Index* offsets, Index first, Index last);

    double (*scattered)(const SegmentProblem&, const Code*, Index rows, Index lists, Workspace&);

    /// Writes each list's metric, or -1 where an NDCG is better found by sorting.
    void (*measure)(Measure, const MeasuredRun&, double* out);
};

#ifdef PARTIALMIN_ISA
namespace PARTIALMIN_ISA {
double loss_in_order(const SegmentProblem&, const Index* offsets, Index first, Index last);
void measure_by_counts(Measure, const MeasuredRun&, double* out);
}  // namespace PARTIALMIN_ISA
#endif

struct Flattened {
    /// Adds each row's 1 and label to its list's pair of doubles.
    void (*tally)(Numbers list_id, Numbers labels, Index rows, double* sizes_and_totals);

    /// Fills four floats per list for `evaluate`. False if a list's numbers are unusable.
    bool (*prepare)(const FlattenedProblem&, void* records);

    /// Whether a row belongs to a list that `prepare` found unusable.
    bool (*names_unusable_list)(const FlattenedProblem&, const void* records);

    /// Returns the loss of rows [first, last). Unless sparse, adds their grad_u to `list_sums`.
    double (*evaluate)(const FlattenedProblem&, const void* records, Index first, Index last,
                       double* list_sums);
};

}  // namespace partialmin::kernels
