#include "compile/rewriter.h"

#include <algorithm>

#include "base/error.h"

namespace minnow {

Readers::Readers(const Graph& graph) : graph_(graph), readers_(graph.values.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (graph.nodes[index].as<op::Reshape>() != nullptr) continue;
    for (const ValueId input : graph.nodes[index].inputs) {
      readers_[graph.underlying(input)].push_back(index);
    }
  }
  for (const Port& port : graph.outputs) readers_[graph.underlying(port.value)].push_back(-1);
}

Rewriter::Rewriter(const Graph& graph, std::vector<std::string>& notes)
    : old_(graph),
      notes_(notes),
      readers_(graph),
      builder_(Graph{.symbols = graph.symbols}),
      translations_(graph.values.size(), kNoValue) {}

Graph Rewriter::apply(const Graph& graph, std::vector<std::string>& notes, const Rule& rule) {
  Rewriter rewriter(graph, notes);
  for (const Node& node : graph.nodes) {
    const auto replaced = [&] {
      return !node.outputs.empty() && rewriter.translated(node.outputs[0]) != kNoValue;
    };
    rewriter.name_ = node.name;
    rewriter.builder_.set_name(node.name);
    if (!replaced()) rule(rewriter, node);
    if (!replaced()) rewriter.copy(node);
  }
  for (const Port& port : graph.outputs) {
    rewriter.builder_.output(port.name, rewriter.translated(port.value));
  }
  Graph result = rewriter.builder_.finish();
  // Callers know inputs by their place, so any that a rule has added go last.
  std::vector<Port> inputs = graph.inputs;
  for (Port& port : inputs) port.value = rewriter.translated(port.value);
  for (const Port& port : result.inputs) {
    if (std::ranges::find(inputs, port.value, &Port::value) == inputs.end()) inputs.push_back(port);
  }
  result.inputs = std::move(inputs);
  return result;
}

const Node* Rewriter::source(ValueId old_value, UnaryFn fn) const {
  const Node* node = source<op::Unary>(old_value);
  return node != nullptr && node->as<op::Unary>()->fn == fn ? node : nullptr;
}

const Node* Rewriter::source(ValueId old_value, BinaryFn fn) const {
  const Node* node = source<op::Binary>(old_value);
  return node != nullptr && node->as<op::Binary>()->fn == fn ? node : nullptr;
}

std::optional<float> Rewriter::scalar(ValueId old_value) const {
  if (old_.values[old_value].elements() != 1) return std::nullopt;
  const auto known = old_.constant_floats(old_value);
  return known ? std::optional(known->front()) : std::nullopt;
}

std::optional<float> Rewriter::peel(ValueId& old_value, BinaryFn fn) const {
  const Node* node = source(old_value, fn);
  for (int side = 0; node != nullptr && side < 2; ++side) {
    if (const auto number = scalar(node->inputs[side])) {
      old_value = node->inputs[1 - side];
      return number;
    }
  }
  return std::nullopt;
}

bool Rewriter::is_flat(const Node& node) const {
  const Dim elements = old_.values[node.outputs[0]].elements();
  return std::ranges::all_of(
      node.inputs, [&](ValueId input) { return old_.values[input].elements() == elements; });
}

void Rewriter::replace(ValueId old_value, ValueId new_value) {
  translations_[old_value] = builder_.reshape(new_value, shape(old_value));
}

void Rewriter::replace_by(Op op, std::vector<ValueId> inputs, const std::vector<ValueId>& results) {
  append({std::make_shared<const Op>(std::move(op)), std::move(inputs), {}, name_}, results);
}

ValueId Rewriter::repeat(const Node& node, std::vector<ValueId> inputs, Shape shape) {
  return builder_.append({node.op, std::move(inputs), {}, node.name},
                         {{old_.values[node.outputs[0]].type, std::move(shape)}})[0];
}

void Rewriter::note(const Node& node, std::string_view reason) {
  notes_.push_back(fmt::format("{}: {}", node.name, reason));
}

void Rewriter::append(Node node, const std::vector<ValueId>& results) {
  std::vector<Value> values;
  values.reserve(results.size());
  for (const ValueId result : results) values.push_back(old_.values[result]);
  const std::vector<ValueId> outputs = builder_.append(std::move(node), std::move(values));
  for (size_t i = 0; i < results.size(); ++i) translations_[results[i]] = outputs[i];
}

void Rewriter::copy(const Node& node) {
  // These two go through their shape rules, so that they merge with what a rule has put before
  // them.
  if (node.as<op::Reshape>() != nullptr) {
    replace(node.outputs[0], translated(node.inputs[0]));
  } else if (const auto* transpose = node.as<op::Transpose>()) {
    replace(node.outputs[0], builder_.transpose(translated(node.inputs[0]), transpose->order));
  } else {
    Node same = node;
    for (ValueId& input : same.inputs) input = translated(input);
    append(std::move(same), node.outputs);
  }
}

}  // namespace minnow
