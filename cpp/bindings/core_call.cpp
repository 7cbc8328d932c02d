#include <chrono>

#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// Getting the GIL back can take milliseconds, so shorter calls keep it.
constexpr Index long_call = 50'000;

void raise_pending_signals() {
    using Clock = std::chrono::steady_clock;
    thread_local Clock::time_point next_check;
    if (Clock::now() < next_check) return;
    next_check = Clock::now() + std::chrono::milliseconds(100);
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace

struct CoreCall::ThreadState {
    Workspace workspace;
    bool in_use = false;
};

CoreCall::CoreCall(Index cost) {
    thread_local ThreadState state;
    thread_ = &state;
    workspace_ = std::exchange(thread_->in_use, true) ? &spare_ : &thread_->workspace;
    if (cost < long_call) return;
    outer_hook_ = set_interrupt_hook(raise_pending_signals);
    released_ = PyEval_SaveThread();
}

// At interpreter exit, PyEval_RestoreThread ends a daemon thread by unwinding it.
// NOLINTNEXTLINE(bugprone-unsafe-to-allow-exceptions)
CoreCall::~CoreCall() noexcept(false) {
    if (workspace_ != &spare_) {
        workspace_->reset(Workspace::kept_by_a_thread);
        thread_->in_use = false;
    }
    if (released_ == nullptr) return;
    set_interrupt_hook(outer_hook_);
    PyEval_RestoreThread(released_);
}

}  // namespace partialmin::bindings
