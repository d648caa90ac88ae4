#pragma once

#include <functional>
#include <span>

#include "backends/cpu/strided_loop.h"
#include "backends/gpu/folds.h"
#include "backends/gpu/steps/weight_loader.h"
#include "backends/gpu/values.h"

// A step is one node of a Program, bound at load to its weights. Running it only adds launches.

namespace minnow::gpu {

struct StateLayout;

/// Segments of up to this many rows sum in one order, and longer ones in another, whatever else is
/// in their pass. It is a token and the most that may be drafted after it.
constexpr int64_t kMostDecodingRows = 16;

/// What a step is given in each pass. It is not run when all its outputs are empty.
struct Call {
  const Node& node;
  Values& values;
  LaunchList& list;
  std::span<const Segment> segments;

  [[nodiscard]] const Tensor& input(size_t index = 0) const { return values[node.inputs[index]]; }
  [[nodiscard]] const Tensor& output(size_t index = 0) const { return values[node.outputs[index]]; }
  [[nodiscard]] const BufferPtr& read(size_t index = 0) const {
    return values.read_on_device(node.inputs[index]);
  }
  [[nodiscard]] const BufferPtr& write(size_t index = 0) const {
    return values.write_on_device(node.outputs[index]);
  }
  [[nodiscard]] int64_t evaluate(const Dim& dim) const { return dim.evaluate(values.symbols()); }
  /// The same pass, for a node that is folded into this one.
  [[nodiscard]] Call about(const Node& other) const { return {other, values, list, segments}; }
};

using Step = std::function<void(const Call&)>;

/// What a step is made from. The graph and the layout outlive the step.
struct StepSource {
  const Graph& graph;
  const Node& node;
  const StateLayout& layout;
  const Folds& folds;
  const LoadOptions& options;  // It does not outlive the step.
  WeightLoader& weights;
  LaunchList& uploads;

  [[nodiscard]] StepSource about(const Node& other) const {
    return {graph, other, layout, folds, options, weights, uploads};
  }
};

/// The step made of whichever of `bodies` takes the node's op; null if none does.
template <typename... Ops>
[[nodiscard]] Step step_for(const Node& node, void (*... bodies)(const Ops&, const Call&)) {
  Step step;
  const auto consider = [&](const auto* op, auto body) {
    if (op != nullptr) step = [op, body](const Call& call) { body(*op, call); };
  };
  (..., consider(node.as<Ops>(), bodies));
  return step;
}

/// Whether there are kernels for the node.
[[nodiscard]] bool has_kernels(const Device& device, const Graph& graph, const Node& node);
/// Whether the device can run all the graph's experts, and has room for them and its other weights.
/// On the host, experts that no token chooses take no memory.
[[nodiscard]] bool takes_experts(const Device& device, const Graph& graph);

// Given a node that has kernels, each of these returns null if its op is another's.

/// For Linear, MatMul and Conv2d.
[[nodiscard]] Step make_product_step(const StepSource& source);
/// For Slice, Transpose, Broadcast, Concat, Pad, Gather, GatherElements, Unfold and Resize.
[[nodiscard]] Step make_movement_step(const StepSource& source);
/// For Norm, Softmax, Rope, Reduce and TopK.
[[nodiscard]] Step make_row_step(const StepSource& source);
[[nodiscard]] Step make_attention_step(const StepSource& source);
[[nodiscard]] Step make_experts_step(const StepSource& source);
/// For LinearAttention and ShortConv.
[[nodiscard]] Step make_recurrent_step(const StepSource& source);
/// For Unary, Binary, Select, Cast and Map.
[[nodiscard]] Step make_map_step(const StepSource& source);

/// Whether the node is element-wise, and the interpreter has all that it needs.
[[nodiscard]] bool is_interpretable(const Graph& graph, const Node& node);

/// Adds to the table a layout of at most kInputs operands, and returns where.
int64_t add_layout(LaunchList& list, std::span<const int64_t> shape,
                   std::span<const cpu::Strides> operands);

/// For an op that slides `window` from its first input to its first output.
[[nodiscard]] WindowParameters place_window(const Window& window, const Call& call);

}  // namespace minnow::gpu
