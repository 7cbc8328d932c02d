#include "base/interrupt.hpp"

#include <utility>

namespace partialmin {
namespace {

thread_local InterruptHook current_hook = nullptr;

}  // namespace

InterruptHook set_interrupt_hook(InterruptHook hook) noexcept {
    return std::exchange(current_hook, hook);
}

void check_interrupt() {
    if (current_hook != nullptr) current_hook();
}

}  // namespace partialmin
