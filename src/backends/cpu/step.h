#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "base/cpu_features.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "runtime/backend.h"

// A step is one node of a Program, bound at load to its kernels and weights.

namespace minnow::cpu {

class Turn;

/// A value during a pass: dense and row-major, with four bytes an element. Only that much alignment
/// may be assumed.
struct Tensor {
  void* data = nullptr;
  int64_t elements = 0;
  int rank = 0;
  std::array<int64_t, kMaxRank> extents{};

  template <typename T = float>
  [[nodiscard]] T* as() const {
    return static_cast<T*>(data);
  }
  [[nodiscard]] std::span<const int64_t> shape() const { return std::span(extents).first(rank); }
  /// The product of the extents of axes [first, end).
  [[nodiscard]] int64_t count(int first, int end) const {
    int64_t product = 1;
    for (int axis = first; axis < end; ++axis) product *= extents[axis];
    return product;
  }
  [[nodiscard]] int64_t last_extent() const { return rank == 0 ? 1 : extents[rank - 1]; }
};

/// What a step is given each time that it runs. Outputs never overlap inputs.
struct Invocation {
  std::span<const Tensor* const> inputs;
  std::span<const Tensor* const> outputs;
  std::span<const int64_t> symbols;
  std::span<const Segment> segments;
  ThreadPool& pool;
  /// The runner's scratch memory, which steps use in turn. Call ensure() once, before any tile.
  AlignedBuffer& scratch;
  /// May be null. A long step lets it give way to other passes between its jobs.
  Turn* turn = nullptr;

  [[nodiscard]] const Tensor& input(size_t index = 0) const { return *inputs[index]; }
  [[nodiscard]] const Tensor& output(size_t index = 0) const { return *outputs[index]; }
};

/// Immutable, since runners share it. It is not run when all its outputs are empty. Once the
/// scratch memory has grown it allocates nothing, and its result never depends on the number of
/// threads.
class Step {
 public:
  virtual ~Step() = default;
  virtual void run(const Invocation& call) const = 0;
};

/// What a step is made from. The graph outlives the step.
struct StepSource {
  const Graph& graph;
  const Node& node;
  Isa isa;
  Precision precision;
  bool many_rows = false;  // As LoadOptions::many_rows.
};

/// A step that is only a function of the invocation.
template <typename Function>
[[nodiscard]] std::unique_ptr<Step> make_step(Function function) {
  struct FunctionStep final : Step {
    explicit FunctionStep(Function given) : body(std::move(given)) {}
    void run(const Invocation& call) const override { body(call); }
    Function body;
  };
  return std::make_unique<FunctionStep>(std::move(function));
}

}  // namespace minnow::cpu
