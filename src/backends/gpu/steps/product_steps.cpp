#include <algorithm>

#include "backends/gpu/steps/map_program.h"
#include "backends/gpu/steps/products.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

int gate_epilogue(UnaryFn gate) {
  if (gate == UnaryFn::kSilu) return kEpilogueSiluGate;
  return gate == UnaryFn::kGeluTanh ? kEpilogueGeluTanhGate : kEpilogueGeluErfGate;
}

// Consecutive rows that one kind of kernel multiplies.
struct RowRun {
  int64_t first = 0;
  int64_t rows = 0;
  bool by_gemv = false;
};

// A row's kernel depends only on its own segment, so that batching and drafting change no bit. Rows
// that were picked from the segments' belong to none, and always go through gemv.
std::vector<RowRun> divide_rows(std::span<const Segment> segments, int64_t rows, bool are_picked) {
  int64_t tokens = 0;
  for (const Segment& segment : segments) tokens += segment.rows;
  if (tokens == 0) return {{0, rows, rows <= kMostDecodingRows}};
  if (are_picked || rows % tokens != 0) return {{0, rows, true}};
  std::vector<RowRun> runs;
  int64_t first = 0;
  for (const Segment& segment : segments) {
    const bool by_gemv = segment.rows <= kMostDecodingRows;
    if (runs.empty() || runs.back().by_gemv != by_gemv) runs.push_back({first, 0, by_gemv});
    runs.back().rows += rows / tokens * segment.rows;
    first = runs.back().first + runs.back().rows;
  }
  return runs;
}

struct LinearStep {
  using Outputs = std::array<BufferPtr, kOutputs>;

  const op::Linear& linear;
  Precision precision;
  bool rows_are_picked;
  std::vector<std::shared_ptr<const Weights>> groups;  // As weight_groups() gives them.
  // A folded norm: gemv applies the gains, and gemm needs the norm's own step.
  const Node* norm = nullptr;
  BufferPtr gains;
  Step normalise;

  void operator()(const Call& call) const {
    const int64_t rows = call.output().elements / linear.parts[0].weight->rows;
    const std::vector<RowRun> runs = divide_rows(call.segments, rows, rows_are_picked);
    if (normalise && !std::ranges::all_of(runs, &RowRun::by_gemv)) normalise(call.about(*norm));
    if (linear.gated && groups.size() > 1) return multiply_and_gate(call, runs);
    size_t next = 0;
    for (const auto& weights : groups) {
      Outputs outputs;
      for (size_t i = 0; i < (linear.gated ? 1 : weights->parts().size()); ++i) {
        outputs[i] = call.write(next++);
      }
      multiply(call, *weights, outputs, runs);
    }
  }

  // For a gate that is not packed like its other factor.
  void multiply_and_gate(const Call& call, std::span<const RowRun> runs) const {
    const std::array shape{call.output().elements};
    std::array<MapOperand, 2> factors;
    for (size_t i = 0; i < factors.size(); ++i) {
      // gemm has the first scratch buffer.
      factors[i] = {call.list.scratch(shape[0] * sizeof(float), 1 + i), {1}};
      multiply(call, *groups[i], {factors[i].buffer}, runs);
    }
    const std::array instructions{
        encode({op::Unary{linear.gate}, DType::kF32, {0}}).value(),
        encode({op::Binary{BinaryFn::kMul}, DType::kF32, {2, 1}}).value()};
    launch_map(call.list, shape, factors, {}, instructions, call.write());
  }

  void multiply(const Call& call, const Weights& weights, const Outputs& outputs,
                std::span<const RowRun> runs) const {
    for (const Weights::Chunk& chunk : weights.chunks()) {
      multiply_chunk(call, weights, chunk, outputs, runs);
      call.list.submit_if_large();
    }
  }

  void multiply_chunk(const Call& call, const Weights& weights, const Weights::Chunk& chunk,
                      const Outputs& outputs, std::span<const RowRun> runs) const {
    const bool has_residual = call.node.inputs.size() > 1;
    Bound buffers{{nullptr, weights.on_device(chunk, call.list),
                   has_residual ? call.read(1) : nullptr, gains},
                  outputs};
    ProductParameters layer = chunk.parameters;
    layer.epilogue = weights.order().gated ? gate_epilogue(linear.gate)
                     : has_residual        ? kEpilogueResidual
                                           : kEpilogueNone;
    int64_t end = 0;
    for (size_t i = 0; i < outputs.size() && outputs[i]; ++i) {
      layer.ends[i] = end += weights.parts()[i]->weight->rows;
    }
    const ProductKind kind{weights.packing(), layer.depth.value, precision};
    for (const RowRun& run : runs) {
      layer.first_row = run.first;
      layer.rows = run.rows;
      const bool norms = run.by_gemv && norm != nullptr;
      buffers.inputs[0] = norms ? call.about(*norm).read() : call.read();
      if (!run.by_gemv) {
        launch_gemm(call.list, kind, layer, buffers);
        continue;
      }
      const int input = norms ? kInputNormed : kInputPlain;
      launch_gemv(call.list, kind, input, gemv_tile_rows(call.list.device(), kind, input, run.rows),
                  {.layer = layer, .epsilon = norms ? norm->as<op::Norm>()->epsilon : 0}, buffers);
    }
  }
};

Step make_linear_step(const op::Linear& linear, const StepSource& source) {
  // Symbol 0 counts the rows of a pass that has segments.
  const bool are_picked = !source.graph.values[source.node.inputs[0]].elements().depends_on(0);
  LinearStep step{linear, source.options.precision, are_picked};
  for (WeightGroup& group : weight_groups(linear)) {
    step.groups.push_back(source.weights.add(std::move(group)));
  }
  step.norm = Folds::find(source.folds.norms, source.node);
  if (step.norm != nullptr) {
    // gemv reads the gains of whole units.
    std::vector<float> gains = step.norm->as<op::Norm>()->gain;
    gains.resize(round_up(linear.parts[0].weight->columns, kTileDepth), 1);
    step.gains = source.uploads.upload(gains);
    step.normalise = make_row_step(source.about(*step.norm));
  }
  return step;
}

void run_conv(const op::Conv2d& conv, const Weights& weights, int source, const Call& call) {
  const int64_t channels = call.output().last_extent();
  const int64_t group_columns = channels / conv.groups;
  for (const Weights::Chunk& chunk : weights.chunks()) {
    GemmParameters parameters{.layer = chunk.parameters,
                              .group_columns = group_columns,
                              .window = place_window(conv.window, call)};
    ProductParameters& layer = parameters.layer;
    layer.rows = call.output().elements / channels;
    layer.ends[0] = channels;
    const int64_t first = layer.first_column.value;
    const int64_t groups =
        ceil_div(first + layer.columns.value, group_columns) - first / group_columns;
    launch_float_gemm(call.list, weights.packing().format, source, groups, parameters,
                      {{call.read(), weights.on_device(chunk, call.list)}, {call.write()}});
    call.list.submit_if_large();
  }
}

Step make_conv_step(const op::Conv2d& conv, const StepSource& source) {
  return [&conv, weights = source.weights.add(weight_group(conv))](const Call& call) {
    run_conv(conv, *weights, goes_by_pixels(conv) ? kRowsPixels : kRowsWindows, call);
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
  const GemmParameters parameters{
      .layer = {.rows = out.extents[batch_rank],
                .depth = call.input().last_extent(),
                .columns = out.last_extent(),
                .bias_at = -1,
                .ends = {out.last_extent()}},
      .group_columns = out.last_extent(),
      .batches_at = add_layout(call.list, out.shape().first(batch_rank), strides)};
  launch_float_gemm(call.list, kWeightsTensor, kRowsAligned, out.count(0, batch_rank), parameters,
                    {{call.read(0), call.read(1)}, {call.write()}});
}

}  // namespace

Step make_product_step(const StepSource& source) {
  if (const auto* linear = source.node.as<op::Linear>()) return make_linear_step(*linear, source);
  if (const auto* conv = source.node.as<op::Conv2d>()) return make_conv_step(*conv, source);
  return step_for(source.node, run_matmul);
}

}  // namespace minnow::gpu
