// A small fork-safe thread pool.
//
// Work is cut into parts by its size and the thread count alone, never by timing, so results
// repeat bit for bit even when the pool is busy and the caller runs every part itself.
#pragma once

#include "base/views.hpp"

namespace partialmin {

int num_threads() noexcept;

/// Requires count >= 1. Threads start on the first call that needs them.
void set_num_threads(int count) noexcept;

/// How many parts a job deserves, given its cost in nanoseconds or so on one thread.
int parts_for(Index cost) noexcept;

struct Range {
    Index begin;
    Index end;

    [[nodiscard]] Index size() const { return end - begin; }
};

/// The share of [0, count) that falls to `part`.
inline Range share(Index count, int part, int parts) {
    return {count * part / parts, count * (part + 1) / parts};
}

void run_on_pool(int parts, void (*task)(const void* context, int part), const void* context);

/// Calls task(part) for each part in [0, parts), and returns when all have ended.
/// The first exception, if there is one, is rethrown.
template <class Task>
void parallel_for(int parts, const Task& task) {
    if (parts == 1) {
        task(0);
        return;
    }
    run_on_pool(
        parts, [](const void* context, int part) { (*static_cast<const Task*>(context))(part); },
        &task);
}

}  // namespace partialmin
