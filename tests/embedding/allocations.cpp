// Prints how often each call allocates once it is warm.
#include <cstdio>
#include <partialmin/partialmin.hpp>
#include <random>
#include <vector>

#include "watched_new.hpp"

namespace pm = partialmin;

namespace {

long allocations = 0;

template <class Call>
void count(const char* name, const Call& call) {
    for (int step = 0; step < 200; ++step) call(step);
    const long before = allocations;
    for (int step = 200; step < 5000; ++step) call(step);
    std::printf("%s %ld\n", name, allocations - before);
}

}  // namespace

void on_allocation() {
    ++allocations;
}

int main() {
    constexpr int rows = 100;
    constexpr int columns = 8;
    std::mt19937_64 random(0);
    std::vector<double> data(rows * columns + 5000);
    for (double& value : data) value = std::normal_distribution<double>()(random);
    const auto slice = [&](int first, int size) { return std::span(data).subspan(first, size); };
    std::vector<int> ids(rows);
    for (int& id : ids) id = static_cast<int>(random() % 10);
    const pm::Input a(data.data(), rows, columns);
    const pm::Groups groups(ids);
    const std::vector<double> ones(rows, 1);
    std::vector<double> x(columns), wide(rows * columns), grad(rows), per_list(10), u(10);
    pm::Workspace scratch;

    count("control", [&](int) { pm::Groups{ids}; });
    pm::Nnls solver(a);
    pm::Nnls singular(pm::Input(data.data(), rows, columns, 1, 0), {.total = 1});
    count("prepared", [&](int at) { solver.solve(slice(at, rows), {x}); });
    count("singular", [&](int at) { singular.solve(slice(at, rows), {x}); });
    count("nnls", [&](int at) { pm::nnls(a, slice(at, rows), {x}, {}, ones, &scratch); });
    count("grouped", [&](int at) { pm::grouped_nnls(a, slice(at, rows), groups, {{x}}); });

    const std::vector<double> cap = {0.05};
    const pm::Options terms{.total = 1,
                            .l1 = cap,
                            .l2_each = cap,
                            .penalty = {data.data(), 2, columns},
                            .constraints = {.matrix = {data.data(), 3, columns}, .upper = cap}};
    std::vector<double> dual(columns + 3);
    pm::Nnls constrained(a, terms);
    count("prepared_terms", [&](int at) { constrained.solve(slice(at, rows), {x, dual}); });
    count("nnls_terms", [&](int at) { pm::nnls(a, slice(at, rows), {x, dual}, terms); });
    count("grouped_terms",
          [&](int at) { pm::grouped_nnls(a, slice(at, rows), groups, {{x, dual}}, terms); });

    for (const pm::Memory memory :
         {pm::Memory{}, {.window = 15}, {.window = 1000}, {.decay = 0.9}}) {
        pm::StreamingGroupedNnls stream(columns, memory);
        count("tick", [&](int at) {
            const double outlier = at % 1500 == 0 ? 1e9 : 0;
            stream.update(slice(at, columns), data[at + 50] + outlier, ids[at % rows], x);
        });
    }

    using Stream = pm::StreamingGroupedNnls;
    for (const auto make : {Stream::with_span, Stream::with_halflife}) {
        Stream stream = make(columns, 50, terms);
        count("timed_tick_terms", [&](int at) {
            stream.update_at(at, slice(at, columns), data[at + 50], ids[at % rows], x);
        });
    }

    count("demean",
          [&](int) { pm::demean(a, groups, {wide.data(), rows, columns}, ones, &scratch); });
    count("logsumexp",
          [&](int at) { pm::segment_logsumexp(slice(at, rows), groups, per_list, &scratch); });
    count("listwise",
          [&](int at) { pm::listwise_loss({slice(at, rows), ones}, groups, grad, &scratch); });
    count("flattened", [&](int at) {
        pm::flattened_loss({slice(at, rows), ones}, {ids, u}, grad, per_list, &scratch);
    });
}
