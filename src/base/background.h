#pragma once

#include <functional>
#include <future>

namespace minnow {

/// Runs `work` on a new thread. It and the threads that it starts get a tenth of the time on a core
/// that other threads also want. The future's destructor waits.
[[nodiscard]] std::future<void> in_background(std::function<void()> work);

}  // namespace minnow
