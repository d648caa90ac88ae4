#include "base/background.h"

#include <sys/resource.h>

#include <utility>

namespace minnow {

std::future<void> in_background(std::function<void()> work) {
  return std::async(std::launch::async, [work = std::move(work)] {
#ifdef __linux__  // Elsewhere this would lower the whole process.
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 10);
#endif
    work();
  });
}

}  // namespace minnow
