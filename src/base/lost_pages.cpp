#include "base/lost_pages.h"

#include <atomic>
#include <cstdint>
#include <mutex>

#include "base/os/memory.h"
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

bool mend_mapping_at(const void* address) {
  for (LostPageGuard::Slot* slot = first_slot; slot != nullptr; slot = slot->next) {
    const std::byte* begin = slot->begin;
    const size_t size = slot->size;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(begin);
    if (begin == nullptr || offset >= size || begin != slot->begin) continue;
    slot->tripped = true;
    return os::replace_with_zeros({begin, size});
  }
  return false;
}

LostPageGuard::Slot* occupy_slot(std::span<const std::byte> mapping) {
  os::catch_lost_pages(mend_mapping_at);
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
