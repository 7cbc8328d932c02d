// The kernel of the linear ranker.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"
#include "ranker/problem.hpp"

namespace partialmin::kernels {

struct Ranker {
    /// Adds lists [first, last) to the sums, of whose matrices only the lower triangles count.
    /// Scratch follows the longest list.
    void (*add)(const RankerProblem&, const Index* offsets, Index first, Index last, RankerSums&,
                Workspace&);
};

}  // namespace partialmin::kernels
