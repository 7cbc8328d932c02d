// The Plackett-Luce likelihood and the exact conditional logit.
#pragma once

#include "base/workspace.hpp"
#include "groups/partition.hpp"
#include "lists/ranked_problem.hpp"

namespace partialmin {

/// Fills a RankedProblem's `order` and `opens`. Equal labels keep the order of their rows.
/// Requires labels that are finite and not negative. The time is linear in the rows.
void rank_lists(Numbers labels, const Partition& lists, Index* order, std::uint8_t* opens,
                Workspace& workspace);

/// Finds the problem's `offsets` itself.
void evaluate_ranked(RankedProblem problem, const Partition& lists, Workspace& workspace);

}  // namespace partialmin
