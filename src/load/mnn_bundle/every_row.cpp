#include "load/mnn_bundle/every_row.h"

#include <algorithm>
#include <map>
#include <optional>

#include "base/error.h"
#include "compile/rows.h"
#include "graph/builder.h"
#include "graph/elementwise.h"

namespace minnow::load {
namespace {

// The converter spells the index -1 as (rows - 1) mod rows, which has no normal form.
bool is_last_index(const Dim& index, const Dim& rows) {
  return std::ranges::all_of(std::initializer_list<int64_t>{1, 2, 7, 4099}, [&](int64_t count) {
    const Dim found = index.substitute(*rows.as_symbol(), count);
    return found == count - 1 || found == -1;
  });
}

bool keeps_last_row(const Graph& graph, const Node& node, const Dim& rows) {
  int axis = 0;
  Dim index;
  if (const auto* slice = node.as<op::Slice>()) {
    axis = slice->axis;
    index = slice->start;
  } else if (const auto* gather = node.as<op::Gather>()) {
    const auto* indices = graph.made_by<op::Ints>(graph.underlying(node.inputs[1]));
    if (indices == nullptr || indices->elements.size() != 1) return false;
    axis = gather->axis;
    index = indices->elements[0];
  } else {
    return false;
  }
  const std::optional<RowLayout> layout = row_layout(graph.values[node.inputs[0]].shape, rows);
  return layout && layout->axis == axis && layout->outer == 1 && layout->inner.is_constant() &&
         graph.values[node.outputs[0]].elements() == layout->inner && is_last_index(index, rows);
}

/// Copies the ops that follow the cut, so that each vector of theirs becomes [rows, its length].
class RowRestorer {
 public:
  RowRestorer(const Graph& graph, Dim rows) : old_(graph), rows_(std::move(rows)) {
    std::vector<ValueId> inputs;
    inputs.reserve(graph.inputs.size());
    for (const Port& port : graph.inputs) inputs.push_back(port.value);
    varies_ = graph.dependents(inputs);
    Graph open = graph;
    open.outputs.clear();
    builder_ = GraphBuilder(std::move(open));
  }

  [[nodiscard]] Graph restore() {
    const auto is_restored = [&](ValueId value) { return restored_.contains(value); };
    for (const Node& node : old_.nodes) {
      builder_.set_name(node.name);
      if (keeps_last_row(old_, node, rows_)) {
        restored_[node.outputs[0]] = builder_.reshape(node.inputs[0], shape_of(node.outputs[0]));
      } else if (std::ranges::any_of(node.inputs, is_restored)) {
        const ValueId copied = copy(node);
        restored_[node.outputs[0]] = copied;
      }
    }
    for (const Port& port : old_.outputs) {
      builder_.output(port.name, is_restored(port.value) ? restored_[port.value] : port.value);
    }
    return builder_.finish();
  }

 private:
  [[nodiscard]] Shape shape_of(ValueId value) const {
    return {rows_, old_.values[value].elements()};
  }

  // Whether all of the value's elements lie along `axis`.
  [[nodiscard]] bool lies_along(ValueId value, int axis) const {
    const Value& found = old_.values[value];
    return found.elements() == 1 ||
           builder_.extent(value, GraphBuilder::resolve_axis(axis, found.rank())) ==
               found.elements();
  }

  [[nodiscard]] bool can_copy(const Node& node) const {
    const auto is_shared_by_rows = [&](ValueId input) {
      return !varies_[input] && old_.values[input].elements().is_constant();
    };
    if (node.outputs.size() != 1 || !old_.values[node.outputs[0]].elements().is_constant() ||
        !std::ranges::all_of(node.inputs, [&](ValueId input) {
          return restored_.contains(input) || is_shared_by_rows(input);
        })) {
      return false;
    }
    if (const auto* reduce = node.as<op::Reduce>()) return lies_along(node.inputs[0], reduce->axis);
    if (node.as<op::Norm>() != nullptr || node.as<op::Linear>() != nullptr) {
      return lies_along(node.inputs[0], -1);
    }
    const Dim elements = old_.values[node.outputs[0]].elements();
    return (node.as<op::Reshape>() != nullptr || as_instruction(*node.op)) &&
           std::ranges::all_of(node.inputs, [&](ValueId input) {
             const Dim given = old_.values[input].elements();
             return given == elements || given == 1;
           });
  }

  ValueId copy(Node node) {
    if (!can_copy(node)) {
      throw Error(ErrorCode::kUnsupported,
                  "the graph keeps only the last row, and its {} op '{}' cannot be run on the "
                  "others; export it again",
                  minnow::name_of(*node.op), node.name);
    }
    for (ValueId& input : node.inputs) {
      const auto found = restored_.find(input);
      input = found != restored_.end() ? found->second : builder_.reshape(input, {-1});
    }
    if (node.as<op::Reshape>() != nullptr) return node.inputs[0];
    if (const auto* reduce = node.as<op::Reduce>()) {
      return builder_.reduce(reduce->fn, node.inputs[0], 1);
    }
    const Value result{old_.values[node.outputs[0]].type, shape_of(node.outputs[0])};
    return builder_.append(std::move(node), {result})[0];
  }

  const Graph& old_;
  Dim rows_;
  std::vector<bool> varies_;  // For each old value, whether an input reaches it.
  GraphBuilder builder_;
  std::map<ValueId, ValueId> restored_;
};

}  // namespace

Graph with_every_row(Graph decoder, const Dim& rows) {
  const bool is_cut = std::ranges::any_of(decoder.outputs, [&](const Port& port) {
    return !has_rows(decoder.values[port.value].shape, rows);
  });
  if (!is_cut) return decoder;
  return RowRestorer(decoder, rows).restore();
}

}  // namespace minnow::load
