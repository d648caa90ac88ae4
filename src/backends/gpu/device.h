#pragma once

#include <memory>
#include <mutex>

#include "backends/cpu/workers.h"
#include "backends/gpu/driver.h"

namespace minnow::gpu {

/// A driver, and the CPU's threads for packing weights and for the ops that it lacks. Everything
/// that one back end loads shares it, from any thread.
class Device {
 public:
  Device(std::shared_ptr<Driver> driver, int threads);

  [[nodiscard]] const DeviceInfo& info() const { return driver_->info(); }
  [[nodiscard]] int64_t max_buffer_bytes() const;
  /// What this process has not taken. Drivers do not say what other programs hold.
  [[nodiscard]] int64_t free_bytes() const;
  [[nodiscard]] cpu::Workers& workers() { return workers_; }

  /// The contents are unspecified. More than max_buffer_bytes() throws kOutOfMemory.
  [[nodiscard]] BufferPtr allocate(int64_t bytes);
  /// Replaces the buffer, and so its contents, if it is null or too small.
  const BufferPtr& ensure(BufferPtr& buffer, int64_t bytes);

  void run(const Batch& batch);

  /// The size of gemv's work-groups. It changes no result. Set it before loading anything.
  int gemv_threads = 64;

 private:
  std::shared_ptr<Driver> driver_;
  std::mutex running_;
  cpu::Workers workers_;
};

}  // namespace minnow::gpu
