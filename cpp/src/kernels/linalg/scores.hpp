// The kernel of standard errors, which RowPasses lists.
#pragma once

#include "kernels/linalg/table.hpp"

namespace partialmin::kernels::PARTIALMIN_ISA {

void add_scores(const Rows& rows, const Scoring& scoring, Tile scratch, Tile sums);

}  // namespace partialmin::kernels::PARTIALMIN_ISA
