// Rows against terms, each of which has a column for every level of a factor: the level's
// indicator, times a variable if it is a slope. Columns are numbered one term after another.
#pragma once

#include "effects/cell_layout.hpp"

namespace partialmin {

struct Terms {
    std::vector<const Partition*> factors;
    std::vector<const double*> multipliers;  ///< Null for an intercept.
};

/// With S the sources and T the targets, forms r = rows - S effects, and sets `sums` to T'W r and
/// `squares` to each column's weighted sum of squares. `out`, which may be `rows`, receives r.
///
/// Rows without data are zeros, and an `out` without data is left out. It is one pass.
void pass_through_terms(Matrix rows, const Terms& sources, Matrix effects, const Terms& targets,
                        const double* weights, MutableMatrix out, MutableMatrix sums,
                        double* squares, Workspace& workspace);

}  // namespace partialmin
