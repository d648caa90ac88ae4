#pragma once

#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "backends/gpu/device.h"
#include "backends/gpu/kernels/parameters.h"
#include "base/checked.h"
#include "base/function_ref.h"

namespace minnow::gpu {

/// Taking an element from memory and storing a result lasts about as long as so many multiply-adds
/// of a product.
constexpr int64_t kElementWork = 64;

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
  void copy(Copy copy);
  /// `to` is filled by the next submit().
  void download(const BufferPtr& from, std::span<std::byte> to, int64_t from_at = 0);

  /// `group_work` is the multiply-adds of one work-group, or what lasts as long. So that no
  /// submission outlasts a driver's watchdog, this may split the launch and submit what it has.
  template <typename Parameters>
  void launch(const Kernel& kernel, int64_t groups, const Parameters& parameters,
              const Bound& buffers, int64_t group_work) {
    static_assert(sizeof(Parameters) <= kParameterBytes);
    add_launches(kernel, groups, std::as_bytes(std::span(&parameters, 1)), buffers, group_work);
  }
  /// With a thread for each of `parameters.count` elements, which reads about `reads`.
  template <typename Parameters>
  void sweep(const Kernel& kernel, const Parameters& parameters, const Bound& buffers,
             int64_t reads = 1) {
    launch(kernel, ceil_div(parameters.count.value, kThreads), parameters, buffers,
           kThreads * reads * kElementWork);
  }

  /// Words that kernels read as `table`. It is emptied by submit().
  [[nodiscard]] std::vector<uint32_t>& table() { return table_; }
  /// Where in the table `add` put its words, when it was first given with this key.
  [[nodiscard]] int64_t table_entry(const void* key, FunctionRef<void(std::vector<uint32_t>&)> add);
  /// Device memory that steps use in turn. Each number has a buffer of its own.
  [[nodiscard]] BufferPtr scratch(int64_t bytes, size_t number = 0) {
    return device_.ensure(scratch_[number], bytes);
  }

  /// Bounds the host memory that uploads take.
  void submit_if_large();
  /// Runs the commands and waits. Throws what a kernel reported.
  void run_commands();
  /// The same, and it empties the table.
  void submit();
  /// Drops the commands.
  void clear();

  /// How many have been begun.
  [[nodiscard]] int64_t submissions() const { return submissions_; }

 private:
  void add_launches(const Kernel& kernel, int64_t groups, std::span<const std::byte> parameters,
                    const Bound& buffers, int64_t group_work);
  void drop_commands();
  [[nodiscard]] Upload stage(const BufferPtr& to, int64_t bytes);

  Device& device_;
  Batch batch_;
  std::vector<uint32_t> table_;
  std::map<const void*, int64_t> entries_;
  std::map<size_t, BufferPtr> scratch_;
  uint32_t status_ = 0;
  int64_t work_ = 0;
  int64_t submissions_ = 0;
};

}  // namespace minnow::gpu
