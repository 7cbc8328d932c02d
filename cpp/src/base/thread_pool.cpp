#include "base/thread_pool.hpp"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace partialmin {
namespace {

/// Waking a thread costs about 60 us, so a part must be worth several times that.
constexpr Index cost_per_part = 200'000;

/// Waits a little for `is_over` without sleeping, since one job tends to follow another. On a
/// virtual machine, a thread that has just been woken often adds little speed for some
/// milliseconds.
template <class Condition>
void linger(std::unique_lock<std::mutex>& lock, const Condition& is_over) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point end = Clock::now() + std::chrono::milliseconds(2);
    lock.unlock();
    while (!is_over() && Clock::now() < end) std::this_thread::yield();
    lock.lock();
}

struct Job {
    void (*task)(const void*, int) = nullptr;
    const void* context = nullptr;
    int parts = 0;
};

class Pool {
public:
    /// Runs the job, the caller helping. Returns false at once if another job holds the pool.
    bool try_run(const Job& job) {
        std::unique_lock lock(mutex_);
        if (busy_) return false;
        hire(job.parts - 1);
        busy_ = true;
        job_ = job;
        ++jobs_;
        next_part_ = 0;
        unfinished_ = job.parts;
        posted_.notify_all();
        run_parts(lock);
        linger(lock, [this] { return unfinished_ == 0; });
        finished_.wait(lock, [this] { return unfinished_ == 0; });
        busy_ = false;
        if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
        return true;
    }

private:
    void hire(int wanted) {
        for (; workers_ < wanted; ++workers_) {
            try {
                std::thread([this] { serve(); }).detach();
            } catch (const std::system_error&) {
                return;  // At the process's thread limit; the threads we have share the parts.
            }
        }
    }

    [[noreturn]] void serve() {
        std::unique_lock lock(mutex_);
        for (;;) {
            posted_.wait(lock, [this] { return next_part_ < job_.parts; });
            run_parts(lock);
            linger(lock, [this, done = jobs_.load()] { return jobs_ != done; });
        }
    }

    void run_parts(std::unique_lock<std::mutex>& lock) {
        while (next_part_ < job_.parts) {
            const int part = next_part_++;
            std::exception_ptr failure;
            lock.unlock();
            try {
                job_.task(job_.context, part);
            } catch (...) {
                failure = std::current_exception();
            }
            lock.lock();
            if (!failure_) failure_ = failure;
            if (--unfinished_ == 0) finished_.notify_one();
        }
    }

    std::mutex mutex_;
    std::condition_variable posted_;
    std::condition_variable finished_;
    std::exception_ptr failure_;
    Job job_;
    int next_part_ = 0;
    std::atomic<int> unfinished_ = 0;
    std::atomic<unsigned> jobs_ = 0;
    int workers_ = 0;
    bool busy_ = false;
};

std::atomic<int> thread_count{1};

/// Never destroyed, since its threads may outlive main(). A forked child has none of those
/// threads, and may find the mutex locked, so it abandons the pool and makes another.
std::atomic<Pool*> shared_pool{nullptr};
#ifndef _WIN32
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { shared_pool = nullptr; });
#endif

Pool& pool() {
    Pool* existing = shared_pool;
    if (existing != nullptr) return *existing;
    auto fresh = std::make_unique<Pool>();
    return shared_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release()
                                                                      : *existing;
}

}  // namespace

int num_threads() noexcept {
    return thread_count.load(std::memory_order_relaxed);
}

void set_num_threads(int count) noexcept {
    thread_count.store(count, std::memory_order_relaxed);
}

int parts_for(Index cost) noexcept {
    return static_cast<int>(std::clamp<Index>(cost / cost_per_part, 1, num_threads()));
}

void run_on_pool(int parts, void (*task)(const void*, int), const void* context) {
    if (pool().try_run({task, context, parts})) return;
    for (int part = 0; part < parts; ++part) task(context, part);
}

}  // namespace partialmin
