#include <chrono>
#include <optional>

#include "bindings.hpp"

namespace partialmin::bindings {
namespace {

/// Getting the GIL back can take milliseconds, so shorter calls keep it.
constexpr Index long_call = 50'000;

thread_local PyThreadState* python_thread = nullptr;

void take_gil() {
    or_sleep_at_exit([] { PyEval_RestoreThread(python_thread); });
}

void raise_pending_signals() {
    using Clock = std::chrono::steady_clock;
    thread_local Clock::time_point next_check;
    if (Clock::now() < next_check) return;
    next_check = Clock::now() + std::chrono::milliseconds(100);
    take_gil();
    std::optional<py::error_already_set> error;
    if (PyErr_CheckSignals() != 0) error.emplace();
    PyEval_SaveThread();
    if (error) throw py::error_already_set(*error);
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
    has_released_gil_ = true;
    python_thread = PyEval_SaveThread();
}

CoreCall::~CoreCall() {
    if (workspace_ != &spare_) {
        workspace_->reset(Workspace::kept_by_a_thread);
        thread_->in_use = false;
    }
    if (!has_released_gil_) return;
    set_interrupt_hook(outer_hook_);
    take_gil();
}

}  // namespace partialmin::bindings
