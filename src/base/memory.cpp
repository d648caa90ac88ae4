#include "base/memory.h"

#include <algorithm>

#include "base/error.h"
#include "base/memory_claims.h"
#include "base/os/memory.h"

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
  std::byte* memory = nullptr;
  while ((memory = os::allocate_aligned(std::max(bytes, kCacheLine), kCacheLine)) == nullptr) {
    if (Expendable::drop_any()) continue;
    throw Error(ErrorCode::kOutOfMemory, "out of memory: cannot allocate {} MB", bytes >> 20);
  }
  data_.reset(memory);
  size_ = bytes;
}

void AlignedBuffer::Free::operator()(std::byte* memory) const { os::free_aligned(memory); }

int64_t available_memory() { return measure_memory().free; }

}  // namespace minnow
