// Ids that come sorted, as query ids usually do, need no numbering: each run is a group.
#pragma once

#include <optional>
#include <vector>

#include "base/views.hpp"

namespace partialmin {

/// Where each run of equal ids starts, and then `rows`. Empty unless there is a row, and the ids
/// are contiguous int32 or int64 that never fall. Stops at the first that does.
std::optional<std::vector<Index>> offsets_of_sorted(Numbers ids, Index rows);

}  // namespace partialmin
