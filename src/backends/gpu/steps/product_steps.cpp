#include <algorithm>
#include <bit>

#include "backends/gpu/steps/step.h"
#include "backends/gpu/steps/weights.h"

namespace minnow::gpu {
namespace {

constexpr int kMostGemvRows = 8;  // Of a work-group.

// `batches` counts the matrices of a MatMul, or the groups of a convolution.
void launch_gemm(LaunchList& list, int format, int source, int64_t batches,
                 const ProductParameters& parameters, const Bound& buffers) {
  const int64_t rows = parameters.rows.value;
  const int64_t columns = std::min(parameters.columns.value, parameters.group_columns.value);
  if (source == kRowsAligned && parameters.depth.value % 4 != 0) source = kRowsRagged;
  list.launch({"gemm", {format, source}, kWideThreads},
              batches * ceil_div(rows, kGemmSide) * ceil_div(columns, kGemmSide), parameters,
              buffers);
  list.add_work(batches * rows * columns * parameters.depth.value);
}

void launch_gemv(LaunchList& list, const Packing& packing, const ProductParameters& parameters,
                 const Bound& buffers) {
  const int rows = parameters.rows.value;
  const int source =
      parameters.depth.value % packing.unit_weights() == 0 ? kRowsAligned : kRowsRagged;
  const int tile = std::min<int>(std::bit_ceil<unsigned>(rows), kMostGemvRows);
  list.launch({"gemv", {packing.format, source, tile}, list.device().gemv_threads},
              ceil_div(rows, tile) * ceil_div(parameters.columns.value, kPanelColumns), parameters,
              buffers);
}

int gate_epilogue(UnaryFn gate) {
  if (gate == UnaryFn::kSilu) return kEpilogueSiluGate;
  return gate == UnaryFn::kGeluTanh ? kEpilogueGeluTanhGate : kEpilogueGeluErfGate;
}

// Some outputs of a Linear op, which one launch makes for each chunk of their weights.
struct LinearGroup {
  Weights weights;
  size_t first_output;
  size_t outputs;
};

void run_linear(const op::Linear& linear, const LinearGroup& group, const Call& call) {
  const bool has_residual = call.node.inputs.size() > 1;
  const int64_t rows = call.output().elements / linear.parts[0].weight->rows;
  Bound buffers{{call.read(), nullptr, has_residual ? call.read(1) : nullptr}};
  for (const Weights::Chunk& chunk : group.weights.chunks()) {
    ProductParameters parameters = chunk.parameters;
    parameters.rows = rows;
    parameters.epilogue = linear.gated   ? gate_epilogue(linear.gate)
                          : has_residual ? kEpilogueResidual
                                         : kEpilogueNone;
    int64_t end = 0;
    for (size_t i = 0; i < group.outputs; ++i) {
      end += linear.parts[group.first_output + i].weight->rows;
      parameters.ends[i] = end;
      buffers.outputs[i] = call.write(group.first_output + i);
    }
    buffers.inputs[1] = group.weights.on_device(chunk, call.list);
    if (rows <= kMostDecodingRows) {
      launch_gemv(call.list, group.weights.packing(), parameters, buffers);
    } else {
      launch_gemm(call.list, group.weights.packing().format, kRowsAligned, 1, parameters, buffers);
    }
    call.list.submit_if_long();
  }
}

Step make_linear_step(const op::Linear& linear, const StepSource& source) {
  const std::span<const Projection> parts = linear.parts;
  const auto joins = [&](size_t first, size_t next) {
    return linear.gated || (next - first < kOutputs &&
                            Packing(*parts[first].weight) == Packing(*parts[next].weight));
  };
  std::vector<LinearGroup> groups;
  for (size_t first = 0, end = 0; first < parts.size(); first = end) {
    while (end < parts.size() && joins(first, end)) ++end;
    groups.push_back({Weights(parts.subspan(first, end - first), {.gated = linear.gated},
                              source.stream_weights, source.uploads),
                      first, linear.gated ? 1 : end - first});
  }
  return [&linear, groups = std::move(groups)](const Call& call) {
    for (const LinearGroup& group : groups) run_linear(linear, group, call);
  };
}

void run_conv(const op::Conv2d& conv, const Weights& weights, int source, const Call& call) {
  const int64_t channels = call.output().last_extent();
  const int64_t group_columns = channels / conv.groups;
  for (const Weights::Chunk& chunk : weights.chunks()) {
    ProductParameters parameters = chunk.parameters;
    parameters.rows = call.output().elements / channels;
    parameters.group_columns = group_columns;
    parameters.ends[0] = channels;
    parameters.window = place_window(conv.window, call);
    const int64_t first = parameters.first_column.value;
    const int64_t groups =
        ceil_div(first + parameters.columns.value, group_columns) - first / group_columns;
    launch_gemm(call.list, weights.packing().format, source, groups, parameters,
                {{call.read(), weights.on_device(chunk, call.list)}, {call.write()}});
    call.list.submit_if_long();
  }
}

Step make_conv_step(const op::Conv2d& conv, const StepSource& source) {
  const Matrix& filter = *conv.filter.weight;
  const int64_t taps = conv.window.kernel[0] * conv.window.kernel[1];
  // Weights that share a scale must stay together.
  const bool by_pixels = filter.columns % (4 * taps) == 0 && (taps == 1 || !filter.is_quantised());
  Weights weights({&conv.filter, 1}, {.taps = by_pixels ? taps : 1}, source.stream_weights,
                  source.uploads);
  return [&conv, by_pixels, weights = std::move(weights)](const Call& call) {
    run_conv(conv, weights, by_pixels ? kRowsPixels : kRowsWindows, call);
  };
}

void run_matmul(const op::MatMul& /*matmul*/, const Call& call) {
  const Tensor& out = call.output();
  const int batch_rank = out.rank - 2;
  std::array<cpu::Strides, 2> strides{};
  for (size_t input = 0; input < strides.size(); ++input) {
    // Only the batch axes broadcast.
    Tensor target = call.input(input);
    std::copy_n(out.extents.begin(), batch_rank, target.extents.begin());
    strides[input] = cpu::broadcast_strides(call.input(input), target);
  }
  const ProductParameters parameters{
      .rows = out.extents[batch_rank],
      .depth = call.input().last_extent(),
      .columns = out.last_extent(),
      .group_columns = out.last_extent(),
      .bias_at = -1,
      .ends = {out.last_extent()},
      .batches_at = add_layout(call.list, out.shape().first(batch_rank), strides)};
  launch_gemm(call.list, kWeightsTensor, kRowsAligned, out.count(0, batch_rank), parameters,
              {{call.read(0), call.read(1)}, {call.write()}});
}

}  // namespace

Step make_product_step(const StepSource& source) {
  if (const auto* linear = source.node.as<op::Linear>()) return make_linear_step(*linear, source);
  if (const auto* conv = source.node.as<op::Conv2d>()) return make_conv_step(*conv, source);
  return step_for(source.node, run_matmul);
}

}  // namespace minnow::gpu
