// Threads that come and go, each with a workspace of its own, beside a pool that outlives main().
#include <atomic>
#include <partialmin/partialmin.hpp>
#include <thread>

#include "checks.hpp"

namespace pm = partialmin;

namespace {

/// The groups are the even and the odd numbers below `rows`, which must be even.
bool finds_the_means(int rows) {
    std::vector<int> labels(rows);
    Doubles values(rows), means(2);
    for (int row = 0; row < rows; ++row) labels[row] = row % 2, values[row] = row;
    pm::group_means(values, pm::Groups(labels), means);
    return means == Doubles{rows / 2.0 - 1, rows / 2.0};
}

}  // namespace

int main() {
    expect(pm_set_num_threads(3) == PM_OK);
    for (int round = 0; round < 50; ++round) {
        std::atomic<int> right = 0;
        std::vector<std::thread> callers;
        for (const int rows : {2, 100, 10'000, 1'000'000}) {
            callers.emplace_back([&right, rows] { right += finds_the_means(rows); });
        }
        for (std::thread& caller : callers) caller.join();
        expect(right == 4);
    }
    return conclude(pm_isa());
}
