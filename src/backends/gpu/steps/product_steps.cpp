#include <algorithm>

#include "backends/gpu/steps/products.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

int gate_epilogue(UnaryFn gate) {
  if (gate == UnaryFn::kSilu) return kEpilogueSiluGate;
  return gate == UnaryFn::kGeluTanh ? kEpilogueGeluTanhGate : kEpilogueGeluErfGate;
}

// Some outputs of a Linear op, which one launch makes for each chunk of their weights.
struct LinearGroup {
  std::shared_ptr<const Weights> weights;
  size_t first_output;
  size_t outputs;
};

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
  const op::Linear& linear;
  Precision precision;
  bool rows_are_picked;
  std::vector<LinearGroup> groups;
  // A folded norm: gemv applies the gains, and gemm needs the norm's own step.
  const Node* norm = nullptr;
  BufferPtr gains;
  Step normalise;

  void operator()(const Call& call) const {
    const int64_t rows = call.output().elements / linear.parts[0].weight->rows;
    const std::vector<RowRun> runs = divide_rows(call.segments, rows, rows_are_picked);
    if (normalise && !std::ranges::all_of(runs, &RowRun::by_gemv)) normalise(call.about(*norm));
    for (const LinearGroup& group : groups) {
      for (const Weights::Chunk& chunk : group.weights->chunks()) {
        multiply(call, group, chunk, runs);
        call.list.submit_if_large();
      }
    }
  }

  void multiply(const Call& call, const LinearGroup& group, const Weights::Chunk& chunk,
                std::span<const RowRun> runs) const {
    const bool has_residual = call.node.inputs.size() > 1;
    Bound buffers{{nullptr, group.weights->on_device(chunk, call.list),
                   has_residual ? call.read(1) : nullptr, gains}};
    ProductParameters layer = chunk.parameters;
    layer.epilogue = linear.gated   ? gate_epilogue(linear.gate)
                     : has_residual ? kEpilogueResidual
                                    : kEpilogueNone;
    int64_t end = 0;
    for (size_t i = 0; i < group.outputs; ++i) {
      end += linear.parts[group.first_output + i].weight->rows;
      layer.ends[i] = end;
      buffers.outputs[i] = call.write(group.first_output + i);
    }
    const ProductKind kind{group.weights->packing(), layer.depth.value, precision};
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
  const std::span<const Projection> parts = linear.parts;
  const auto joins = [&](size_t first, size_t next) {
    return linear.gated || (next - first < kOutputs &&
                            Packing(*parts[first].weight) == Packing(*parts[next].weight));
  };
  // Symbol 0 counts the rows of a pass that has segments.
  const bool are_picked = !source.graph.values[source.node.inputs[0]].elements().depends_on(0);
  LinearStep step{linear, source.options.precision, are_picked};
  for (size_t first = 0, end = 0; first < parts.size(); first = end) {
    std::vector<const Projection*> joined;
    while (end < parts.size() && joins(first, end)) joined.push_back(&parts[end++]);
    step.groups.push_back({source.weights.add(std::move(joined), {.gated = linear.gated}), first,
                           linear.gated ? 1 : end - first});
  }
  step.norm = Folds::find(source.folds.norms, source.node);
  if (step.norm != nullptr) {
    // gemv reads the gains of whole units.
    std::vector<float> gains = step.norm->as<op::Norm>()->gain;
    gains.resize(round_up(parts[0].weight->columns, kTileDepth), 1);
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
  const Matrix& filter = *conv.filter.weight;
  const int64_t taps = conv.window.kernel[0] * conv.window.kernel[1];
  // Weights that share a scale must stay together.
  const bool by_pixels = filter.columns % (4 * taps) == 0 && (taps == 1 || !filter.is_quantised());
  auto weights = source.weights.add({&conv.filter}, {.taps = by_pixels ? taps : 1});
  return [&conv, by_pixels, weights = std::move(weights)](const Call& call) {
    run_conv(conv, *weights, by_pixels ? kRowsPixels : kRowsWindows, call);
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
