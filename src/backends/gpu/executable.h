#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/state_layout.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {

/// A program with its weights on the device, and each step bound to kernels or else to the CPU.
class GpuExecutable final : public Executable, public std::enable_shared_from_this<GpuExecutable> {
 public:
  /// A ReadSymbols node has neither: the runner does its work.
  struct BoundStep {
    int node = 0;
    Step on_device;
    std::unique_ptr<cpu::Step> on_host;
  };

  GpuExecutable(Program program, const LoadOptions& options, std::shared_ptr<Device> device);

  [[nodiscard]] const Program& program() const override { return program_; }
  [[nodiscard]] std::unique_ptr<State> new_state() const override;
  [[nodiscard]] std::unique_ptr<Runner> new_runner() const override;

  [[nodiscard]] std::span<const BoundStep> steps() const { return steps_; }
  [[nodiscard]] std::span<const AlignedBuffer> constants() const { return constants_; }
  [[nodiscard]] const StateLayout& layout() const { return *layout_; }

 private:
  Program program_;
  std::vector<AlignedBuffer> constants_;
  std::shared_ptr<const StateLayout> layout_;
  std::vector<BoundStep> steps_;
};

}  // namespace minnow::gpu
