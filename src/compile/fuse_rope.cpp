#include <algorithm>

#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow {
namespace {

// The tensor of which `part` is elements [start, start + count) of the last axis; else kNoValue.
ValueId sliced_from(const Rewriter& pass, ValueId part, const Dim& start, const Dim& count) {
  const Node* node = pass.source<op::Slice>(part);
  if (node == nullptr) return kNoValue;
  const op::Slice& slice = *node->as<op::Slice>();
  const Shape& shape = pass.shape(node->outputs[0]);
  const bool fits = slice.axis == std::ssize(shape) - 1 && slice.step == 1 &&
                    slice.start == start && shape.back() == count;
  return fits ? node->inputs[0] : kNoValue;
}

// The two-part concatenation along the last axis that makes `value`; else null.
const Node* joined_halves(const Rewriter& pass, ValueId value) {
  const Node* node = pass.source<op::Concat>(value);
  if (node == nullptr || node->inputs.size() != 2) return nullptr;
  const int last = static_cast<int>(pass.shape(node->outputs[0]).size()) - 1;
  return node->as<op::Concat>()->axis == last ? node : nullptr;
}

bool same_elements(const Rewriter& pass, ValueId a, ValueId b) {
  return a != kNoValue && b != kNoValue && pass.old().underlying(a) == pass.old().underlying(b);
}

// x, if `value` is [-second half of x, first half of x]; else kNoValue.
ValueId half_turned(const Rewriter& pass, ValueId value) {
  const Node* join = joined_halves(pass, value);
  const Node* negated = join == nullptr ? nullptr : pass.source(join->inputs[0], UnaryFn::kNeg);
  if (negated == nullptr || pass.shape(value).empty()) return kNoValue;
  const Dim half = pass.shape(join->inputs[0]).back();
  const ValueId upper = sliced_from(pass, negated->inputs[0], half, half);
  const ValueId lower = sliced_from(pass, join->inputs[1], 0, half);
  const bool fits = same_elements(pass, upper, lower) && pass.shape(upper).back() == half * 2 &&
                    pass.shape(lower).back() == half * 2 && pass.shape(value).back() == half * 2;
  return fits ? lower : kNoValue;
}

// Replaces `sum` by a Rope on x, whose axes are the rows where the tables vary and else the heads.
void emit_rope(Rewriter& pass, const Node& sum, ValueId x, ValueId cos, ValueId sin) {
  const Shape& shape = pass.shape(sum.outputs[0]);
  const auto padded = [&](ValueId table) {
    Shape extents = pass.shape(table);
    extents.insert(extents.begin(), shape.size() - extents.size(), 1);
    return extents;
  };
  const Shape table = padded(cos);
  const int last = static_cast<int>(shape.size()) - 1;
  std::vector<int> order;
  std::vector<int> head_axes;
  Dim rows = 1;
  Dim heads = 1;
  bool fits = table == padded(sin) && table[last] == shape[last] && shape[last].is_constant();
  for (int axis = 0; axis < last; ++axis) {
    const bool varies = table[axis] != 1;
    fits = fits && (!varies || table[axis] == shape[axis]);
    (varies ? order : head_axes).push_back(axis);
    (varies ? rows : heads) = (varies ? rows : heads) * shape[axis];
  }
  if (!fits) return pass.note(sum, "not fused as RoPE: the cosines and sines have another shape");
  order.insert(order.end(), head_axes.begin(), head_axes.end());
  order.push_back(last);
  std::vector<int> back(order.size());
  for (int axis = 0; axis <= last; ++axis) back[order[axis]] = axis;

  GraphBuilder& builder = pass.builder();
  const ValueId arranged = builder.transpose(builder.reshape(pass.translated(x), shape), order);
  const ValueId rotated = builder.rope(builder.reshape(arranged, {rows, heads, shape[last]}),
                                       builder.reshape(pass.translated(cos), {rows, shape[last]}),
                                       builder.reshape(pass.translated(sin), {rows, shape[last]}));
  pass.replace(sum.outputs[0],
               builder.transpose(builder.reshape(rotated, builder.shape(arranged)), back));
}

// x * cos + half_turned(x) * sin, with the operands in any order.
void match_rotation(Rewriter& pass, const Node& node) {
  const auto* add = node.as<op::Binary>();
  if (add == nullptr || add->fn != BinaryFn::kAdd) return;
  const Shape& shape = pass.shape(node.outputs[0]);
  if (pass.old().values[node.outputs[0]].type != DType::kF32) return;
  for (const int term : {0, 1}) {
    const Node* plain = pass.source(node.inputs[term], BinaryFn::kMul);
    const Node* turned = pass.source(node.inputs[1 - term], BinaryFn::kMul);
    if (plain == nullptr || turned == nullptr) return;
    for (const int turned_side : {0, 1}) {
      const ValueId x = half_turned(pass, turned->inputs[turned_side]);
      if (x == kNoValue) continue;
      const int side = same_elements(pass, plain->inputs[0], x) ? 0 : 1;
      const bool unbroadcast = std::ranges::all_of(
          std::array{node.inputs[0], node.inputs[1], plain->outputs[0], turned->outputs[0],
                     plain->inputs[side], turned->inputs[turned_side]},
          [&](ValueId value) { return pass.shape(value) == shape; });
      if (!same_elements(pass, plain->inputs[side], x) || !unbroadcast) {
        return pass.note(node, "not fused as RoPE: the two products are not of one tensor");
      }
      return emit_rope(pass, node, x, plain->inputs[1 - side], turned->inputs[1 - turned_side]);
    }
  }
}

// [rope(the first channels of x), the other channels of x].
void match_partial_rotation(Rewriter& pass, const Node& node) {
  if (node.as<op::Concat>() == nullptr || joined_halves(pass, node.outputs[0]) == nullptr) return;
  const Node* rope = pass.source<op::Rope>(node.inputs[0]);
  if (rope == nullptr) return;
  const Shape& rotated = pass.shape(rope->outputs[0]);
  const Dim size = pass.shape(node.outputs[0]).back();
  const ValueId front = sliced_from(pass, rope->inputs[0], 0, rotated[2]);
  const ValueId rest = sliced_from(pass, node.inputs[1], rotated[2], size - rotated[2]);
  if (!same_elements(pass, front, rest) || pass.shape(front).back() != size ||
      pass.shape(rest).back() != size || pass.shape(node.inputs[0]).back() != rotated[2]) {
    return;
  }
  GraphBuilder& builder = pass.builder();
  const ValueId x = builder.reshape(pass.translated(front), {rotated[0], rotated[1], size});
  pass.replace(node.outputs[0],
               builder.rope(x, pass.translated(rope->inputs[1]), pass.translated(rope->inputs[2]),
                            *rope->as<op::Rope>()));
}

}  // namespace

Graph fuse_rope(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(Rewriter::apply(graph, notes, match_rotation), notes,
                         match_partial_rotation);
}

}  // namespace minnow
