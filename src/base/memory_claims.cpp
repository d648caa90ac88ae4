#include "base/memory_claims.h"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "base/per_process.h"

namespace minnow {
namespace {

// A tenth of the memory, within these bounds, stays free for whatever claims nothing.
constexpr int64_t kLeastMargin = int64_t{16} << 20;
constexpr int64_t kMostMargin = int64_t{256} << 20;
constexpr int64_t kLeastWorkingRoom = int64_t{384} << 20;
constexpr int64_t kPlentyFactor = 16;

struct Books {
  std::recursive_mutex mutex;
  std::vector<Expendable*> expendables;
  int64_t claimed = 0;
  int holders = 0;
};

Books& books() { return per_process<Books>(); }

// What the allocator holds back counts as used until it is returned.
template <typename Fits>
bool drop_until(const Fits& fits) {
  do {
    return_freed_memory();
    if (fits()) return true;
  } while (Expendable::drop_any());
  return false;
}

}  // namespace

Expendable::Expendable(std::function<bool()> drop_one) : drop_one_(std::move(drop_one)) {
  const std::scoped_lock lock(books().mutex);
  books().expendables.push_back(this);
}

Expendable::~Expendable() {
  const std::scoped_lock lock(books().mutex);
  std::erase(books().expendables, this);
}

bool Expendable::drop_any() {
  const std::scoped_lock lock(books().mutex);
  std::vector<Expendable*>& all = books().expendables;
  const auto giver = std::ranges::find_if(all, [](Expendable* one) { return one->drop_one_(); });
  if (giver == all.end()) return false;
  std::rotate(giver, giver + 1, all.end());  // They take turns.
  return true;
}

bool make_memory_free(int64_t bytes) {
  const auto fits = [&] { return bytes <= measure_memory().free; };
  return fits() || drop_until(fits);
}

void require_memory(int64_t bytes, std::string_view what) {
  const auto room = [] { return measure_memory().free_with_swap - kLeastMargin; };
  const auto fits = [&] { return bytes <= room(); };
  if (fits() || drop_until(fits)) return;
  throw Error(ErrorCode::kOutOfMemory, "out of memory: {} needs {} MB, and {} MB are free", what,
              (bytes >> 20) + 1, std::max<int64_t>(room(), 0) >> 20);
}

// Weights that gave way would be read from the disk for every token. But a model that fills the
// memory must still be able to run, so weights that leave too little get only half of it.
int64_t MemoryClaim::set_aside(const MemoryUse& use) const {
  const int64_t all = use.free + use.own;
  const int64_t weights = std::max(use.mapped, mapped_bytes_);
  const bool leave_enough = all - weights >= std::max(all / 4, kLeastWorkingRoom);
  return (leave_enough ? weights : std::min(weights, all / 2)) +
         std::clamp(all / 10, kLeastMargin, kMostMargin);
}

int64_t MemoryClaim::spare() const {
  const std::scoped_lock lock(books().mutex);
  const MemoryUse use = measure_memory();
  // Waiting for others is better than swapping, and swapping is better than failing.
  const int64_t free = has_rivals() ? use.free : use.free_with_swap;
  return std::max<int64_t>(free - set_aside(use) - (books().claimed - bytes_), 0);
}

int64_t MemoryClaim::ceiling() const {
  const MemoryUse use = measure_memory();
  return std::max<int64_t>(use.free_with_swap + use.own - set_aside(use), 0);
}

bool MemoryClaim::has_rivals() const {
  const std::scoped_lock lock(books().mutex);
  return books().holders > (held_ ? 1 : 0);
}

bool MemoryClaim::take(int64_t bytes) {
  const std::scoped_lock lock(books().mutex);
  const auto fits = [&] { return bytes <= spare(); };
  if (!fits() && !drop_until(fits)) return false;
  set(bytes);
  return true;
}

bool MemoryClaim::take_if_plentiful(int64_t bytes) {
  const std::scoped_lock lock(books().mutex);
  if (bytes > spare() / kPlentyFactor) return false;
  set(bytes);
  return true;
}

void MemoryClaim::reduce_to(int64_t bytes) {
  if (bytes >= bytes_) return;
  const std::scoped_lock lock(books().mutex);
  set(std::max<int64_t>(bytes, 0));
}

void MemoryClaim::release() {
  if (!held_) return;
  const std::scoped_lock lock(books().mutex);
  set(0);
  held_ = false;
  --books().holders;
}

void MemoryClaim::set(int64_t bytes) {
  books().claimed += bytes - std::exchange(bytes_, bytes);
  if (!std::exchange(held_, true)) ++books().holders;
}

}  // namespace minnow
