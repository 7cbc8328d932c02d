// Rows against the levels of several factors, which are numbered one factor after another.
#pragma once

#include "effects/cell_layout.hpp"

namespace partialmin {

/// Each level's weighted sum of the rows, and each column's weighted sum of squares.
void sum_by_level(Matrix rows, Factors factors, const double* weights, MutableMatrix sums,
                  double* squares, Workspace& workspace);

/// Takes from each row the effects of its levels.
void subtract_by_level(MutableMatrix rows, Factors factors, Matrix effects);

/// Numbers the sets of levels that rows of some weight connect, in the order of their first levels.
void find_connected_sets(Factors factors, const double* weights, Code* sets);

Index count_levels(Factors factors);

}  // namespace partialmin
