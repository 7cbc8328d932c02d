// How well scores rank the items of each list.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"

namespace partialmin {

enum class Metric : std::uint8_t { exponential_ndcg, linear_ndcg, reciprocal_rank };

/// One value per list, from its best `cutoff` items: 0 without a positive, and NaN with a NaN
/// score. Ties keep row order. Requires rows in list order, and finite labels.
void measure_lists(Metric metric, Numbers scores, Numbers labels, const Partition& lists,
                   Index cutoff, double* out, Workspace& workspace);

}  // namespace partialmin
