#include "graph/graph.h"

#include <algorithm>

#include "base/error.h"

namespace minnow {
namespace {

int find_port(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found == ports.end() ? -1 : static_cast<int>(found - ports.begin());
}

}  // namespace

const char* name_of(const Op& op) {
  return std::visit([](const auto& alternative) { return alternative.kName; }, op);
}

bool is_stateful(const Op& op) {
  const auto* attention = std::get_if<op::Attention>(&op);
  return (attention != nullptr && attention->cache >= 0) || is_recurrent(op);
}

bool is_recurrent(const Op& op) {
  return std::holds_alternative<op::LinearAttention>(op) ||
         std::holds_alternative<op::ShortConv>(op);
}

std::vector<const Matrix*> expert_matrices(const op::Experts& op) {
  std::vector<const Matrix*> matrices;
  for (const Expert& expert : op.experts) {
    for (const Projection& part : expert.inner) matrices.push_back(part.weight.get());
    matrices.push_back(expert.outer.weight.get());
  }
  return matrices;
}

void for_each_dim(Op& op, FunctionRef<void(Dim&)> visit) {
  const auto visit_rule = [&](MaskRule& rule) {
    if (rule.causal_rows) visit(*rule.causal_rows);
  };
  std::visit(
      [&](auto& alternative) {
        if constexpr (requires { alternative.elements; }) {
          for (Dim& dim : alternative.elements) visit(dim);
        } else if constexpr (requires { alternative.before; }) {
          for (Dim& dim : alternative.before) visit(dim);
        } else if constexpr (requires { alternative.start; }) {
          visit(alternative.start);
        } else if constexpr (requires { alternative.window; }) {
          for (Dim& dim : alternative.window.pad_before) visit(dim);
          for (Dim& dim : alternative.window.pad_after) visit(dim);
        } else if constexpr (requires { alternative.planes; }) {
          for (MaskRule& rule : alternative.planes) visit_rule(rule);
        } else if constexpr (requires { alternative.rule; }) {
          visit_rule(alternative.rule);
        }
      },
      op);
}

ValueId Graph::underlying(ValueId value) const {
  while (made_by<op::Reshape>(value) != nullptr) value = producer(value).inputs[0];
  return value;
}

std::optional<std::vector<float>> Graph::constant_floats(ValueId value) const {
  value = underlying(value);
  std::vector<float> elements;
  if (const auto* constant = made_by<op::Constant>(value)) {
    elements.resize(values[value].elements().constant());
    read_floats(constant->storage, constant->bytes.data(), elements);
    return elements;
  }
  const auto* ints = made_by<op::Ints>(value);
  if (ints == nullptr) return std::nullopt;
  for (const Dim& element : ints->elements) {
    if (!element.is_constant()) return std::nullopt;
    elements.push_back(static_cast<float>(element.constant()));
  }
  return elements;
}

int Graph::find_input(std::string_view name) const { return find_port(inputs, name); }

int Graph::find_output(std::string_view name) const { return find_port(outputs, name); }

std::vector<bool> Graph::dependents(std::span<const ValueId> sources) const {
  std::vector<bool> reached(values.size());
  for (const ValueId source : sources) reached[source] = true;
  for (const Node& node : nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return reached[input]; })) continue;
    for (const ValueId output : node.outputs) reached[output] = true;
  }
  return reached;
}

void Graph::prune() {
  std::vector<bool> needed(values.size());
  for (const Port& port : inputs) needed[port.value] = true;
  for (const Port& port : outputs) needed[port.value] = true;
  std::vector<Node> kept;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    // Shapes depend on a ReadSymbols without reading any value of its.
    if (node->as<op::ReadSymbols>() == nullptr &&
        std::ranges::none_of(node->outputs, [&](ValueId output) { return needed[output]; })) {
      continue;
    }
    for (const ValueId input : node->inputs) needed[input] = true;
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  nodes = std::move(kept);
  for (Value& value : values) value.producer = -1;
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const ValueId output : nodes[index].outputs) {
      values[output].producer = static_cast<int>(index);
    }
  }
}

std::string Graph::to_string() const {
  std::string text;
  for (const Node& node : nodes) {
    for (const ValueId output : node.outputs) {
      text += fmt::format("%{} {}{} ", output, values[output].type == DType::kF32 ? "f32" : "i32",
                          minnow::to_string(values[output].shape));
    }
    text += fmt::format("= {}", name_of(*node.op));
    if (const auto* unary = node.as<op::Unary>()) text += fmt::format(" {}", name_of(unary->fn));
    if (const auto* binary = node.as<op::Binary>()) text += fmt::format(" {}", name_of(binary->fn));
    for (const ValueId input : node.inputs) text += fmt::format(" %{}", input);
    text += fmt::format("  # {}\n", node.name);
  }
  return text;
}

}  // namespace minnow
