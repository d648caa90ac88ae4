#include "backends/gpu/folds.h"

#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow::gpu {
namespace {

// The node that makes `value`, if its op is a T and nothing else reads it.
template <typename T>
const Node* sole_source(const Graph& graph, const Readers& readers, ValueId value) {
  const Node& node = graph.producer(graph.underlying(value));
  return node.as<T>() != nullptr && readers.has_one(value) ? &node : nullptr;
}

const Node* foldable_norm(const Graph& graph, const Readers& readers, const Node& linear) {
  const Node* node = sole_source<op::Norm>(graph, readers, linear.inputs[0]);
  if (node == nullptr) return nullptr;
  const op::Norm& norm = *node->as<op::Norm>();
  const Dim depth = linear.as<op::Linear>()->parts[0].weight->columns;
  const bool fits = graph.values[node->outputs[0]].shape.back() == depth;
  return norm.rms && norm.bias.empty() && fits ? node : nullptr;
}

const Node* foldable_rope(const Graph& graph, const Readers& readers, ValueId heads) {
  const Node* node = sole_source<op::Rope>(graph, readers, heads);
  const bool fits =
      node != nullptr && graph.values[node->outputs[0]].shape == graph.values[heads].shape;
  return fits ? node : nullptr;
}

bool turn_alike(const Graph& graph, const Node& a, const Node& b) {
  return a.as<op::Rope>()->interleaved == b.as<op::Rope>()->interleaved &&
         graph.underlying(a.inputs[1]) == graph.underlying(b.inputs[1]) &&
         graph.underlying(a.inputs[2]) == graph.underlying(b.inputs[2]);
}

}  // namespace

Folds plan_folds(Program& program, int64_t max_buffer_bytes) {
  const Graph& graph = program.graph;
  const Readers readers(graph);
  Folds folds;
  // In this copy, which is only planned, each reader also reads the inputs of what it took in.
  Program planned{.graph = graph};
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const auto fold = [&](std::map<const Node*, const Node*>& among, const Node* source) {
      if (source == nullptr) return;
      among[&node] = source;
      folds.folded.insert(source);
      std::vector<ValueId>& inputs = planned.graph.nodes[index].inputs;
      inputs.insert(inputs.end(), source->inputs.begin(), source->inputs.end());
    };
    if (node.as<op::Linear>() != nullptr) fold(folds.norms, foldable_norm(graph, readers, node));
    const auto* attention = node.as<op::Attention>();
    if (attention == nullptr || attention->cache < 0 || !attention->appends) continue;
    const Node* keys = foldable_rope(graph, readers, node.inputs[1]);
    const Node* queries = foldable_rope(graph, readers, node.inputs[0]);
    fold(folds.keys, keys);
    if (keys != nullptr && queries != nullptr && turn_alike(graph, *keys, *queries)) {
      fold(folds.queries, queries);
    }
  }
  if (folds.folded.empty()) return folds;
  plan_memory(planned, max_buffer_bytes);
  program.placements = std::move(planned.placements);
  program.slots = std::move(planned.slots);
  program.dynamic_buffers = planned.dynamic_buffers;
  return folds;
}

}  // namespace minnow::gpu
