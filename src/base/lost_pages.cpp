#include "base/lost_pages.h"

#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

#include "base/per_process.h"

namespace minnow {

// The handler can take no lock, so slots are reused and never freed.
struct LostPageGuard::Slot {
  std::atomic<const std::byte*> begin{nullptr};  // Null while the slot is free.
  std::atomic<size_t> size{0};
  std::atomic<bool> tripped{false};
  Slot* next = nullptr;
};

namespace {

constinit std::atomic<LostPageGuard::Slot*> first_slot{nullptr};

bool replace_with_zeros(const void* address) {
  for (LostPageGuard::Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    const std::byte* begin = slot->begin;
    const size_t size = slot->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin);
    if (begin == nullptr || offset >= size || begin != slot->begin) continue;
    slot->tripped = true;
    return mmap(const_cast<std::byte*>(begin), size, PROT_READ,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  }
  return false;
}

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  if (info->si_code == BUS_ADRERR && replace_with_zeros(info->si_addr)) return;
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
  BusErrorHandler() {
    if (bus_error_action().sa_handler != SIG_DFL) return;
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, nullptr);
  }
  ~BusErrorHandler() {
    if (bus_error_action().sa_sigaction == on_bus_error) std::signal(SIGBUS, SIG_DFL);
  }
};

LostPageGuard::Slot* occupy_slot(std::span<const std::byte> mapping) {
  static const BusErrorHandler handler;
  struct SlotsMutex : std::mutex {};
  const std::scoped_lock<std::mutex> lock(per_process<SlotsMutex>());
  LostPageGuard::Slot* slot = first_slot;
  while (slot != nullptr && slot->begin != nullptr) slot = slot->next;
  if (slot == nullptr) first_slot = slot = new LostPageGuard::Slot{.next = first_slot};
  slot->tripped = false;
  slot->size = mapping.size();
  slot->begin = mapping.data();
  return slot;
}

}  // namespace

LostPageGuard::LostPageGuard(std::span<const std::byte> mapping) : slot_(occupy_slot(mapping)) {}

LostPageGuard::~LostPageGuard() { slot_->begin = nullptr; }

bool LostPageGuard::tripped() const { return slot_->tripped; }

}  // namespace minnow
