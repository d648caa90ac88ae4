#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/error.h"

namespace minnow {
namespace {

// The number that follows `key` in a file of white-space-separated words; with no key, the first.
std::optional<int64_t> read_number(const char* path, std::string_view key = {}) {
  std::ifstream file(path);
  std::string word;
  while (!key.empty() && file >> word && word != key) {
  }
  int64_t number = 0;
  if (file >> number) return number;
  return std::nullopt;
}

}  // namespace

AlignedBuffer::AlignedBuffer(size_t bytes) { ensure(bytes); }

void AlignedBuffer::ensure(size_t bytes) {
  if (data_ && bytes <= size_) return;
  data_.reset();
  void* memory = nullptr;
  if (posix_memalign(&memory, kCacheLine, std::max(bytes, kCacheLine)) != 0) {
    throw Error(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} MB", bytes >> 20);
  }
  data_.reset(static_cast<std::byte*>(memory));
  size_ = bytes;
}

void AlignedBuffer::Free::operator()(std::byte* memory) const { std::free(memory); }

int64_t available_memory() {
  const auto kilobytes = read_number("/proc/meminfo", "MemAvailable:");
  int64_t bytes = kilobytes ? *kilobytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (const auto limit = read_number("/sys/fs/cgroup/memory.max")) {
    // Cached files count as usage too, but give way, so only anonymous memory is taken off.
    const int64_t used = read_number("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
    bytes = std::min(bytes, std::max<int64_t>(*limit - used, 0));
  }
  return bytes;
}

int64_t peak_resident_memory() {
  // Unlike getrusage, this does not inherit the peak of the process that started this one.
  return read_number("/proc/self/status", "VmHWM:").value_or(0) * 1024;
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
