#include "ranker/ranker.hpp"

#include <algorithm>
#include <functional>

#include "kernels/ranker/table.hpp"
#include "linalg/gram.hpp"

namespace partialmin {
namespace {

/// The lists that start within so many rows make one block, the unit of samples and of threads.
constexpr Index block_rows = 4096;

RankerSums zero_sums(Index size, Workspace& workspace) {
    return {workspace.zero_tile(size, size), workspace.zero_tile(size, size),
            workspace.zeros<double>(padded(size)), workspace.zeros<double>(padded(size)),
            workspace.zeros<double>(padded(size))};
}

void add_to(RankerSums& sums, const RankerSums& other) {
    const auto add = [](double* to, const double* from, Index count) {
        std::transform(to, to + count, from, to, std::plus{});
    };
    const Index stride = sums.hessian.stride;
    add(sums.hessian.data, other.hessian.data, sums.hessian.rows * stride);
    add(sums.gradient_products.data, other.gradient_products.data,
        sums.gradient_products.rows * stride);
    add(sums.gradient, other.gradient, stride);
    add(sums.raw_squares, other.raw_squares, stride);
    add(sums.gap_squares, other.gap_squares, stride);
    sums.loglik += other.loglik;
    sums.exposure_term += other.exposure_term;
    sums.weight += other.weight;
}

}  // namespace

RankerSums sum_ranker(const RankerProblem& problem, const Partition& lists, Index every,
                      Workspace& workspace) {
    const Index size = problem.x.columns;
    const Index* offsets = lists.offsets();
    const auto first_list = [&](Index block) {
        return std::lower_bound(offsets, offsets + lists.groups(), block * block_rows) - offsets;
    };
    const Index blocks = (lists.rows() + every * block_rows - 1) / (every * block_rows);
    const Index block_cost = block_rows * (8 + size + size * size / 64);
    const auto parts =
        static_cast<int>(std::clamp<Index>(blocks, 1, parts_for(blocks * block_cost)));
    auto* sums = workspace.take<RankerSums>(parts);
    for (int part = 0; part < parts; ++part) {
        sums[part] = zero_sums(size, workspace.for_part(part));
    }

    const Index round = (1 + 100'000'000 / block_cost) * parts;
    for (Index first = 0; first < blocks; first += round) {
        check_interrupt();
        parallel_for(parts, [&](int part) {
            Workspace& scratch = workspace.for_part(part);
            const Range own = share(std::min(round, blocks - first), part, parts);
            for (Index at = first + own.begin; at < first + own.end; ++at) {
                const Workspace::Scope scope(scratch);
                RankerSums block = zero_sums(size, scratch);  // Sums of sums lose fewer digits.
                active_kernels().ranker->add(problem, offsets, first_list(at * every),
                                             first_list(at * every + 1), block, scratch);
                add_to(sums[part], block);
            }
        });
    }
    for (int part = 1; part < parts; ++part) add_to(sums[0], sums[part]);
    mirror(sums[0].hessian);
    mirror(sums[0].gradient_products);
    return sums[0];
}

}  // namespace partialmin
