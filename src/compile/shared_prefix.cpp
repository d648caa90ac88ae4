#include "compile/shared_prefix.h"

#include <utility>

#include "compile/rewriter.h"
#include "compile/rows.h"

namespace minnow {

const Node* find_prefix_obstacle(const Graph& graph, const Dim& rows) {
  for (const Node& node : graph.nodes) {
    const auto counts_rows = [&](int input) {
      return graph.values[node.inputs[input]].shape[0] == rows;
    };
    const bool fits =
        node.as<op::Attention>() != nullptr
            ? !is_stateful(*node.op) && node.inputs.size() == 3 && counts_rows(0) && counts_rows(1)
            : treats_rows_independently(graph, node, rows);
    if (!fits) return &node;
  }
  return nullptr;
}

Graph output_keys(Graph graph) {
  graph.outputs.clear();
  for (const Node& node : graph.nodes) {
    if (node.as<op::Attention>() == nullptr) continue;
    graph.outputs.push_back({node.name + " keys", node.inputs[1]});
    graph.outputs.push_back({node.name + " values", node.inputs[2]});
  }
  graph.prune();
  return graph;
}

Graph input_keys(const Graph& graph) {
  std::vector<std::string> notes;
  std::optional<Dim> prefix;
  ValueId mask = kNoValue;
  return Rewriter::apply(graph, notes, [&](Rewriter& pass, const Node& node) {
    GraphBuilder& builder = pass.builder();
    if (!prefix) prefix = builder.symbol("prefix rows");
    const auto* attention = node.as<op::Attention>();
    if (attention == nullptr) return;
    op::Attention options = *attention;
    const bool is_masked = std::exchange(options.rule, {}).causal;
    if (is_masked && mask == kNoValue) {
      const Dim rows = pass.shape(node.inputs[0])[0];
      mask = builder.input("mask", DType::kF32, {rows, *prefix + rows});
    }
    const auto extended = [&](int input, const char* role) {
      Shape shape = pass.shape(node.inputs[input]);
      shape[0] = *prefix;
      const ValueId earlier = builder.input(node.name + role, DType::kF32, std::move(shape));
      return builder.concat({earlier, pass.translated(node.inputs[input])}, 0);
    };
    const ValueId keys = extended(1, " keys");
    const ValueId values = extended(2, " values");
    pass.replace(node.outputs[0], builder.attention(pass.translated(node.inputs[0]), keys, values,
                                                    options, is_masked ? mask : kNoValue));
  });
}

}  // namespace minnow
