#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "base/workspace.hpp"

namespace partialmin {

/// Parallel links count as so many at most. More make a better preconditioner, and a larger one.
constexpr Code most_copies = 2;

/// One end of some parallel links, which have this weight in all.
struct Link {
    double weight;
    Code to;
    Code copies;
};

/// Lists of links that are added to in any order, while nodes are taken away.
///
/// A list is tidied only when it is full or is read: links to the same node are then merged, and
/// those to a node that has gone are dropped. So each change costs a constant time on average.
class Graph {
public:
    explicit Graph(Index size = 0) : lists_(size), places_(size, unseen) {}

    [[nodiscard]] Code size() const { return static_cast<Code>(lists_.size()); }
    [[nodiscard]] bool has(Code node) const { return places_[node] != gone; }

    /// Adds to the list of `from` alone.
    void add(Code from, Link link) {
        List& list = lists_[from];
        if (list.count == list.capacity) make_room(list);
        list.links[list.count++] = link;
    }

    void prefetch(Code node) const { __builtin_prefetch(lists_[node].links + lists_[node].count); }

    /// One link for each neighbour. They last until the next change to this node.
    std::span<Link> links_of(Code node);

    void remove(Code node);

private:
    struct List {
        Link* links = nullptr;
        std::uint32_t count = 0;
        std::uint32_t capacity = 0;  ///< A power of two, or 0.
    };

    static constexpr Code unseen = -1;
    static constexpr Code gone = -2;

    void tidy(List& list);
    void make_room(List& list);
    void release(const List& list);

    std::vector<List> lists_;
    std::vector<Code> places_;  ///< Of each node within the list that is being tidied.
    std::unique_ptr<Workspace> memory_ = std::make_unique<Workspace>(Index{4} << 20);
    std::array<std::vector<Link*>, 32> released_;  ///< By the logarithm of their capacity.
};

}  // namespace partialmin
