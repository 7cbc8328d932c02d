#include "effects/graph.hpp"

#include <algorithm>
#include <bit>
#include <new>

namespace partialmin {

std::span<Link> Graph::links_of(Code node) {
    List& list = lists_[node];
    tidy(list);
    return {list.links, list.count};
}

void Graph::remove(Code node) {
    release(lists_[node]);
    lists_[node] = {};
    places_[node] = gone;
}

void Graph::tidy(List& list) {
    Link* links = list.links;
    Code* places = places_.data();
    Code count = 0;
    for (const Link link : std::span(links, list.count)) {
        const Code place = places[link.to];
        if (place == unseen) {
            places[link.to] = count;
            links[count++] = link;
        } else if (place != gone) {
            links[place].weight += link.weight;
            links[place].copies = std::min(links[place].copies + link.copies, most_copies);
        }
    }
    list.count = count;
    for (const Link& link : std::span(links, count)) places[link.to] = unseen;
}

void Graph::make_room(List& list) {
    tidy(list);
    if (list.count < list.capacity / 2) return;
    const std::uint32_t capacity = std::max(2 * list.capacity, 8U);
    if (capacity <= list.capacity) throw std::bad_alloc();
    std::vector<Link*>& spare = released_[std::countr_zero(capacity)];
    Link* links = spare.empty() ? memory_->take<Link>(capacity) : spare.back();
    if (!spare.empty()) spare.pop_back();
    std::copy_n(list.links, list.count, links);
    release(list);
    list = {links, list.count, capacity};
}

void Graph::release(const List& list) {
    if (list.capacity > 0) released_[std::countr_zero(list.capacity)].push_back(list.links);
}

}  // namespace partialmin
