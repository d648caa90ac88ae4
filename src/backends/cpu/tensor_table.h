#pragma once

#include <span>
#include <vector>

#include "backends/cpu/step.h"
#include "compile/program.h"

namespace minnow::cpu {

/// The shape and address of every value of a program during a pass, and the memory behind them.
class TensorTable {
 public:
  /// `constants` has the elements of each constant node, by node index. Both outlive the table.
  TensorTable(const Program& program, std::span<const AlignedBuffer> constants);

  /// The address is stable.
  [[nodiscard]] const Tensor& operator[](ValueId value) const { return tensors_[value]; }
  [[nodiscard]] std::span<const int64_t> symbols() const { return symbols_; }

  /// Prepares a pass. Sizes are worked out again only if the symbols differ from the last pass's.
  void bind(const Pass& pass);

  /// Runs the ReadSymbols node at this index, and sizes the values that were waiting for it.
  void read_symbols(int node);

 private:
  // What can be settled once certain symbols are known.
  struct Stage {
    std::vector<ValueId> values;
    std::vector<std::pair<const Node*, const Requirement*>> requirements;
  };

  void assign_stages();
  void measure(const Stage& stage);
  void locate(ValueId value);

  const Program& program_;
  std::span<const AlignedBuffer> constants_;
  std::vector<Tensor> tensors_;
  std::vector<int64_t> symbols_;
  std::vector<int> stage_of_symbol_;  // 0 if the caller gives it.
  std::vector<Stage> stages_;
  std::vector<ValueId> from_caller_;  // The inputs and their aliases.
  std::vector<int64_t> offsets_;
  AlignedBuffer arena_;
  std::vector<AlignedBuffer> dynamic_;
  bool sized_ = false;
};

}  // namespace minnow::cpu
