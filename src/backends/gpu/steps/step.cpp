#include "backends/gpu/steps/step.h"

#include <algorithm>

#include "backends/cpu/steps.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kMostPicked = 32;
constexpr int64_t kLargestUploadedTable = 4096;

template <typename... Ops>
bool is_one_of(const Node& node) {
  return (... || (node.as<Ops>() != nullptr));
}

bool only_adds_constants(const op::Pad& pad, const Shape& from, const Shape& to) {
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const Dim after = to[axis] - from[axis] - pad.before[axis];
    if (pad.before[axis].bounds().low < 0 || after.bounds().low < 0) return false;
  }
  return pad.mode == PadMode::kConstant;
}

}  // namespace

bool has_kernels(const Device& device, const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.outputs.empty()) return false;
  const Value& input = graph.values[node.inputs[0]];
  if (const auto* conv = node.as<op::Conv2d>()) return !conv->transposed;
  if (const auto* pad = node.as<op::Pad>()) {
    return only_adds_constants(*pad, input.shape, graph.values[node.outputs[0]].shape);
  }
  if (const auto* reduce = node.as<op::Reduce>()) {
    return input.type == DType::kF32 && input.shape[reduce->axis].bounds().low > 0;
  }
  // The kernel reads a row once for each element that it picks.
  if (node.as<op::TopK>() != nullptr) {
    const Dim wanted = graph.values[node.outputs[0]].shape.back();
    return input.type == DType::kF32 && wanted.bounds().high <= kMostPicked;
  }
  if (node.as<op::Experts>() != nullptr) return takes_experts(device, graph);
  // An embedding table can take gigabytes, and stays in its file.
  if (node.as<op::Gather>() != nullptr) {
    return cpu::gathered_constant(graph, node) == nullptr ||
           (input.type == DType::kF32 && input.elements().constant() <= kLargestUploadedTable);
  }
  if (const auto* gather = node.as<op::GatherElements>()) {
    Shape picked = graph.values[node.outputs[0]].shape;
    picked[gather->axis] = input.shape[gather->axis];
    return picked == input.shape;
  }
  return is_interpretable(graph, node) ||
         is_one_of<op::Linear, op::MatMul, op::Slice, op::Transpose, op::Broadcast, op::Concat,
                   op::Unfold, op::Resize, op::Norm, op::Softmax, op::Rope, op::Attention,
                   op::LinearAttention, op::ShortConv>(node);
}

int64_t add_layout(LaunchList& list, std::span<const int64_t> shape,
                   std::span<const cpu::Strides> operands) {
  const cpu::StridedLoop<kInputs> loop(shape, operands);
  std::vector<uint32_t>& table = list.table();
  const int64_t at = std::ssize(table);
  table.push_back(loop.rank());
  for (int axis = loop.rank() - 1; axis >= 0; --axis) {
    table.push_back(Int(loop.extent(axis)).value);
    for (size_t i = 0; i < operands.size(); ++i) table.push_back(Int(loop.strides(axis)[i]).value);
  }
  return at;
}

WindowParameters place_window(const Window& window, const Call& call) {
  return {.height = call.input().extents[1],
          .width = call.input().extents[2],
          .channels = call.input().extents[3],
          .out_height = call.output().extents[1],
          .out_width = call.output().extents[2],
          .kernel_y = window.kernel[0],
          .kernel_x = window.kernel[1],
          .stride_y = window.stride[0],
          .stride_x = window.stride[1],
          .dilation_y = window.dilation[0],
          .dilation_x = window.dilation[1],
          .pad_y = call.evaluate(window.pad_before[0]),
          .pad_x = call.evaluate(window.pad_before[1])};
}

}  // namespace minnow::gpu
