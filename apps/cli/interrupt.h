#pragma once

#include "base/cancel.h"

namespace minnow::cli {

/// Makes Ctrl-C cancel interruption().
void install_signal_handlers();

/// If it is still cancelled when a command ends, the exit code is 130.
[[nodiscard]] CancelToken& interruption();

/// Whether a second Ctrl-C, while the first is pending, ends the process at once. At first it does.
void exit_on_second_interrupt(bool exit);

constexpr int kExitInterrupted = 130;

}  // namespace minnow::cli
