#include "graph/axes.h"

namespace minnow {
namespace {

std::vector<int> axes_where(const Shape& shape, bool unit) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if ((shape[axis] == 1) == unit) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Shape permuted(const Shape& shape, const std::vector<int>& order) {
  Shape result;
  for (const int axis : order) result.push_back(shape[axis]);
  return result;
}

std::vector<int> inverse(const std::vector<int>& order) {
  std::vector<int> back(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) back[order[axis]] = axis;
  return back;
}

Shape with_rank(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

std::optional<std::vector<int>> untransposing_order(const Graph& graph, ValueId x) {
  const ValueId source = graph.underlying(x);
  const auto* transpose = graph.made_by<op::Transpose>(source);
  if (transpose == nullptr) return std::nullopt;
  const Shape& before = graph.values[source].shape;
  const Shape& after = graph.values[x].shape;
  const std::vector<int> from = axes_where(before, false);
  const std::vector<int> to = axes_where(after, false);
  if (permuted(before, from) != permuted(after, to)) return std::nullopt;
  std::vector<int> by_origin(before.size(), -1);
  for (size_t i = 0; i < from.size(); ++i) by_origin[transpose->order[from[i]]] = to[i];
  std::vector<int> order = axes_where(after, true);
  for (const int axis : by_origin) {
    if (axis >= 0) order.push_back(axis);
  }
  return order;
}

}  // namespace minnow
