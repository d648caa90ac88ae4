#include "base/background.h"

#include <utility>

#include "base/os/processor.h"

namespace minnow {

std::future<void> in_background(std::function<void()> work) {
  return std::async(std::launch::async, [work = std::move(work)] {
    os::lower_thread_priority();
    os::with_deep_stack([&] { work(); });
  });
}

}  // namespace minnow
