#pragma once

#include <memory>

#include "backends/cpu/step.h"

// Each of these returns null for an op that is not its own.

namespace minnow::cpu {

/// For Slice, Transpose, Broadcast, Concat and Gather.
[[nodiscard]] std::unique_ptr<Step> make_movement_step(const StepSource& source);

/// For Unary, Binary, Select, Cast and Map.
[[nodiscard]] std::unique_ptr<Step> make_elementwise_step(const StepSource& source);

/// For Norm, Softmax and Rope.
[[nodiscard]] std::unique_ptr<Step> make_row_step(const StepSource& source);

/// For Ints and Mask.
[[nodiscard]] std::unique_ptr<Step> make_source_step(const StepSource& source);

/// The constant that a Gather node reads as it is stored; null for any other node. Such a read does
/// not look at the input's Tensor::data.
[[nodiscard]] const op::Constant* gathered_constant(const Graph& graph, const Node& node);

}  // namespace minnow::cpu
