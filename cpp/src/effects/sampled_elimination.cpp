#include "effects/sampled_elimination.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/interrupt.hpp"
#include "effects/bucket_queue.hpp"

namespace partialmin {
namespace {

double total_weight(std::span<const Link> links) {
    double total = 0;
    for (const Link& link : links) total += link.weight;
    return total;
}

/// Whether random values soon even out if each node keeps moving towards its neighbours' mean.
/// Each slow direction of the Laplacian holds about 1 of their energy, and would keep it.
bool is_well_connected(Graph& graph) {
    constexpr double negligible_energy = 0.01;
    constexpr double slowest_decay = 0.7;
    struct Node {
        Code number;
        double weight;
        std::span<const Link> links;
    };
    std::vector<Node> nodes;
    std::vector<double> values(graph.size());
    std::vector<double> moved(graph.size());
    double whole = 0;
    for (Code node = 0; node < graph.size(); ++node) {
        const std::span<const Link> links = graph.links_of(node);
        if (links.empty()) continue;
        const double weight = nodes.emplace_back(Node{node, total_weight(links), links}).weight;
        values[node] =
            0x1p-62 * static_cast<double>(static_cast<Index>(hash_of(~node))) / std::sqrt(weight);
        whole += weight;
    }
    for (double last = HUGE_VAL;; std::swap(values, moved)) {
        double mean = 0;
        for (const Node& node : nodes) mean += node.weight / whole * values[node.number];
        double energy = 0;
        for (const Node& node : nodes) {
            const double deviation = values[node.number] - mean;
            energy += node.weight * deviation * deviation;
        }
        if (energy < negligible_energy) return true;
        if (!(energy < slowest_decay * std::exchange(last, energy))) return false;
        for (const Node& node : nodes) {
            double sum = 0;
            for (const Link& link : node.links) sum += link.weight * values[link.to];
            moved[node.number] = 0.25 * values[node.number] + 0.75 * sum / node.weight;
        }
    }
}

class SampledElimination {
public:
    SampledElimination(Graph graph, Code first_row, SparseCholesky& cholesky)
        : graph_(std::move(graph)),
          first_row_(first_row),
          cholesky_(cholesky),
          queue_(graph_.size()),
          nodes_(graph_.size()) {
        for (Code node = 0; node < graph_.size(); ++node) {
            const std::span<const Link> links = graph_.links_of(node);
            if (links.empty()) continue;
            nodes_[node].mass = total_weight(links);
            Index key = 0;
            for (const Link& link : links) key += link.copies;
            queue_.insert(node, static_cast<Code>(std::min<Index>(key, graph_.size())));
            ++left_;
        }
    }

    void run() {
        // A small graph costs little to finish, and is then solved better.
        constexpr Index least_links_to_spare = 50'000;
        for (Index next_test = 12; left_ > 0; --left_) {
            if (left_ % 256 == 0) check_interrupt();
            const Code node = queue_.pop();
            const Index degree = std::ssize(graph_.links_of(node));
            if (degree >= next_test && degree * left_ >= least_links_to_spare) {
                if (is_well_connected(graph_)) break;
                next_test = 2 * degree;
            }
            eliminate(node);
        }
        for (Code node = 0; node < graph_.size(); ++node) {
            if (graph_.has(node) && nodes_[node].mass > 0) {
                set_pivot(node, total_weight(graph_.links_of(node)));
            }
        }
    }

private:
    struct Node {
        double mass = 0;  ///< The weight of all that has been eliminated into it.
        Code gained = 0;  ///< Links, from the node that is being eliminated.
    };

    void eliminate(Code node) {
        const std::span<Link> links = graph_.links_of(node);
        for (const Link& link : links) graph_.prefetch(link.to);
        const double pivot = sampler_.sample(links, node, [&](Code a, Code b, double weight) {
            graph_.add(a, {weight, b, 1});
            graph_.add(b, {weight, a, 1});
            ++nodes_[a].gained;
            ++nodes_[b].gained;
        });
        SparseMatrix& lower = cholesky_.lower;
        for (const Link& link : links) {
            const double multiple = link.weight / pivot;
            lower.columns.push_back(first_row_ + link.to);
            lower.values.push_back(-multiple);
            Node& neighbour = nodes_[link.to];
            neighbour.mass += multiple * nodes_[node].mass;
            // A key is a guess of the degree, since links are merged only later.
            const Index change = std::exchange(neighbour.gained, 0) - link.copies;
            const auto key = std::clamp<Index>(queue_.key(link.to) + change, 0, graph_.size());
            if (key == queue_.key(link.to)) continue;
            queue_.remove(link.to);
            queue_.insert(link.to, static_cast<Code>(key));
        }
        lower.offsets.push_back(cholesky_.entries());
        cholesky_.pivots.push_back(first_row_ + node);
        set_pivot(node, pivot);
        graph_.remove(node);
    }

    /// A null direction gets a firm pivot, which keeps rounding errors from growing along it.
    void set_pivot(Code node, double pivot) {
        const double mass = nodes_[node].mass;
        cholesky_.inverse_diagonal[first_row_ + node] =
            1 / (pivot > least_pivot * mass ? pivot : mass);
    }

    Graph graph_;
    Code first_row_;
    SparseCholesky& cholesky_;
    BucketQueue queue_;
    std::vector<Node> nodes_;
    CliqueSampler sampler_;
    Index left_ = 0;
};

}  // namespace

std::span<const Link> CliqueSampler::heaviest_first(std::span<const Link> links) {
    constexpr std::size_t few = 64;
    if (links.size() > few) {
        sorted_.assign(links.begin(), links.end());
        std::ranges::sort(sorted_, std::greater(), &Link::weight);
        return sorted_;
    }
    // A link's place is the count of heavier ones, which takes no branch. Positions break ties.
    sorted_.resize(std::max(sorted_.size(), few));
    constexpr std::size_t step = 8;
    std::array<std::int32_t, few + step> keys;  // NOLINT(*-member-init): only the start is used.
    for (std::size_t at = 0; at < links.size(); ++at) {
        const auto leading_bits = std::bit_cast<std::uint64_t>(links[at].weight) >> 32;
        keys[at] = static_cast<std::int32_t>(leading_bits / few * few + at);
    }
    std::fill_n(&keys[links.size()], step, 0);
    for (std::size_t first = 0; first < links.size(); first += step) {
        std::array<std::int32_t, step> places{};
        for (const std::int32_t key : std::span(keys.data(), links.size())) {
#pragma GCC unroll 1
            for (std::size_t k = 0; k < step; ++k) places[k] += key > keys[first + k] ? 1 : 0;
        }
        for (std::size_t k = 0; k < std::min(step, links.size() - first); ++k) {
            sorted_[places[k]] = links[first + k];
        }
    }
    return {sorted_.data(), links.size()};
}

void eliminate_by_sampling(Graph graph, Code first_row, SparseCholesky& cholesky) {
    SampledElimination(std::move(graph), first_row, cholesky).run();
}

}  // namespace partialmin
