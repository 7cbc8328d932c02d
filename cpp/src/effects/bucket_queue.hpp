#pragma once

#include <algorithm>
#include <vector>

#include "base/views.hpp"

namespace partialmin {

/// Nodes by integer key. Among equals, the last to be filed comes out first.
class BucketQueue {
public:
    explicit BucketQueue(Index size) : heads_(size + 1, -1), nodes_(size) {}

    [[nodiscard]] Code key(Code node) const { return nodes_[node].key; }

    void insert(Code node, Code key) {
        nodes_[node] = {key, -1, heads_[key]};
        if (heads_[key] >= 0) nodes_[heads_[key]].previous = node;
        heads_[key] = node;
        least_ = std::min(least_, key);
    }

    void remove(Code node) {
        const auto [key, previous, next] = nodes_[node];
        (previous >= 0 ? nodes_[previous].next : heads_[key]) = next;
        if (next >= 0) nodes_[next].previous = previous;
    }

    /// Requires a node.
    Code pop() {
        while (heads_[least_] < 0) ++least_;
        const Code node = heads_[least_];
        remove(node);
        return node;
    }

private:
    struct Node {
        Code key;
        Code previous;
        Code next;
    };

    std::vector<Code> heads_;
    std::vector<Node> nodes_;
    Code least_ = 0;
};

}  // namespace partialmin
