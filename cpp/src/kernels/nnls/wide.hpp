// The solvers for many variables. Each returns false if in doubt, with `solution` untouched.
#pragma once

#include "kernels/nnls/table.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

bool solve_by_blocks(const GramProblem&, const Settings&, Solution&, Workspace&);
bool solve_by_dual(const Rows&, const Settings&, Solution&, Workspace&);
void add_slopes(Matrix a, const double* residuals, const double* weights, Tile scratch,
                double* slopes, double* squares);

}  // namespace PARTIALMIN_ISA

namespace {

/// The slope of l1 |x| in variable j. At a kink between the bounds, the one nearest to `wanted`.
PARTIALMIN_INLINE double l1_slope(const Settings& settings, Index j, double x, double wanted) {
    if (settings.l1 == nullptr) return 0;
    const double l1 = settings.l1[j];
    if (x > 0 || settings.lower[j] >= 0) return l1;
    if (x < 0 || settings.upper[j] <= 0) return -l1;
    return wanted > l1 ? l1 : (wanted < -l1 ? -l1 : wanted);
}

}  // namespace
}  // namespace partialmin::kernels
