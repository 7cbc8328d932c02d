// Q Z = G (G'WG)^+ G'W Z for the one-hot matrix G of a partition, without forming Q.
#pragma once

#include "base/verdict.hpp"
#include "base/workspace.hpp"
#include "groups/partition.hpp"

namespace partialmin {

enum class ProjectionOp : std::uint8_t { means, project, demean };

/// Writes the group means (a row per group), Q Z or Z - Q Z. A group without weight has mean 0,
/// and a NaN spoils its own group and column only.
///
/// `out` has z's float type, and either is `z` or does not overlap it. Reads z twice, with scratch
/// in proportion to the groups. A weight that is negative or not finite is an invalid value, and
/// leaves `out` untouched. Nothing is out of range.
Verdict project_groups(ProjectionOp op, Matrix z, const Partition& partition, Numbers weights,
                       MutableMatrix out, Workspace& workspace);

}  // namespace partialmin
