#include "ranker/ranker.hpp"

#include <algorithm>
#include <functional>

#include "kernels/ranker/table.hpp"
#include "linalg/gram.hpp"

namespace partialmin {
namespace {

/// The lists that start within so many rows make one block, the unit of samples and of threads.
/// A sample's are shorter, so that it comes from more places.
constexpr Index block_rows = 8192;
constexpr Index sampled_block_rows = 1024;

void add_to(double* to, const double* from, Index count) {
    std::transform(to, to + count, from, to, std::plus{});
}

void add_to(RankerLoss& loss, const RankerLoss& other) {
    loss.loglik += other.loglik;
    loss.exposure_term += other.exposure_term;
    loss.weight += other.weight;
}

void add_to(RankerSlope& slope, const RankerSlope& other, Index size) {
    add_to(slope.loss, other.loss);
    add_to(slope.gradient, other.gradient, size);
}

void add_to(RankerSums& sums, const RankerSums& other, Index size) {
    add_to(sums.loss, other.loss);
    add_to(sums.hessian.data, other.hessian.data, size * padded(size));
    add_to(sums.gradient_products.data, other.gradient_products.data, size * padded(size));
    add_to(sums.gradient, other.gradient, size);
    add_to(sums.raw_squares, other.raw_squares, size);
    add_to(sums.gap_squares, other.gap_squares, size);
}

void start_at_zero(RankerSlope& slope, Index size, Workspace& workspace) {
    slope = {{}, workspace.zeros<double>(size)};
}

void start_at_zero(RankerSums& sums, Index size, Workspace& workspace) {
    const auto square = [&] { return workspace.zero_tile(size, size); };
    const auto vector = [&] { return workspace.zeros<double>(padded(size)); };
    sums = {{}, square(), square(), vector(), vector(), vector()};
}

template <class Sums>
Sums sum_blocks(void (*kernel)(const RankerProblem&, ListRange, Sums&, Workspace&),
                const RankerProblem& problem, const Partition& lists, Index every, Index row_cost,
                Workspace& workspace) {
    const Index size = problem.x.columns;
    const Index height = every == 1 ? block_rows : sampled_block_rows;
    const Index* offsets = lists.offsets();
    const auto first_list = [&](Index block) {
        return std::lower_bound(offsets, offsets + lists.groups(), block * height) - offsets;
    };
    const Index blocks = (lists.rows() + every * height - 1) / (every * height);
    const Index block_cost = height * row_cost;
    const auto parts =
        static_cast<int>(std::clamp<Index>(blocks, 1, parts_for(blocks * block_cost)));
    auto* sums = workspace.take<Sums>(parts);
    for (int part = 0; part < parts; ++part) {
        start_at_zero(sums[part], size, workspace.for_part(part));
    }

    const Index round = (1 + 100'000'000 / block_cost) * parts;
    for (Index first = 0; first < blocks; first += round) {
        check_interrupt();
        parallel_for(parts, [&](int part) {
            Workspace& scratch = workspace.for_part(part);
            const Range own = share(std::min(round, blocks - first), part, parts);
            for (Index at = first + own.begin; at < first + own.end; ++at) {
                const Workspace::Scope scope(scratch);
                Sums block{};  // Sums of sums lose fewer digits.
                start_at_zero(block, size, scratch);
                const ListRange range{offsets, first_list(at * every), first_list(at * every + 1)};
                kernel(problem, range, block, scratch);
                add_to(sums[part], block, size);
            }
        });
    }
    for (int part = 1; part < parts; ++part) add_to(sums[0], sums[part], size);
    return sums[0];
}

}  // namespace

RankerSums sum_ranker(const RankerProblem& problem, const Partition& lists, Index every,
                      Workspace& workspace) {
    const Index size = problem.x.columns;
    const RankerSums sums = sum_blocks(active_kernels().ranker->add_sums, problem, lists, every,
                                       8 + size + size * size / 64, workspace);
    mirror(sums.hessian);
    mirror(sums.gradient_products);
    return sums;
}

RankerSlope slope_of_ranker(const RankerProblem& problem, const Partition& lists,
                            Workspace& workspace) {
    return sum_blocks(active_kernels().ranker->add_slope, problem, lists, 1,
                      2 + problem.x.columns / 3, workspace);
}

}  // namespace partialmin
