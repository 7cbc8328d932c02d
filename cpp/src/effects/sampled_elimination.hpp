// Approximate Cholesky elimination of a graph's Laplacian, after Kyng and Sachdeva.
//
// To eliminate a node with links of weights w_i is to join each two of its neighbours with the
// weight w_i w_j / sum(w). In place of that clique we add a few random trees with the same expected
// weights. So the links never grow in number, and the cost is near linear on any graph.
#pragma once

#include <algorithm>

#include "base/hashing.hpp"
#include "effects/graph.hpp"
#include "effects/sparse_cholesky.hpp"

namespace partialmin {

/// The random numbers depend on the seeds alone, so that results repeat.
class CliqueSampler {
public:
    /// Calls join(a, b, weight) for the links that replace a node's. Returns their total weight.
    template <class Join>
    double sample(std::span<const Link> given, Index seed, const Join& join) {
        // Each neighbour picks heavier ones, which keeps the variance low.
        const std::span<const Link> links = heaviest_first(given);
        running_.resize(std::max(running_.size(), links.size()));
        double total = 0;
        for (std::size_t at = 0; at < links.size(); ++at) running_[at] = total += links[at].weight;
        for (Index at = 1; at < std::ssize(links); ++at) {
            const Link link = links[at];
            const auto copies = std::min<Index>(link.copies, at);
            const double stratum = running_[at - 1] / static_cast<double>(copies);
            const double weight = link.weight * (stratum / total);
            const std::uint64_t bits = hash_of(static_cast<Index>(hash_of(seed + 1) + at));
            const double offset = 0x1p-53 * static_cast<double>(static_cast<Index>(bits >> 11));
            for (Index copy = 0; copy < copies && weight > 0; ++copy) {
                const double point = (offset + static_cast<double>(copy)) * stratum;
                join(link.to, links[find(point, at)].to, weight);
            }
        }
        return total;
    }

private:
    /// The order may be slightly off.
    std::span<const Link> heaviest_first(std::span<const Link> links);

    /// The first of `count` links at which the running weight passes `point`, or else the last.
    [[nodiscard]] Index find(double point, Index count) const {
        Index first = 0;
        for (; count > 1; count -= count / 2) {
            first += running_[first + count / 2 - 1] <= point ? count / 2 : 0;
        }
        return first;
    }

    std::vector<Link> sorted_;
    std::vector<double> running_;
};

/// Eliminates the nodes, least degree first, until what is left is so well connected that its
/// diagonal will do. The graph must list each link at both ends. Node i is row `first_row + i` of
/// `cholesky`, which must not have been eliminated yet.
void eliminate_by_sampling(Graph graph, Code first_row, SparseCholesky& cholesky);

}  // namespace partialmin
