#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"
#include "base/kernel_figures.h"
#include "base/memory_claims.h"

namespace minnow {
namespace {

// Smaller buffers fit in the margin that is kept free, and are too many to check.
constexpr size_t kCheckedBytes = 16 << 20;

}  // namespace

AlignedBuffer::AlignedBuffer(size_t bytes) { ensure(bytes); }

void AlignedBuffer::ensure(size_t bytes) {
  if (data_ && bytes <= size_) return;
  data_.reset();
  if (bytes >= kCheckedBytes) {
    require_memory(static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX)), "a buffer");
  }
  void* memory = nullptr;
  while (posix_memalign(&memory, kCacheLine, std::max(bytes, kCacheLine)) != 0) {
    if (Expendable::drop_any()) continue;
    throw Error(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} MB", bytes >> 20);
  }
  data_.reset(static_cast<std::byte*>(memory));
  size_ = bytes;
}

void AlignedBuffer::Free::operator()(std::byte* memory) const { std::free(memory); }

int64_t available_memory() { return measure_memory().free; }

int64_t peak_resident_memory() {
  // Unlike getrusage, this does not inherit the peak of the process that started this one.
  return KernelFigures("/proc/self/status").or_zero("VmHWM");
}

void return_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

void prefer_huge_pages([[maybe_unused]] const std::byte* data, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr int64_t kHugePageBytes = 2 << 20;
  if (bytes < 2 * kHugePageBytes) return;
  const size_t lead = -reinterpret_cast<uintptr_t>(data) % page_size();
  madvise(const_cast<std::byte*>(data + lead), (bytes - lead) / page_size() * page_size(),
          MADV_HUGEPAGE);
#endif
}

size_t page_size() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

}  // namespace minnow
