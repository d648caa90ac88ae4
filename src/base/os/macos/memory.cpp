#include "base/os/memory.h"

#include <mach/mach.h>
#include <malloc/malloc.h>

#include <algorithm>

#include "base/memory.h"
#include "base/memory_claims.h"
#include "base/os/macos/sysctl.h"

namespace minnow {
namespace {

task_vm_info_data_t own_memory() {
  task_vm_info_data_t info{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return info;
}

}  // namespace

MemoryUse measure_memory() {
  static const mach_port_t kHost = mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  host_statistics64(kHost, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
  // What Activity Monitor calls used. The rest is free, or holds files and gives way.
  const int64_t used = int64_t{pages.internal_page_count} - pages.purgeable_count +
                       pages.wire_count + pages.compressor_page_count;
  const int64_t all = os::kernel_number("hw.memsize");
  const int64_t free = std::max<int64_t>(all - used * static_cast<int64_t>(vm_kernel_page_size), 0);
  const task_vm_info_data_t process = own_memory();
  const auto own = static_cast<int64_t>(process.internal + process.compressed);
  // Swap files grow on demand, so all that is not wired down can be had in the end.
  const int64_t wired = int64_t{pages.wire_count} * static_cast<int64_t>(vm_kernel_page_size);
  return {.free = free,
          .free_with_swap = std::max(free, all - wired - own),
          .own = own,
          .mapped = static_cast<int64_t>(process.external)};
}

int64_t peak_resident_memory() { return static_cast<int64_t>(own_memory().resident_size_peak); }

void return_freed_memory() { malloc_zone_pressure_relief(nullptr, 0); }

// A program cannot ask for larger pages on Apple's processors, whose own are of 16 KiB.
void prefer_huge_pages(const std::byte* /*data*/, int64_t /*bytes*/) {}

// The allocator has a heap for each core, and not for each thread.
void os::share_one_heap() {}

}  // namespace minnow
