// Group means by sums without shifts, whose table is half the size.
//
// Such a mean errs in proportion to its level. It stands if some row of its group lies at least a
// sixteenth of that level from it. Otherwise all the rows are so near it that their differences
// from it are exact, and it serves as the shift for a second sum. Floats need no such care, since
// their sums in doubles have 29 bits to spare.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"

namespace partialmin {

/// Whether they save time, and a few rows suggest that few of them will need a second sum.
bool suits_plain_means(Matrix z, const Partition& partition);

/// As `project_groups` demeans without weights, for a panel of a matrix that `suits_plain_means`.
/// False, with `out` untouched, if a sum of doubles is not finite or many means are in doubt.
bool try_plain_means(Matrix z, const Partition& partition, MutableMatrix out, Workspace& workspace);

/// As `project_groups` finds the means without weights, for such a panel of floats.
void write_plain_means(Matrix z, const Partition& partition, MutableMatrix out,
                       Workspace& workspace);

}  // namespace partialmin
