// How the passes of group means meet the memory, which decides their speed.
#pragma once

#include <algorithm>

#include "base/thread_pool.hpp"
#include "groups/partition.hpp"
#include "kernels/groups/table.hpp"

namespace partialmin {

/// The walk over all the rows of z, beside a table of so many doubles per group and column.
kernels::Walk plan_walk(Matrix z, const Partition& partition, int terms);

/// The same, for a pass that also writes `out`.
kernels::Walk plan_walk(Matrix z, const Partition& partition, int terms, MutableMatrix out);

/// Calls write(rows of z, their walk, rows of out) on stretches that cover all the rows.
template <class Writer>
void for_each_stretch(Matrix z, kernels::Walk walk, MutableMatrix out, const Writer& write) {
    const int parts = parts_for(z.rows * z.columns);
    parallel_for(parts, [&](int part) {
        // The rows that were added last are still in the cache, so they go first.
        const Range own = share(z.rows, part, parts);
        const Index stretch = padded((Index{1} << 17) / (z.columns + 1) + 1);
        for (Index done = (own.size() - 1) / stretch * stretch; done >= 0; done -= stretch) {
            const Index first = own.begin + done;
            const Index count = std::min(stretch, own.end - first);
            write(z.block(first, 0, count, z.columns), walk.skip(first),
                  out.block(first, 0, count, z.columns));
        }
    });
}

}  // namespace partialmin
