#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "backends/cpu/workers.h"
#include "backends/gpu/kept_weights.h"
#include "backends/gpu/variants.h"

namespace minnow::gpu {

/// A driver, and the CPU's threads for packing weights and for the ops that it lacks. Everything
/// that one back end loads shares it, from any thread.
class Device {
 public:
  Device(std::shared_ptr<Driver> driver, int threads);

  [[nodiscard]] const DeviceInfo& info() const { return driver_->info(); }
  [[nodiscard]] const std::filesystem::path& cache_dir() const { return driver_->cache_dir(); }
  [[nodiscard]] int64_t max_buffer_bytes() const;
  /// The multiply-adds of a submission that a driver's watchdog will surely let finish.
  [[nodiscard]] int64_t most_work() const;
  [[nodiscard]] bool shares_memory() const { return info().kind != DeviceKind::kDiscrete; }
  /// What this process has not taken of its size. Drivers do not say what other programs hold.
  [[nodiscard]] int64_t untaken_bytes() const;
  /// The same, but of shared memory no more than the host has free.
  [[nodiscard]] int64_t free_bytes() const;
  [[nodiscard]] cpu::Workers& workers() { return workers_; }

  [[nodiscard]] KeptWeights& kept_weights() { return kept_; }
  /// Whether so many more bytes of weights can be kept. It drops those of unloaded programs for
  /// them.
  [[nodiscard]] bool make_room_to_keep(int64_t bytes);

  /// As Driver::borrow().
  [[nodiscard]] BufferPtr borrow(std::span<const std::byte> bytes,
                                 std::shared_ptr<const void> owner);
  /// Kept weights give way to it. The contents are unspecified. More than max_buffer_bytes() throws
  /// kOutOfMemory.
  [[nodiscard]] BufferPtr allocate(int64_t bytes);
  /// Replaces the buffer, and so its contents, if it is null or too small.
  const BufferPtr& ensure(BufferPtr& buffer, int64_t bytes);

  [[nodiscard]] bool allows(const Kernel& kernel);
  void run(const Batch& batch);

  /// It may change only while no pass runs.
  Variants variants;

 private:
  std::shared_ptr<Driver> driver_;
  std::mutex running_;
  std::mutex asking_;
  std::map<Kernel, bool> allowed_;
  cpu::Workers workers_;
  KeptWeights kept_;
  int64_t reserve_;  // Bytes that kept weights leave free.
};

}  // namespace minnow::gpu
