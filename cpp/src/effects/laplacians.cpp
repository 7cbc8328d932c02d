#include "effects/laplacians.hpp"

#include "base/interrupt.hpp"
#include "effects/sampled_elimination.hpp"

namespace partialmin {
namespace {

/// A factor with no more levels adds few slow directions, and iterations find those.
constexpr Index few_levels = 32;

/// The graph of the links that add_links(groups, graph) lists, at one end, for a share of the
/// groups.
template <class AddLinks>
Graph gather_graph(const Cells& cells, Index size, const AddLinks& add_links) {
    const int parts = cells.affordable_parts();
    std::vector<Graph> pieces(parts);
    parallel_for(parts, [&](int part) {
        Graph piece(size);
        add_links(cells.layout().share_of_groups(part, parts), piece);
        pieces[part] = std::move(piece);
    });
    Graph graph(size);
    for (Code node = 0; node < size; ++node) {
        for (Graph& piece : pieces) {
            for (const Link& link : piece.links_of(node)) {
                graph.add(node, link);
                graph.add(link.to, {link.weight, node, link.copies});
            }
        }
    }
    return graph;
}

/// The groups are eliminated by sampling too, so that a large one costs no more than its cells.
Graph graph_of_factor(const Cells& cells, Index factor) {
    const CellLayout& layout = cells.layout();
    const Range levels = layout.levels_of_factor(factor);
    const auto varies_in = [&](Index group) {
        return layout.shared_levels(group)[factor] == layout.levels();
    };
    Index count = 0;
    for (Index group = 0; group < layout.groups(); ++group) {
        count += varies_in(group) ? layout.count_of(group) : 0;
    }
    // Where many groups meet the same levels, their errors even out.
    const Code copies = count > 32 * levels.size() ? 1 : most_copies;
    return gather_graph(cells, levels.size(), [&](Range groups, Graph& graph) {
        CliqueSampler sampler;
        SparseSum weights(levels.size());
        std::vector<Link> links;
        for (Index group = groups.begin; group < groups.end; ++group) {
            if (group % 4096 == 0) check_interrupt();
            if (!varies_in(group)) continue;
            const auto [first, last] = layout.cells_of(group);
            for (Index cell = first; cell < last; ++cell) {
                const auto node = static_cast<Code>(layout.levels_of(cell)[factor] - levels.begin);
                weights.add(node, cells.weight_of(cell));
            }
            links.clear();
            weights.drain(
                [&](Code node, double weight) { links.push_back({weight, node, copies}); });
            sampler.sample(links, ~group, [&](Code a, Code b, double weight) {
                graph.add(std::min(a, b), {weight, std::max(a, b), 1});
            });
        }
    });
}

/// Its nodes are all the levels, of which those of other factors have no links.
Graph graph_of_pair(const Cells& cells, Index one, Index other) {
    const CellLayout& layout = cells.layout();
    return gather_graph(cells, layout.levels(), [&](Range groups, Graph& graph) {
        for (Index group = groups.begin; group < groups.end; ++group) {
            const auto [first, last] = layout.cells_of(group);
            for (Index cell = first; cell < last; ++cell) {
                // One of the two is the spare level, which is the highest.
                const auto level = [&](Index k) {
                    return std::min(layout.levels_of(cell)[k], layout.shared_levels(group)[k]);
                };
                graph.add(level(one), {cells.weight_of(cell), level(other), most_copies});
            }
        }
    });
}

SparseCholesky eliminate_pair(const Cells& cells, Index one, Index other) {
    SparseCholesky cholesky;
    cholesky.inverse_diagonal.resize(cells.levels());
    eliminate_by_sampling(graph_of_pair(cells, one, other), 0, cholesky);
    const Index border = cells.layout().levels_of_factor(other).begin;
    SparseMatrix& lower = cholesky.lower;
    for (Index k = 0; k < std::ssize(cholesky.pivots); ++k) {
        for (Index at = lower.offsets[k]; at < lower.offsets[k + 1]; ++at) {
            if ((cholesky.pivots[k] < border) != (lower.columns[at] < border))
                lower.values[at] *= -1;
        }
    }
    return cholesky;
}

}  // namespace

std::vector<SparseCholesky> sample_laplacians(const Cells& cells) {
    const CellLayout& layout = cells.layout();
    std::vector<SparseCholesky> triangles(1);
    for (const double entry : std::span(cells.diagonal(), cells.levels())) {
        triangles[0].inverse_diagonal.push_back(entry > 0 ? 1 / entry : 0);
    }
    for (Index factor = 0; factor < layout.factors(); ++factor) {
        const Range levels = layout.levels_of_factor(factor);
        if (levels.size() <= few_levels) continue;
        eliminate_by_sampling(graph_of_factor(cells, factor), static_cast<Code>(levels.begin),
                              triangles[0]);
        for (Index earlier = 0; earlier < factor; ++earlier) {
            if (layout.levels_of_factor(earlier).size() <= few_levels) continue;
            triangles.push_back(eliminate_pair(cells, earlier, factor));
        }
    }
    return triangles;
}

}  // namespace partialmin
