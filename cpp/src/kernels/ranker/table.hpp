// The kernels of the linear ranker.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"
#include "ranker/problem.hpp"

namespace partialmin::kernels {

/// Each adds a range of lists to the sums, with scratch that follows the longest list.
struct Ranker {
    /// Of the matrices, only the lower triangles count.
    void (*add_sums)(const RankerProblem&, ListRange, RankerSums&, Workspace&);

    /// Takes no scales.
    void (*add_slope)(const RankerProblem&, ListRange, RankerSlope&, Workspace&);
};

}  // namespace partialmin::kernels
