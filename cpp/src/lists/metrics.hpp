// How well scores rank the items of each list.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"

namespace partialmin {

enum class Metric : std::uint8_t { exponential_ndcg, linear_ndcg, reciprocal_rank };

struct Measure {
    Metric metric;
    Index cutoff;        ///< Only so many of a list's best items count.
    bool averages_ties;  ///< Over all the orders of equal scores. Otherwise they keep row order.
};

/// One value per list: 0 without a positive, and NaN with a NaN score.
///
/// Requires rows in list order, and finite labels. A list of n items with p positives costs n for
/// the reciprocal rank, and n log p for NDCG.
void measure_lists(Measure measure, Numbers scores, Numbers labels, const Partition& lists,
                   double* out, Workspace& workspace);

}  // namespace partialmin
