#include "compile/select_rows.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "compile/rows.h"
#include "graph/builder.h"

namespace minnow {
namespace {

// The nodes that treat rows independently, and whose results reach only the selected outputs.
std::vector<Node> find_tail(const Graph& graph, const std::vector<bool>& selected,
                            const Dim& rows) {
  std::vector<bool> needs_every_row(graph.values.size());
  for (size_t port = 0; port < graph.outputs.size(); ++port) {
    if (!selected[port]) needs_every_row[graph.outputs[port].value] = true;
  }
  std::vector<Node> tail;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto can_thin = [&](ValueId output) {
      return !needs_every_row[output] && has_rows(graph.values[output].shape, rows);
    };
    if (node->as<op::Input>() == nullptr && !node->outputs.empty() &&
        std::ranges::all_of(node->outputs, can_thin) &&
        treats_rows_independently(graph, *node, rows)) {
      tail.push_back(*node);
    } else {
      for (const ValueId input : node->inputs) needs_every_row[input] = true;
    }
  }
  std::ranges::reverse(tail);
  return tail;
}

// Copies nodes so that they work on the picked rows alone.
class Thinner {
 public:
  Thinner(Graph graph, Dim rows, const std::string& name)
      : builder_(std::move(graph)),
        rows_(std::move(rows)),
        picked_(builder_.symbol(name, {0, rows_.bounds().high})),
        indices_(builder_.input(name, DType::kI32, {picked_})) {
    builder_.set_name(name);
  }

  [[nodiscard]] const Dim& picked() const { return picked_; }
  [[nodiscard]] GraphBuilder& builder() { return builder_; }

  void copy(Node node) {
    const std::vector<ValueId> outputs = node.outputs;
    for (ValueId& input : node.inputs) input = thinned(input);
    for (Requirement& requirement : node.requirements) {
      requirement.left = resized(requirement.left);
      requirement.right = resized(requirement.right);
    }
    std::vector<Value> results;
    results.reserve(outputs.size());
    for (const ValueId output : outputs)
      results.push_back({builder_.type(output), resized(output)});
    const std::vector<ValueId> copies = builder_.append(std::move(node), std::move(results));
    for (size_t i = 0; i < outputs.size(); ++i) thinned_[outputs[i]] = copies[i];
  }

  // The copy of `value`; if there is none, its picked rows.
  ValueId thinned(ValueId value) {
    const auto layout = row_layout(builder_.shape(value), rows_);
    if (!layout) return value;
    const auto [entry, is_new] = thinned_.try_emplace(value);
    if (is_new) {
      const ValueId table = builder_.reshape(value, {layout->outer, rows_, layout->inner});
      entry->second = builder_.reshape(builder_.gather(table, indices_, 1), resized(value));
    }
    return entry->second;
  }

 private:
  [[nodiscard]] Dim resized(const Dim& dim) const {
    return dim.substitute(*rows_.as_symbol(), picked_);
  }
  [[nodiscard]] Shape resized(ValueId value) const {
    Shape shape = builder_.shape(value);
    for (Dim& extent : shape) extent = resized(extent);
    return shape;
  }

  GraphBuilder builder_;
  Dim rows_;
  Dim picked_;
  ValueId indices_;
  std::map<ValueId, ValueId> thinned_;
};

}  // namespace

Dim select_rows(Graph& graph, std::span<const std::string> outputs, const Dim& rows,
                const std::string& name) {
  MINNOW_ASSERT(rows.as_symbol());
  graph.prune();
  std::vector<bool> selected(graph.outputs.size());
  for (const std::string& output : outputs) {
    const int port = graph.find_output(output);
    MINNOW_ASSERT(port >= 0);
    const Shape& shape = graph.values[graph.outputs[port].value].shape;
    if (const auto layout = row_layout(shape, rows); !layout || layout->outer != 1) {
      throw Error(ErrorCode::kBadModel,
                  "the output '{}' has the shape {}, not a row for each token", output,
                  to_string(shape));
    }
    selected[port] = true;
  }

  std::vector<Node> tail = find_tail(graph, selected, rows);
  const std::vector<Port> ports = std::exchange(graph.outputs, {});
  Thinner thinner(std::move(graph), rows, name);
  for (Node& node : tail) thinner.copy(std::move(node));
  for (size_t port = 0; port < ports.size(); ++port) {
    const ValueId value = ports[port].value;
    thinner.builder().output(ports[port].name, selected[port] ? thinner.thinned(value) : value);
  }
  graph = thinner.builder().finish();
  return thinner.picked();
}

const Node* find_row_mixer(const Graph& graph, const Dim& rows) {
  for (const Node& node : graph.nodes) {
    if (!is_stateful(*node.op) && !treats_rows_independently(graph, node, rows)) return &node;
  }
  return nullptr;
}

}  // namespace minnow
