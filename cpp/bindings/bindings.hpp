// What the families of bindings share.
#pragma once

#include <chrono>
#include <thread>

#include "arguments.hpp"
#include "base/interrupt.hpp"
#include "base/workspace.hpp"
#include "fast_call.hpp"
#include "groups/partition.hpp"
#include "handles.hpp"

namespace partialmin::bindings {

void bind_runtime(py::module_& module);
void bind_entrances(py::module_& module);
void bind_groups(py::module_& module);
void bind_labels(py::module_& module);
void bind_linalg(py::module_& module);
void bind_segment_columns(py::module_& module);
void bind_lists(py::module_& module);
void bind_ranked(py::module_& module);
void bind_nnls(py::module_& module);
void bind_batch(py::module_& module);
void bind_effects(py::module_& module);
void bind_regression(py::module_& module);
void bind_likelihoods(py::module_& module);
void bind_stream(py::module_& module);
void bind_optimize(py::module_& module);
void bind_ranker(py::module_& module);

/// Python's Partition, which then owns this one.
py::object to_python(Partition built);

/// Returns wait(), a call of Python's C API that may give up the GIL and ask for it again.
///
/// Older Pythons end a daemon thread that asks at exit by unwinding it, and our destructors would
/// then free objects without the GIL. Such a thread sleeps instead, as it does on Python 3.14.
template <class Wait>
auto or_sleep_at_exit(const Wait& wait) {
    try {
        return wait();
    } catch (...) {
        for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
}

/// The scope of one call into the core. It lends the thread's workspace and, if the call is long
/// enough to be worth it, lets other Python threads run and Ctrl-C end the call.
class CoreCall {
public:
    /// `cost` is in nanoseconds or so.
    explicit CoreCall(Index cost);
    CoreCall(const CoreCall&) = delete;
    CoreCall& operator=(const CoreCall&) = delete;
    ~CoreCall();

    [[nodiscard]] Workspace& workspace() { return *workspace_; }

private:
    struct ThreadState;

    ThreadState* thread_;
    Workspace spare_;  ///< For a call from a signal handler, which finds the thread's in use.
    Workspace* workspace_;
    bool has_released_gil_ = false;
    InterruptHook outer_hook_ = nullptr;
};

/// Returns work(workspace), which runs within a CoreCall.
template <class Work>
auto in_core(Index cost, const Work& work) {
    CoreCall call(cost);
    return work(call.workspace());
}

}  // namespace partialmin::bindings
