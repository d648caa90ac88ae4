#include "diffusion/step_time.h"

#include <algorithm>
#include <vector>

#include "base/stopwatch.h"
#include "diffusion/noise.h"
#include "graph/builder.h"

namespace minnow::diffusion {
namespace {

// Enough to repay the packing of the weights, as a real pass does.
constexpr int64_t kProbeRows = 512;
constexpr int64_t kProbeHeads = 4;
constexpr int64_t kProbeHeadSize = 128;

struct Workload {
  double in_layers = 0;  // Multiply-adds.
  double in_attention = 0;
  const Projection* heaviest = nullptr;
  int64_t heaviest_rows = 0;
};

Workload workload_of(const Graph& graph, std::span<const int64_t> symbols) {
  const auto elements = [&](ValueId value) {
    return static_cast<double>(graph.values[value].elements().evaluate(symbols));
  };
  Workload work;
  double most = 0;
  for (const Node& node : graph.nodes) {
    if (node.as<op::Attention>() != nullptr) {
      const int64_t keys = graph.values[node.inputs[1]].shape[0].evaluate(symbols);
      work.in_attention += 2 * elements(node.inputs[0]) * static_cast<double>(keys);
    }
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr) continue;
    for (const Projection& part : linear->parts) {
      const double count = elements(node.inputs[0]) * static_cast<double>(part.weight->rows);
      work.in_layers += count;
      if (count <= most) continue;
      most = count;
      work.heaviest = &part;
      work.heaviest_rows = static_cast<int64_t>(elements(node.inputs[0])) / part.weight->columns;
    }
  }
  return work;
}

// The graph has one input. The first pass brings weights and memory in, so the faster one counts.
double probe_seconds(GraphBuilder& builder, ValueId result, const Device& device,
                     const CancelToken* cancel) {
  builder.output("result", result);
  Graph graph = builder.finish();
  const std::vector<float> values =
      normal_noise(0, graph.values[graph.inputs[0].value].elements().constant());
  const void* const input = values.data();
  const auto runner = device.load(device.compile(std::move(graph)));
  const auto time_pass = [&] {
    const Stopwatch stopwatch;
    runner->run({.inputs = std::span(&input, 1), .cancel = cancel});
    return stopwatch.seconds();
  };
  const double first = time_pass();
  return std::min(first, time_pass());
}

}  // namespace

double multiply_adds(const Program& program, std::span<const int64_t> symbols) {
  const Workload work = workload_of(program.graph, symbols);
  return work.in_layers + work.in_attention;
}

double expected_pass_seconds(const Program& program, std::span<const int64_t> symbols,
                             const Device& device, const CancelToken* cancel) {
  const Workload work = workload_of(program.graph, symbols);
  if (work.heaviest == nullptr) return 0;
  const Matrix& matrix = *work.heaviest->weight;
  const int64_t rows = std::min(work.heaviest_rows, kProbeRows);
  GraphBuilder layer;
  const ValueId x = layer.input("x", DType::kF32, {rows, matrix.columns});
  const double layer_pace = probe_seconds(layer, layer.linear(x, *work.heaviest), device, cancel) /
                            static_cast<double>(rows * matrix.rows * matrix.columns);

  constexpr int64_t kKeys = 2 * kProbeRows;
  GraphBuilder mixer;
  const ValueId heads = mixer.input("heads", DType::kF32, {kKeys, kProbeHeads, kProbeHeadSize});
  const double attention_pace =
      probe_seconds(mixer, mixer.attention(heads, heads, heads, {}), device, cancel) /
      static_cast<double>(2 * kKeys * kKeys * kProbeHeads * kProbeHeadSize);
  return work.in_layers * layer_pace + work.in_attention * attention_pace;
}

}  // namespace minnow::diffusion
