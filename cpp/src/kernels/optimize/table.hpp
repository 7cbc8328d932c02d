// The kernel of coordinate descent.
#pragma once

#include "base/workspace.hpp"
#include "kernels/table.hpp"
#include "optimize/problem.hpp"

namespace partialmin::kernels {

struct Coordinates {
    /// Makes up to `most` sweeps, each of as many steps as there are variables, and stops early
    /// within the tolerance. Notes what each sweep gained, and returns how many there were.
    /// A variable whose diagonal entry is 0 stays where it is.
    Index (*descend)(const CoordinateProblem&, Index most, double* gains, Workspace&);
};

}  // namespace partialmin::kernels
