#include <algorithm>
#include <map>

#include "compile/passes.h"
#include "compile/rewriter.h"
#include "graph/elementwise.h"

namespace minnow {
namespace {

// Element-wise nodes of one size whose results only the last of them lets out.
struct Group {
  std::vector<int> members;  // Last first.
  int registers = 0;         // An upper bound.
};

// Whether the node means the same when its output is given `shape`, which has as many elements.
bool fits_shape(const Graph& graph, const Node& node, const Shape& shape) {
  const Value& result = graph.values[node.outputs[0]];
  if (result.shape == shape) return true;
  const Dim elements = product(shape);
  return result.elements() == elements && std::ranges::all_of(node.inputs, [&](ValueId input) {
           const Dim given = graph.values[input].elements();
           return given == elements || given == 1;
         });
}

// By node index; empty except at each group's last node.
std::vector<Group> find_groups(const Graph& graph) {
  const Readers readers(graph);
  std::vector<Group> groups(graph.nodes.size());
  std::vector<int> root_of(graph.nodes.size(), -1);
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (!as_instruction(*node.op)) continue;
    const std::vector<int>& users = readers.of(node.outputs[0]);
    const auto group_of = [&](int user) { return user < 0 ? -1 : root_of[user]; };
    int root = users.empty() ? -1 : group_of(users[0]);
    // Its own result is already counted, as an operand of a later member.
    const int operands = static_cast<int>(node.inputs.size());
    const bool joins =
        root >= 0 && std::ranges::all_of(users, [&](int user) { return group_of(user) == root; }) &&
        groups[root].registers + operands <= op::Map::kMaxRegisters &&
        fits_shape(graph, node, graph.values[graph.nodes[root].outputs[0]].shape);
    if (!joins) root = index;
    root_of[index] = root;
    groups[root].members.push_back(index);
    groups[root].registers += operands + (joins ? 0 : 1);
  }
  return groups;
}

void emit_map(Rewriter& pass, const Node& root, const Group& group) {
  const Graph& graph = pass.old();
  const Shape& shape = pass.shape(root.outputs[0]);
  op::Map map;
  std::vector<ValueId> inputs;
  std::map<ValueId, int> instruction_of;
  for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
    const Node& node = graph.nodes[*member];
    op::Map::Instruction instruction{*as_instruction(*node.op),
                                     graph.values[node.inputs.back()].type};
    for (const ValueId operand : node.inputs) {
      // Until the inputs have been counted, instruction i is written as ~i.
      if (const auto made = instruction_of.find(graph.underlying(operand));
          made != instruction_of.end()) {
        instruction.operands.push_back(~made->second);
        continue;
      }
      ValueId input = pass.translated(operand);
      if (pass.shape(node.outputs[0]) != shape) {
        input =
            pass.builder().reshape(input, graph.values[operand].elements() == 1 ? Shape{} : shape);
      }
      const auto known = std::ranges::find(inputs, input);
      instruction.operands.push_back(static_cast<int>(known - inputs.begin()));
      if (known == inputs.end()) inputs.push_back(input);
    }
    instruction_of[node.outputs[0]] = static_cast<int>(map.instructions.size());
    map.instructions.push_back(std::move(instruction));
  }
  for (op::Map::Instruction& instruction : map.instructions) {
    for (int& operand : instruction.operands) {
      if (operand < 0) operand = static_cast<int>(inputs.size()) + ~operand;
    }
  }
  pass.replace_by(std::move(map), std::move(inputs), root.outputs);
}

}  // namespace

Graph fuse_elementwise(const Graph& graph, std::vector<std::string>& notes) {
  const std::vector<Group> groups = find_groups(graph);
  return Rewriter::apply(graph, notes, [&](Rewriter& pass, const Node& node) {
    const Group& group = groups[pass.index_of(node)];
    if (group.members.size() > 1) emit_map(pass, node, group);
  });
}

}  // namespace minnow
