#include "base/os/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "base/memory.h"

namespace minnow {

size_t page_size() {
  static const auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  return size;
}

namespace os {
namespace {

bool (*mend_lost_page)(const void*) = nullptr;

void* start_of(std::span<const std::byte> pages) { return const_cast<std::byte*>(pages.data()); }

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  // macOS on Arm gives the second code for every bus error.
  const bool is_fault = info->si_code == BUS_ADRERR || info->si_code == BUS_ADRALN;
  if (is_fault && mend_lost_page(info->si_addr)) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

struct sigaction bus_error_action() {
  struct sigaction current{};
  sigaction(SIGBUS, nullptr, &current);
  return current;
}

/// A host's own handler stays in place, since a runtime such as the JVM depends on it.
/// The destructor keeps a library that has been unloaded from leaving its handler behind.
struct BusErrorHandler {
  explicit BusErrorHandler(bool (*mend)(const void*)) {
    if (bus_error_action().sa_handler != SIG_DFL) return;
    mend_lost_page = mend;
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, nullptr);
  }
  ~BusErrorHandler() {
    if (bus_error_action().sa_sigaction == on_bus_error) std::signal(SIGBUS, SIG_DFL);
  }
};

}  // namespace

std::byte* allocate_aligned(size_t bytes, size_t alignment) {
  void* memory = nullptr;
  return posix_memalign(&memory, alignment, bytes) == 0 ? static_cast<std::byte*>(memory) : nullptr;
}

void free_aligned(std::byte* memory) { std::free(memory); }

void unmap(std::span<const std::byte> mapping) { munmap(start_of(mapping), mapping.size()); }

void prefetch_pages(std::span<const std::byte> pages) {
  madvise(start_of(pages), pages.size(), MADV_WILLNEED);
}

void release_pages(std::span<const std::byte> pages) {
  madvise(start_of(pages), pages.size(), MADV_DONTNEED);
}

void catch_lost_pages(bool (*mend)(const void*)) { static const BusErrorHandler handler(mend); }

bool replace_with_zeros(std::span<const std::byte> mapping) {
  return mmap(start_of(mapping), mapping.size(), PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1,
              0) != MAP_FAILED;
}

}  // namespace os
}  // namespace minnow
