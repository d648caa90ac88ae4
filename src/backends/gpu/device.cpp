#include "backends/gpu/device.h"

#include <algorithm>

#include "base/checked.h"
#include "base/memory.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kBufferGrain = 16;  // The widest load.
// Kernels index with 32-bit integers.
constexpr int64_t kLargestBuffer = int64_t{1} << 31;

}  // namespace

Device::Device(std::shared_ptr<Driver> driver, int threads)
    : driver_(std::move(driver)), workers_(threads), reserve_(free_bytes() / 4) {}

int64_t Device::max_buffer_bytes() const {
  return std::min(info().max_buffer_bytes, kLargestBuffer) / kBufferGrain * kBufferGrain;
}

int64_t Device::most_work() const {
  // A tenth of a second for a slow phone's GPU, and a fifth for a slow card.
  return int64_t{1} << (info().kind == DeviceKind::kIntegrated ? 32 : 36);
}

int64_t Device::untaken_bytes() const {
  return std::max<int64_t>(info().memory_bytes - Buffer::all_bytes(), 0);
}

int64_t Device::free_bytes() const {
  return shares_memory() ? std::min(untaken_bytes(), available_memory()) : untaken_bytes();
}

bool Device::make_room_to_keep(int64_t bytes) {
  const int64_t lacking = bytes + reserve_ - free_bytes();
  return lacking <= 0 || kept_.drop(lacking, false) >= lacking;
}

BufferPtr Device::borrow(std::span<const std::byte> bytes, std::shared_ptr<const void> owner) {
  return std::ssize(bytes) <= max_buffer_bytes() ? driver_->borrow(bytes, std::move(owner))
                                                 : nullptr;
}

BufferPtr Device::allocate(int64_t bytes) {
  if (bytes > max_buffer_bytes()) {
    throw Error(ErrorCode::kOutOfMemory,
                "a buffer of {} bytes is needed, but {} allows {}; try a smaller context, chunk or "
                "picture, or the CPU",
                bytes, info().name, max_buffer_bytes());
  }
  bytes = std::max(round_up(bytes, kBufferGrain), kBufferGrain);
  if (kept_.bytes() > 0) {
    const int64_t lacking = bytes + reserve_ / 4 - free_bytes();
    if (lacking > 0) kept_.drop(lacking, true);
  }
  // Other programs may hold memory that free_bytes() counts.
  for (;;) {
    try {
      return driver_->allocate(bytes);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kOutOfMemory || kept_.drop(bytes, true) == 0) throw;
    }
  }
}

const BufferPtr& Device::ensure(BufferPtr& buffer, int64_t bytes) {
  if (!buffer || buffer->bytes() < bytes) {
    buffer.reset();
    buffer = allocate(bytes);
  }
  return buffer;
}

bool Device::allows(const Kernel& kernel) {
  const std::lock_guard lock(asking_);
  if (const auto known = allowed_.find(kernel); known != allowed_.end()) return known->second;
  const std::lock_guard turn(running_);
  const bool allowed = kernel.threads <= info().max_threads && driver_->allows(kernel);
  allowed_.emplace(kernel, allowed);
  return allowed;
}

void Device::run(const Batch& batch) {
  const std::lock_guard lock(running_);
  driver_->run(batch);
}

}  // namespace minnow::gpu
