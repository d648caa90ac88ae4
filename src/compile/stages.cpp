#include "compile/stages.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "compile/rows.h"

namespace minnow {
namespace {

// In order, the values through which alone the input reaches all that comes after them.
std::vector<ValueId> find_cuts(const Graph& graph, const Dim& rows) {
  const std::vector<bool> from_input = graph.dependents(std::array{graph.inputs[0].value});
  std::vector<ValueId> cuts;
  std::vector<bool> live(graph.values.size());
  int live_count = 0;
  const auto set_live = [&](ValueId value, bool now) {
    if (!from_input[value] || live[value] == now) return;
    live[value] = now;
    live_count += now ? 1 : -1;
  };
  set_live(graph.outputs[0].value, true);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // Sizes read from data would not carry over to a later stage.
    if (node->as<op::ReadSymbols>() != nullptr) return {};
    const ValueId result = node->outputs[0];
    if (live_count == 1 && live[result] && result != graph.outputs[0].value &&
        !node->inputs.empty() && graph.values[result].type == DType::kF32 &&
        row_layout(graph.values[result].shape, rows)) {
      cuts.push_back(result);
    }
    for (const ValueId output : node->outputs) set_live(output, false);
    for (const ValueId input : node->inputs) set_live(input, true);
  }
  std::ranges::reverse(cuts);
  return cuts;
}

Stage extract(Graph graph, ValueId from, ValueId to, const Dim& rows) {
  graph.nodes[graph.values[from].producer] = {
      std::make_shared<const Op>(op::Input{}), {}, {from}, "in"};
  graph.inputs = {{"in", from}};
  graph.outputs = {{"out", to}};
  graph.prune();
  std::vector<double> halos(graph.values.size());
  for (const Node& node : graph.nodes) {
    const auto own = row_halo(graph, node, rows);
    if (!own) return {std::move(graph)};
    double inherited = 0;
    for (const ValueId input : node.inputs) inherited = std::max(inherited, halos[input]);
    for (const ValueId output : node.outputs) halos[output] = inherited + *own;
  }
  return {std::move(graph), static_cast<int64_t>(std::ceil(halos[to]))};
}

}  // namespace

std::vector<Stage> split_into_stages(const Graph& graph, const Dim& rows) {
  MINNOW_ASSERT(graph.inputs.size() == 1 && graph.outputs.size() == 1);
  auto first_global = static_cast<int>(graph.nodes.size());
  int last_global = -1;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (row_halo(graph, graph.nodes[index], rows)) continue;
    first_global = std::min(first_global, index);
    last_global = index;
  }
  const auto height = [&](ValueId value) {
    const Shape& shape = graph.values[value].shape;
    return shape[row_layout(shape, rows)->axis];
  };
  std::vector<Stage> stages;
  ValueId from = graph.inputs[0].value;
  for (const ValueId cut : find_cuts(graph, rows)) {
    const int place = graph.values[cut].producer;
    if (place >= first_global && place < last_global) continue;
    const bool ends_global_part = graph.values[from].producer < last_global && place >= last_global;
    if (!ends_global_part && height(cut) == height(from)) continue;
    stages.push_back(extract(graph, from, cut, rows));
    from = cut;
  }
  stages.push_back(extract(graph, from, graph.outputs[0].value, rows));
  return stages;
}

}  // namespace minnow
