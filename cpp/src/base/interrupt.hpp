#pragma once

namespace partialmin {

/// A function that abandons the current call by throwing, if the user has asked for that.
using InterruptHook = void (*)();

/// Sets the calling thread's hook, which may be null, and returns the previous one.
InterruptHook set_interrupt_hook(InterruptHook hook) noexcept;

/// Runs the calling thread's hook. Solvers call this at points where nothing is half-changed.
void check_interrupt();

}  // namespace partialmin
