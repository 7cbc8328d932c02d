// The entries of Solvers that are for many variables, each from a file of its own.
#pragma once

#include "kernels/nnls/table.hpp"

namespace partialmin::kernels {
namespace PARTIALMIN_ISA {

bool solve_by_blocks(const GramProblem&, const Settings&, Solution&, Workspace&);
bool solve_by_dual(const Rows&, const Settings&, Solution&, Workspace&);
bool guess_support(const MeasuredRows&, const Settings&, Index most_in_use, bool* is_likely,
                   Workspace&);
void add_slopes(Matrix a, const double* residuals, const double* weights, Tile scratch,
                double* slopes, double* squares);

}  // namespace PARTIALMIN_ISA

}  // namespace partialmin::kernels
