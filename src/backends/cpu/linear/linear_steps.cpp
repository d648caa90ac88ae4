#include "backends/cpu/linear/linear_steps.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/linear/conv_step.h"
#include "backends/cpu/linear/linear_step.h"
#include "backends/cpu/linear/matmul_step.h"
#include "backends/cpu/linear/weight_cache.h"
#include "backends/cpu/linear/winograd_step.h"

namespace minnow::cpu {

std::vector<std::unique_ptr<Step>> make_linear_steps(const Graph& graph, Isa isa,
                                                     const LoadOptions& options, ThreadPool& pool) {
  std::vector<const Matrix*> kept;
  for (const Node& node : graph.nodes) {
    const auto* linear = node.as<op::Linear>();
    if (linear == nullptr || options.stream_weights) continue;
    for (const Projection& part : linear->parts) kept.push_back(part.weight.get());
  }
  const PackingPlan plan(kept);
  const std::shared_ptr<const std::byte> packed =
      kept.empty() ? nullptr : load_packed(plan, options.cache_dir, pool, options.monitor);
  const auto panels_of = [&](const Matrix& matrix) {
    return packed ? std::shared_ptr<const std::byte>(packed, packed.get() + plan.offset_of(matrix))
                  : nullptr;
  };

  std::vector<std::unique_ptr<Step>> steps(graph.nodes.size());
  for (size_t index = 0; index < steps.size(); ++index) {
    if (const auto* linear = graph.nodes[index].as<op::Linear>()) {
      steps[index] = make_linear_step(*linear, isa, options.precision, panels_of);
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
