#pragma once

#include <functional>
#include <future>

namespace minnow {

/// Runs `work` on a new thread. It and the thread pools that it starts give way on a core that
/// other threads also want: on Linux they get a tenth of its time. The future's destructor waits.
[[nodiscard]] std::future<void> in_background(std::function<void()> work);

}  // namespace minnow
