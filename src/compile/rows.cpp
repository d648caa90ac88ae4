#include "compile/rows.h"

#include <algorithm>

#include "graph/elementwise.h"
#include "graph/folding.h"

namespace minnow {
namespace {

// The rules for a node whose outputs, and whichever inputs have rows, all have a RowLayout.
class RowRule {
 public:
  RowRule(const Graph& graph, const Node& node, const Dim& rows)
      : graph_(graph), node_(node), rows_(rows), out_(*row_layout(shape(node.outputs[0]), rows)) {}

  [[nodiscard]] bool holds() const {
    if (as_instruction(*node_.op) || is<op::Map, op::Broadcast>()) return operands_line_up();
    if (is<op::Input, op::Transpose>()) return true;
    if (is<op::Reshape>()) return input(0) && input(0)->outer == out_.outer;
    if (is<op::Norm, op::Softmax, op::TopK>()) return spares(rank(0) - 1);
    if (is<op::Linear>()) return spares(rank(0) - 1) && input(0)->outer == out_.outer;
    if (is<op::Experts>()) return out_.axis == 0 && spares(1);
    if (is<op::Rope>()) return out_.axis == 0 || (out_.axis == 1 && !input(1) && !input(2));
    if (is<op::Conv2d, op::Unfold, op::Pool, op::Resize>()) return out_.axis == 0 && spares(1);
    if (is<op::MatMul>()) return product_holds();
    if (const auto* slice = node_.as<op::Slice>()) return spares(slice->axis);
    if (const auto* concat = node_.as<op::Concat>()) return spares(concat->axis);
    if (const auto* reduce = node_.as<op::Reduce>()) return spares(reduce->axis);
    if (const auto* sum = node_.as<op::CumSum>()) return spares(sum->axis);
    if (const auto* gather = node_.as<op::Gather>()) {
      return input(0) ? spares(gather->axis) && !input(1) : input(1).has_value();
    }
    if (const auto* gather = node_.as<op::GatherElements>()) {
      return spares(gather->axis) && input(0)->axis == out_.axis &&
             shape(node_.inputs[0])[out_.axis] == shape(node_.outputs[0])[out_.axis];
    }
    if (const auto* pad = node_.as<op::Pad>()) {
      return pad->before[out_.axis] == 0 &&
             shape(node_.inputs[0])[out_.axis] == shape(node_.outputs[0])[out_.axis];
    }
    return false;
  }

 private:
  template <typename... Ops>
  [[nodiscard]] bool is() const {
    return (std::holds_alternative<Ops>(*node_.op) || ...);
  }
  [[nodiscard]] const Shape& shape(ValueId value) const { return graph_.values[value].shape; }
  [[nodiscard]] int rank(size_t index) const { return graph_.values[node_.inputs[index]].rank(); }
  [[nodiscard]] std::optional<RowLayout> input(size_t index) const {
    return row_layout(shape(node_.inputs[index]), rows_);
  }

  // Whether the first input has rows, on another axis than the one that the op works along.
  [[nodiscard]] bool spares(int axis) const { return input(0) && input(0)->axis != axis; }

  [[nodiscard]] bool lines_up(size_t index) const {
    const Shape& result = shape(node_.outputs[0]);
    const int axis = out_.axis - static_cast<int>(result.size()) + rank(index);
    const Dim extent = axis < 0 ? Dim(1) : shape(node_.inputs[index])[axis];
    return extent == (input(index) ? result[out_.axis] : Dim(1));
  }

  [[nodiscard]] bool operands_line_up() const {
    for (size_t index = 0; index < node_.inputs.size(); ++index) {
      if (!lines_up(index)) return false;
    }
    return true;
  }

  [[nodiscard]] bool product_holds() const {
    const int last = rank(0) - 1;
    if (out_.axis == last) return !input(0);
    return out_.axis == last - 1 ? !input(1) : operands_line_up();
  }

  const Graph& graph_;
  const Node& node_;
  const Dim& rows_;
  RowLayout out_;
};

}  // namespace

bool has_rows(const Shape& shape, const Dim& rows) {
  const SymbolId id = *rows.as_symbol();
  return std::ranges::any_of(shape, [&](const Dim& extent) { return extent.depends_on(id); });
}

std::optional<RowLayout> row_layout(const Shape& shape, const Dim& rows) {
  const SymbolId id = *rows.as_symbol();
  const auto varies = [&](const Dim& extent) { return extent.depends_on(id); };
  if (std::ranges::count_if(shape, varies) != 1) return std::nullopt;
  const auto axis = static_cast<int>(std::ranges::find_if(shape, varies) - shape.begin());
  const auto inner = span_of(shape, axis, static_cast<int>(shape.size())).divide_exactly(rows);
  if (!inner || varies(*inner)) return std::nullopt;
  return RowLayout{axis, span_of(shape, 0, axis), *inner};
}

bool treats_rows_independently(const Graph& graph, const Node& node, const Dim& rows) {
  bool any_rows = false;
  for (const std::vector<ValueId>* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) {
      if (!has_rows(graph.values[value].shape, rows)) continue;
      if (!row_layout(graph.values[value].shape, rows)) return false;
      any_rows = true;
    }
  }
  bool counts_rows = false;
  if (node.as<op::Ints>() != nullptr || node.as<op::Slice>() != nullptr ||
      node.as<op::Pad>() != nullptr) {
    Op copy = *node.op;
    for_each_dim(copy, [&](const Dim& dim) { counts_rows |= dim.depends_on(*rows.as_symbol()); });
  }
  if (counts_rows || !any_rows) return !counts_rows;
  const auto keeps_rows = [&](ValueId output) {
    return has_rows(graph.values[output].shape, rows);
  };
  return !node.outputs.empty() && std::ranges::all_of(node.outputs, keeps_rows) &&
         RowRule(graph, node, rows).holds();
}

std::optional<double> row_halo(const Graph& graph, const Node& node, const Dim& rows) {
  if (treats_rows_independently(graph, node, rows)) return 0;
  const auto* convolution = node.as<op::Conv2d>();
  const auto* resize = node.as<op::Resize>();
  if (convolution == nullptr && resize == nullptr) return std::nullopt;
  // Lines of pixels in each row, if the rows are the picture's height.
  const auto lines = [&](ValueId picture) -> int64_t {
    const Shape& shape = graph.values[picture].shape;
    const auto layout = row_layout(shape, rows);
    const auto count = layout && layout->axis == 1 ? shape[1].divide_exactly(rows) : std::nullopt;
    return count && count->is_constant() ? count->constant() : 0;
  };
  const int64_t lines_in = lines(node.inputs[0]);
  const int64_t lines_out = lines(node.outputs[0]);
  if (lines_in < 1 || lines_out < 1) return std::nullopt;
  int64_t reach = 0;
  if (resize != nullptr) {
    using Filter = op::Resize::Filter;
    if (resize->grid == op::Resize::Grid::kAlignCorners) return std::nullopt;
    const bool repeats =
        resize->filter == Filter::kNearestFloor && resize->grid == op::Resize::Grid::kAsymmetric;
    reach = repeats ? 0 : resize->filter == Filter::kCubic ? 2 : 1;
  } else {
    const Window& window = convolution->window;
    if (convolution->transposed || !window.pad_before[0].is_constant()) return std::nullopt;
    const int64_t above = window.pad_before[0].constant();
    reach = std::max(above, (window.kernel[0] - 1) * window.dilation[0] - above);
  }
  return static_cast<double>(reach) / static_cast<double>(lines_in);
}

}  // namespace minnow
