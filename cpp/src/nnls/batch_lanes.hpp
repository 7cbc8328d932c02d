// One thread's means of solving well-conditioned problems side by side.
#pragma once

#include "base/thread_pool.hpp"
#include "kernels/nnls/batch_table.hpp"
#include "nnls/batch_state.hpp"

namespace partialmin {

class BatchLanes {
public:
    /// The lane solver factorises in O(k^3) each round.
    static constexpr Index most_variables = 24;

    /// Whether the lanes take these options, and have a chance with the matrix if there is just
    /// one.
    static bool suit(const Batch& batch, Workspace& workspace);

    BatchLanes(const Batch& batch, Workspace& memory);

    [[nodiscard]] Index lanes() const { return kernel_.lanes; }

    /// Stores the answers of up to `lanes()` problems. Returns a bit for each that it has left.
    unsigned solve(Range range, Workspace& workspace) const;

private:
    void deal(const double* values, Index count, double* entries, Index lane) const;
    void deal_options(const Settings& settings, Index lane) const;
    void find_grams(Range range, Workspace& workspace) const;

    const Batch& batch_;
    const kernels::Batches& kernel_;
    Index size_;
    kernels::LaneProblems problems_;
};

}  // namespace partialmin
