#include "base/os/memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "base/memory.h"
#include "base/memory_claims.h"
#include "base/os/linux/control_groups.h"
#include "base/os/linux/kernel_figures.h"

namespace minnow {

MemoryUse measure_memory() {
  const KernelFigures machine("/proc/meminfo");
  const KernelFigures process("/proc/self/status");
  MemoryUse use{.own = process.or_zero("RssAnon"), .mapped = process.or_zero("RssFile")};
  use.free = machine.find("MemAvailable").value_or(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  use.free_with_swap = use.free + machine.or_zero("SwapFree");

  std::vector<MemoryLimit> limits = memory_limits("/");
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    // These count addresses, so they are reached sooner than this says; but then an allocation
    // fails, which can be recovered from.
    if (rlimit limit{}; getrlimit(resource, &limit) == 0 && limit.rlim_cur < uint64_t{INT64_MAX} &&
                        limit.rlim_cur != RLIM_INFINITY) {
      limits.push_back({.bytes = static_cast<int64_t>(limit.rlim_cur)});
    }
  }
  for (const MemoryLimit& limit : limits) {
    // A group's figures lag behind, and some sandboxes give none.
    const int64_t room = std::max<int64_t>(limit.bytes - std::max(limit.used, use.own), 0);
    use.free = std::min(use.free, room);
    use.free_with_swap = std::min(use.free_with_swap, room);
  }
  return use;
}

int64_t peak_resident_memory() {
  // Unlike getrusage, this does not inherit the peak of the process that started this one.
  return KernelFigures("/proc/self/status").or_zero("VmHWM");
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void prefer_huge_pages(const std::byte* data, int64_t bytes) {
  constexpr int64_t kHugePageBytes = 2 << 20;
  if (bytes < 2 * kHugePageBytes) return;
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % page_size();
  madvise(const_cast<std::byte*>(data + lead), (bytes - lead) / page_size() * page_size(),
          MADV_HUGEPAGE);
}

void os::share_one_heap() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 1);
#endif
}

}  // namespace minnow
