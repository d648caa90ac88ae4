// Two passes that move a copy further down the graph, where it shrinks or disappears. They look at
// the graph being built, so that one copy can pass any number of ops.

#include <algorithm>

#include "compile/passes.h"
#include "compile/rewriter.h"
#include "graph/axes.h"
#include "graph/elementwise.h"

namespace minnow {
namespace {

// The smaller tensor, of x's rank, that broadcasts to x; else x.
ValueId unbroadcast(GraphBuilder& builder, ValueId x) {
  const ValueId repeated = builder.graph().underlying(x);
  if (builder.graph().made_by<op::Broadcast>(repeated) == nullptr) return x;
  const ValueId source = builder.graph().producer(repeated).inputs[0];
  const Shape large = builder.shape(repeated);
  const Shape small = with_rank(builder.shape(source), large.size());
  // A reshape in between may only have added or dropped axes of extent 1.
  Shape shape = builder.shape(x);
  size_t axis = 0;
  for (Dim& extent : shape) {
    if (extent == 1) continue;
    while (axis < large.size() && large[axis] == 1) ++axis;
    if (axis == large.size() || large[axis] != extent) return x;
    extent = small[axis++];
  }
  return builder.reshape(source, std::move(shape));
}

void defer_broadcast(Rewriter& pass, const Node& node) {
  const bool by_rows = node.as<op::Norm>() != nullptr || node.as<op::Softmax>() != nullptr ||
                       (node.as<op::Linear>() != nullptr && node.inputs.size() == 1 &&
                        node.as<op::Linear>()->parts.size() == 1);
  if (!by_rows && !as_instruction(*node.op)) return;
  GraphBuilder& builder = pass.builder();
  const Shape& full = pass.shape(node.outputs[0]);
  std::vector<ValueId> inputs;
  Shape shape(full.size(), 1);
  bool shrinks = false;
  for (const ValueId input : node.inputs) {
    const ValueId small = inputs.emplace_back(unbroadcast(builder, pass.translated(input)));
    shrinks = shrinks || small != pass.translated(input);
    const Shape extents = with_rank(builder.shape(small), full.size());
    for (size_t axis = 0; axis < full.size(); ++axis) {
      if (extents[axis] != 1) shape[axis] = full[axis];
    }
  }
  if (!shrinks) return;
  if (by_rows) {
    if (builder.extent(inputs[0], -1) != pass.shape(node.inputs[0]).back()) return;
    shape = builder.shape(inputs[0]);
    shape.back() = full.back();
  }
  pass.replace(node.outputs[0], builder.broadcast(pass.repeat(node, inputs, shape), full));
}

void defer_transpose(Rewriter& pass, const Node& node) {
  const auto* reduce = node.as<op::Reduce>();
  if (reduce == nullptr && !as_instruction(*node.op)) return;
  GraphBuilder& builder = pass.builder();
  const Shape& full = pass.shape(reduce != nullptr ? node.inputs[0] : node.outputs[0]);
  std::optional<std::vector<int>> order;
  for (const ValueId input : node.inputs) {
    if (!order && pass.shape(input) == full) {
      order = untransposing_order(builder.graph(), pass.translated(input));
    }
  }
  if (!order) return;
  std::vector<ValueId> inputs;
  for (const ValueId input : node.inputs) {
    const Shape padded = with_rank(pass.shape(input), full.size());
    inputs.push_back(builder.transpose(builder.reshape(pass.translated(input), padded), *order));
  }
  const std::vector<int> back = inverse(*order);
  const ValueId result = reduce != nullptr
                             ? builder.reduce(reduce->fn, inputs[0], back[reduce->axis])
                             : pass.repeat(node, inputs, permuted(full, *order));
  pass.replace(node.outputs[0], builder.transpose(result, back));
}

}  // namespace

Graph defer_broadcasts(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, defer_broadcast);
}

Graph defer_transposes(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, defer_transpose);
}

}  // namespace minnow
