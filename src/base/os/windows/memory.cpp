#include "base/os/memory.h"

#include "base/os/windows/win32.h"
// These need the header above.
#include <malloc.h>
#include <psapi.h>

#include <algorithm>

#include "base/memory.h"
#include "base/memory_claims.h"

namespace minnow {
namespace {

PROCESS_MEMORY_COUNTERS own_counters() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters;
}

}  // namespace

MemoryUse measure_memory() {
  MEMORYSTATUSEX machine{.dwLength = sizeof machine};
  GlobalMemoryStatusEx(&machine);
  const PROCESS_MEMORY_COUNTERS process = own_counters();
  const auto resident = static_cast<int64_t>(process.WorkingSetSize);
  const int64_t own = std::min<int64_t>(process.PagefileUsage, resident);
  // Windows counts the resident parts of mapped files as used, though they would give way.
  const auto free = static_cast<int64_t>(machine.ullAvailPhys) + resident - own;
  // It grants no more than the memory and the paging file can hold, within any job's limit.
  const auto grantable = static_cast<int64_t>(machine.ullAvailPageFile);
  return {.free = std::min(free, grantable),
          .free_with_swap = grantable,
          .own = own,
          .mapped = resident - own};
}

int64_t peak_resident_memory() { return static_cast<int64_t>(own_counters().PeakWorkingSetSize); }

// The heap returns a large block as soon as it is freed.
void return_freed_memory() {}

// Large pages need a privilege that users do not have.
void prefer_huge_pages(const std::byte* /*data*/, int64_t /*bytes*/) {}

size_t page_size() {
  static const size_t kSize = [] {
    SYSTEM_INFO system{};
    GetSystemInfo(&system);
    return system.dwPageSize;
  }();
  return kSize;
}

namespace os {
namespace {

bool (*mend_lost_page)(const void*) = nullptr;

void* start_of(std::span<const std::byte> pages) { return const_cast<std::byte*>(pages.data()); }

// While one thread exchanges a mapping for zeros, the others find nothing at its addresses.
LONG CALLBACK on_exception(EXCEPTION_POINTERS* exception) {
  const EXCEPTION_RECORD& record = *exception->ExceptionRecord;
  const bool is_failed_read = (record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR ||
                               record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION) &&
                              record.ExceptionInformation[0] == 0;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* address = reinterpret_cast<const void*>(record.ExceptionInformation[1]);
  return is_failed_read && mend_lost_page(address) ? EXCEPTION_CONTINUE_EXECUTION
                                                   : EXCEPTION_CONTINUE_SEARCH;
}

/// The destructor keeps a library that has been unloaded from leaving its handler behind.
struct ExceptionHandler {
  explicit ExceptionHandler(bool (*mend)(const void*)) {
    mend_lost_page = mend;
    handle = AddVectoredExceptionHandler(0, on_exception);
  }
  ~ExceptionHandler() { RemoveVectoredExceptionHandler(handle); }

  void* handle;
};

}  // namespace

std::byte* allocate_aligned(size_t bytes, size_t alignment) {
  return static_cast<std::byte*>(_aligned_malloc(bytes, alignment));
}

void free_aligned(std::byte* memory) { _aligned_free(memory); }

// The threads have one heap already.
void share_one_heap() {}

void unmap(std::span<const std::byte> mapping) {
  // It is no longer a view if it was replaced with zeros.
  if (!UnmapViewOfFile(mapping.data())) VirtualFree(start_of(mapping), 0, MEM_RELEASE);
}

void prefetch_pages(std::span<const std::byte> pages) {
  WIN32_MEMORY_RANGE_ENTRY range{start_of(pages), pages.size()};
  PrefetchVirtualMemory(GetCurrentProcess(), 1, &range, 0);
}

// Unlocking pages that are not locked takes them out of the working set.
void release_pages(std::span<const std::byte> pages) {
  VirtualUnlock(start_of(pages), pages.size());
}

void catch_lost_pages(bool (*mend)(const void*)) { static const ExceptionHandler handler(mend); }

bool replace_with_zeros(std::span<const std::byte> mapping) {
  static SRWLOCK lock = SRWLOCK_INIT;
  AcquireSRWLockExclusive(&lock);
  MEMORY_BASIC_INFORMATION region{};
  VirtualQuery(mapping.data(), &region, sizeof region);
  const bool replaced = region.Type == MEM_PRIVATE ||
                        (UnmapViewOfFile(mapping.data()) &&
                         VirtualAlloc(start_of(mapping), mapping.size(), MEM_RESERVE | MEM_COMMIT,
                                      PAGE_READONLY) != nullptr);
  ReleaseSRWLockExclusive(&lock);
  return replaced;
}

}  // namespace os
}  // namespace minnow
