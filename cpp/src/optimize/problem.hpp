// A problem for coordinate descent, as plain data that kernels may read.
#pragma once

#include "base/views.hpp"

namespace partialmin {

/// min x'Hx / 2 - c'x within bounds, one variable at a time. The vectors are contiguous.
struct CoordinateProblem {
    Index size;
    const double* h;  ///< Symmetric, and contiguous.
    const double* c;
    const double* lower;
    const double* upper;
    bool greedy;
    double tolerance;  ///< On the KKT residual.

    double* x;         ///< Feasible. The start, and then the answer.
    double* gradient;  ///< Hx - c, kept up to date.
};

}  // namespace partialmin
