// The kernels of likelihoods that depend on the order of a list's labels.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"
#include "lists/ranked_problem.hpp"

namespace partialmin::kernels {

/// Both work on the lists [first, last).
struct Ranked {
    /// Sorts each list's part of `order`, which holds its rows, and fills that of `opens`.
    void (*sort)(Numbers labels, const Index* offsets, Index first, Index last, Index* order,
                 std::uint8_t* opens, Workspace&);

    void (*evaluate)(const RankedProblem&, Index first, Index last, Workspace&);
};

#ifdef PARTIALMIN_ISA
namespace PARTIALMIN_ISA {
void sort_by_label(Numbers labels, const Index* offsets, Index first, Index last, Index* order,
                   std::uint8_t* opens, Workspace&);
}  // namespace PARTIALMIN_ISA
#endif

}  // namespace partialmin::kernels
