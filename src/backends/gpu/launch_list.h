#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/gpu/kernels/parameters.h"
#include "base/checked.h"

namespace minnow::gpu {

struct Bound {
  std::array<BufferPtr, kInputs> inputs;
  std::array<BufferPtr, kOutputs> outputs;
};

/// Collects commands, and keeps their buffers alive, until they are submitted together.
class LaunchList {
 public:
  explicit LaunchList(Device& device) : device_(device) { clear(); }

  [[nodiscard]] Device& device() const { return device_; }

  /// Returns zeroed bytes for the caller to fill before it adds anything else.
  [[nodiscard]] std::span<std::byte> upload(const BufferPtr& to, int64_t bytes);
  /// A new buffer of these floats; null if there are none.
  [[nodiscard]] BufferPtr upload(std::span<const float> values);
  void copy(const BufferPtr& from, const BufferPtr& to, int64_t bytes);
  /// `to` is filled by the next submit().
  void download(const BufferPtr& from, std::span<std::byte> to);

  template <typename Parameters>
  void launch(const Kernel& kernel, int64_t groups, const Parameters& parameters,
              const Bound& buffers) {
    static_assert(sizeof(Parameters) <= kParameterBytes);
    add_launches(kernel, groups, std::as_bytes(std::span(&parameters, 1)), buffers);
  }
  /// With a thread for each of `parameters.count` elements.
  template <typename Parameters>
  void sweep(const Kernel& kernel, const Parameters& parameters, const Bound& buffers) {
    launch(kernel, ceil_div(parameters.count.value, kThreads), parameters, buffers);
  }

  /// Words that kernels read as `table`. It is emptied by each submission.
  [[nodiscard]] std::vector<uint32_t>& table() { return table_; }
  /// Device memory that steps use in turn.
  [[nodiscard]] BufferPtr scratch(int64_t bytes) { return device_.ensure(scratch_, bytes); }

  /// Counts multiply-adds towards submit_if_long().
  void add_work(int64_t operations) { work_ += operations; }
  /// Keeps submissions short enough for a driver's watchdog and for cancelling, and bounds the
  /// memory of uploads. A decoding pass never gets that far.
  void submit_if_long();
  /// Runs the commands and waits. Throws what a kernel reported.
  void submit();
  /// Drops the commands.
  void clear();

  /// How many have been begun.
  [[nodiscard]] int64_t submissions() const { return submissions_; }

 private:
  void add_launches(const Kernel& kernel, int64_t groups, std::span<const std::byte> parameters,
                    const Bound& buffers);
  [[nodiscard]] Upload stage(const BufferPtr& to, int64_t bytes);

  Device& device_;
  Batch batch_;
  std::vector<uint32_t> table_;
  BufferPtr scratch_;
  uint32_t status_ = 0;
  int64_t work_ = 0;
  int64_t submissions_ = 0;
};

}  // namespace minnow::gpu
