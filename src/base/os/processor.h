#pragma once

#include <string>

#include "base/function_ref.h"

// The processor and its threads. Each system also defines default_thread_count().

namespace minnow::os {

struct ArmFeatures {
  bool dotprod = false;
  bool i8mm = false;
};

/// None on another kind of processor.
[[nodiscard]] ArmFeatures arm_features();

/// Empty if the system does not say.
[[nodiscard]] std::string processor_name();

/// Makes the calling thread give way to others, and leave the terminal's signals to them.
void lower_thread_priority();

/// The calling thread's, in the system's own terms.
[[nodiscard]] int thread_priority();

/// Call at the start of one of `threads` threads that compute together. It takes the priority of
/// the thread that started it, and keeps off a phone's efficiency cores if the others are enough.
/// It gets none of the terminal's signals.
void become_worker(int priority, int threads);

/// Runs `work` with a stack of 8 MiB, which the limits on nested input count on. A thread of macOS
/// has a sixteenth of that, so there `work` runs on another thread while this one waits.
void with_deep_stack(FunctionRef<void()> work);

}  // namespace minnow::os
