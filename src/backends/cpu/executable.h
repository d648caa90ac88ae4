#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/sequence/sequence_steps.h"
#include "backends/cpu/step.h"
#include "backends/cpu/workers.h"
#include "runtime/backend.h"

namespace minnow::cpu {

/// The elements of each constant that a step reads, by node index.
[[nodiscard]] std::vector<AlignedBuffer> widen_constants(const Program& program);

/// For any op but Linear, Experts, Attention, the recurrent ops and ReadSymbols. Other back ends
/// fall back on it.
[[nodiscard]] std::unique_ptr<Step> make_stateless_step(const StepSource& source);

/// A program with each of its steps bound to kernels and weights.
class CpuExecutable final : public Executable, public std::enable_shared_from_this<CpuExecutable> {
 public:
  CpuExecutable(Program program, const LoadOptions& options, Isa isa,
                std::shared_ptr<Workers> workers);

  [[nodiscard]] const Program& program() const override { return program_; }
  [[nodiscard]] std::unique_ptr<State> new_state() const override;
  [[nodiscard]] std::unique_ptr<Runner> new_runner() const override;

  /// By node index. A ReadSymbols node has no step: the runner does its work.
  [[nodiscard]] const Step* step(int node) const { return steps_[node].get(); }
  [[nodiscard]] std::span<const AlignedBuffer> constants() const { return constants_; }
  [[nodiscard]] const StateLayout& state_layout() const { return *state_layout_; }
  [[nodiscard]] Workers& workers() const { return *workers_; }

 private:
  [[nodiscard]] std::unique_ptr<Step> bind(const StepSource& source) const;

  Program program_;
  std::shared_ptr<Workers> workers_;
  std::shared_ptr<const StateLayout> state_layout_;
  std::vector<AlignedBuffer> constants_;
  std::vector<std::unique_ptr<Step>> steps_;
};

}  // namespace minnow::cpu
