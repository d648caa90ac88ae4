#pragma once

#include <span>
#include <vector>

#include "backends/cpu/tensor_table.h"
#include "backends/gpu/launch_list.h"

namespace minnow::gpu {

using cpu::Tensor;

/// Every value of a program during a pass. Each has a place on the host and one on the device, and
/// crosses only when it is read on the side that did not make it. A slot of the arena is a buffer
/// of its own on the device, so only single tensors have to fit a binding.
class Values {
 public:
  /// All three outlive it. `constants` is by node index.
  Values(const Program& program, std::span<const AlignedBuffer> constants, LaunchList& list);

  /// Its shape, and its place on the host.
  [[nodiscard]] const Tensor& operator[](ValueId value) const { return host_[value]; }
  [[nodiscard]] std::span<const int64_t> symbols() const { return host_.symbols(); }

  void bind(const Pass& pass);
  /// As TensorTable's; the node's input must be on the host.
  void read_symbols(int node) { host_.read_symbols(node); }
  /// After a failed pass, whose uploads may not have run.
  void forget_constants();

  [[nodiscard]] const BufferPtr& read_on_device(ValueId value);
  [[nodiscard]] const BufferPtr& write_on_device(ValueId value);
  /// Returns whether a submission is needed before the host can read it.
  bool fetch(ValueId value);
  /// Between passes. It submits if it must, and after a failure may be called again.
  void fetch_now(ValueId value);

 private:
  enum class Place : uint8_t { kHost, kDevice, kBoth };

  [[nodiscard]] BufferPtr& buffer_of(ValueId value);
  [[nodiscard]] std::span<std::byte> host_bytes(ValueId value) const;

  const Program& program_;
  LaunchList& list_;
  cpu::TensorTable host_;
  std::vector<Place> places_;  // Of values that are not reshapes.
  std::vector<BufferPtr> slots_;
  std::vector<BufferPtr> others_;  // By ValueId: inputs, constants and values of dynamic size.
};

}  // namespace minnow::gpu
