#include "backends/cpu/linear/linear_steps.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/linear/conv_step.h"
#include "backends/cpu/linear/linear_step.h"
#include "backends/cpu/linear/matmul_step.h"
#include "backends/cpu/linear/weight_cache.h"
#include "backends/cpu/linear/winograd_step.h"

namespace minnow::cpu {
namespace {

// Of its largest matrix; 0 for any other op.
int64_t matrix_weights(const Node& node) {
  int64_t most = 0;
  if (const auto* linear = node.as<op::Linear>()) {
    for (const Projection& part : linear->parts) {
      most = std::max(most, part.weight->rows * part.weight->columns);
    }
  }
  return most;
}

// In a pass of many rows, a layer that is small or that does not see those rows takes next to no
// time. Such layers, a transformer's first, last and modulation, spread their errors to every row.
bool is_minor_layer(const Graph& graph, const Node& node, int64_t largest_matrix) {
  const bool fixed_rows =
      !graph.symbols.empty() && graph.values[node.inputs[0]].elements().is_constant();
  return fixed_rows || matrix_weights(node) * 10 < largest_matrix;
}

}  // namespace

std::vector<std::unique_ptr<Step>> make_linear_steps(const Graph& graph, Isa isa,
                                                     const LoadOptions& options, bool decodes,
                                                     ThreadPool& pool) {
  std::vector<const Matrix*> kept;
  for (const Node& node : graph.nodes) {
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr || options.stream_weights) continue;
    for (const Projection& part : linear->parts) kept.push_back(part.weight.get());
  }
  PackingPlan plan(kept, decodes && options.precision == Precision::kLow);
  const std::shared_ptr<const std::byte> packed =
      kept.empty() ? nullptr : load_packed(plan, options.cache_dir, pool, options.monitor);
  const auto panels_of = [&](const Matrix& matrix) -> PackedMatrix {
    if (!packed) return {panel_format(matrix), nullptr, options.many_rows};
    kernels::PanelFormat format = plan.format_of(matrix);
    format.bounded_pairs = options.coarser_inputs && format.code == kernels::PanelCode::kBytes;
    return {format, {packed, packed.get() + plan.offset_of(matrix)}, options.many_rows};
  };

  int64_t largest = 0;
  for (const Node& node : graph.nodes) largest = std::max(largest, matrix_weights(node));
  std::vector<std::unique_ptr<Step>> steps(graph.nodes.size());
  const op::Linear* next = nullptr;
  for (size_t index = steps.size(); index-- > 0;) {
    if (const auto* linear = graph.nodes[index].as<op::Linear>()) {
      const bool exact =
          options.stream_weights && is_minor_layer(graph, graph.nodes[index], largest);
      steps[index] = make_linear_step(*linear, isa, exact ? Precision::kHigh : options.precision,
                                      panels_of, std::exchange(next, linear));
    }
  }
  return steps;
}

std::unique_ptr<Step> make_product_step(const StepSource& source) {
  if (source.node.as<op::MatMul>() != nullptr) return make_matmul_step(source.isa);
  const auto* conv = source.node.as<op::Conv2d>();
  if (conv == nullptr) return nullptr;
  return (suits_winograd(*conv) ? make_winograd_step : make_conv_step)(*conv, source.isa);
}

}  // namespace minnow::cpu
