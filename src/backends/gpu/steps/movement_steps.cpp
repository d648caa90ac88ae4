#include <bit>

#include "backends/cpu/plain/plain_ops.h"
#include "backends/cpu/steps.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

using cpu::dense_strides;
using cpu::Strides;

struct Box {
  Strides strides;
  int64_t at = 0;
};

// Copies elements in the shape of `extent` from an input into the output.
void copy_box(const Call& call, size_t input, const Tensor& extent, const Box& from,
              const Box& to) {
  if (extent.elements == 0) return;
  const CopyParameters parameters{
      .count = extent.elements,
      .layout_at = add_layout(call.list, extent.shape(), std::array{from.strides, to.strides}),
      .source_at = from.at,
      .target_at = to.at};
  call.list.sweep({"copy"}, parameters, {{call.read(input)}, {call.write()}});
}

void fill_output(const Call& call, size_t input, const Box& from) {
  copy_box(call, input, call.output(), from, {dense_strides(call.output())});
}

// Copies a whole input to its place `at` in the output.
void embed(const Call& call, size_t input, int64_t at) {
  const Tensor& part = call.input(input);
  copy_box(call, input, part, {dense_strides(part)}, {dense_strides(call.output()), at});
}

void run_slice(const op::Slice& slice, const Call& call) {
  const int64_t start = call.evaluate(slice.start);
  const int64_t count = call.output().extents[slice.axis];
  cpu::check_slice(start, count, slice.step, call.input().extents[slice.axis]);
  Box from{dense_strides(call.input())};
  from.at = start * from.strides[slice.axis];
  if (count > 1) from.strides[slice.axis] *= slice.step;
  fill_output(call, 0, from);
}

void run_transpose(const op::Transpose& transpose, const Call& call) {
  fill_output(call, 0, {cpu::permuted_strides(call.input(), transpose.order)});
}

void run_broadcast(const op::Broadcast& /*broadcast*/, const Call& call) {
  fill_output(call, 0, {cpu::broadcast_strides(call.input(), call.output())});
}

void run_concat(const op::Concat& concat, const Call& call) {
  const int64_t stride = dense_strides(call.output())[concat.axis];
  int64_t at = 0;
  for (size_t input = 0; input < call.node.inputs.size(); ++input) {
    embed(call, input, at);
    at += call.input(input).extents[concat.axis] * stride;
  }
}

void run_pad(const op::Pad& pad, const Call& call) {
  const Strides strides = dense_strides(call.output());
  int64_t at = 0;
  for (size_t axis = 0; axis < pad.before.size(); ++axis) {
    at += call.evaluate(pad.before[axis]) * strides[axis];
  }
  fill_output(call, 1, {});
  embed(call, 0, at);
}

void launch_gather(const Call& call, const BufferPtr& data, int axis, bool by_element) {
  const Tensor& in = call.input();
  const AxisParameters parameters{
      .count = call.output().elements,
      .extent = in.extents[axis],
      .inner = in.count(axis + 1, in.rank),
      .indices = by_element ? call.input(1).extents[axis] : call.input(1).elements};
  call.list.sweep({"gather", {by_element}}, parameters, {{data, call.read(1)}, {call.write()}});
}

void run_gather(const op::Gather& gather, const Call& call) {
  launch_gather(call, call.read(), gather.axis, false);
}

void run_gather_elements(const op::GatherElements& gather, const Call& call) {
  launch_gather(call, call.read(), gather.axis, true);
}

void run_unfold(const op::Unfold& unfold, const Call& call) {
  const UnfoldParameters parameters{call.output().elements, place_window(unfold.window, call)};
  call.list.sweep({"unfold"}, parameters, {{call.read()}, {call.write()}});
}

void run_resize(const op::Resize& resize, const Call& call) {
  const Tensor& in = call.input();
  const Tensor& out = call.output();
  if (in.elements == 0) throw Error(ErrorCode::kBadModel, "an empty picture cannot be resized");
  std::vector<uint32_t>& table = call.list.table();
  ResizeParameters parameters{.count = out.elements,
                              .height = in.extents[1],
                              .width = in.extents[2],
                              .channels = in.extents[3],
                              .out_height = out.extents[1],
                              .out_width = out.extents[2],
                              .taps_at = std::ssize(table)};
  for (const int axis : {1, 2}) {
    for (int64_t at = 0; at < out.extents[axis]; ++at) {
      const auto taps = cpu::plain::find_taps(resize, at, in.extents[axis], out.extents[axis]);
      parameters.taps = taps.count;
      for (int i = 0; i < taps.count; ++i) {
        table.push_back(taps.index[i]);
        table.push_back(std::bit_cast<uint32_t>(taps.weight[i]));
      }
    }
  }
  call.list.sweep({"resize"}, parameters, {{call.read()}, {call.write()}},
                  int64_t{parameters.taps.value} * parameters.taps.value);
}

}  // namespace

Step make_movement_step(const StepSource& source) {
  // A constant that is only gathered from is not among a pass's values.
  if (cpu::gathered_constant(source.graph, source.node) != nullptr) {
    const std::vector<float> table = source.graph.constant_floats(source.node.inputs[0]).value();
    return [data = source.uploads.upload(table)](const Call& call) {
      launch_gather(call, data, call.node.as<op::Gather>()->axis, false);
    };
  }
  return step_for(source.node, run_slice, run_transpose, run_broadcast, run_concat, run_pad,
                  run_gather, run_gather_elements, run_unfold, run_resize);
}

}  // namespace minnow::gpu
