// Keeps the thread pool busy from several callers at once, for ThreadSanitizer to watch.
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

#include "base/thread_pool.hpp"

namespace {

std::atomic<int> failures{0};

void run_jobs() {
    for (int job = 0; job < 2000; ++job) {
        const int parts = 2 + job % 5;
        const bool should_throw = job % 7 == 0;
        std::vector<int> done(parts);
        bool has_thrown = false;
        try {
            partialmin::parallel_for(parts, [&](int part) {
                ++done[part];
                if (should_throw && part == parts - 1) throw std::runtime_error("planned");
            });
        } catch (const std::runtime_error&) {
            has_thrown = true;
        }
        if (done != std::vector(parts, 1) || has_thrown != should_throw) ++failures;
        partialmin::set_num_threads(partialmin::parts_for(job * 1000) + 1);
    }
}

}  // namespace

int main() {
    std::vector<std::thread> callers;
    for (int caller = 0; caller < 4; ++caller) callers.emplace_back(run_jobs);
    for (std::thread& caller : callers) caller.join();
    std::printf("pool: %d of 8000 jobs failed\n", failures.load());
    return failures == 0 ? 0 : 1;
}
