#include <algorithm>

#include "compile/passes.h"
#include "compile/rewriter.h"
#include "graph/axes.h"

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

// x, if `value` is [-second half of x, first half of x]; else kNoValue.
ValueId half_turned(const Rewriter& pass, ValueId value) {
  const Node* join = joined_halves(pass, value);
  const Node* negated = join == nullptr ? nullptr : pass.source(join->inputs[0], UnaryFn::kNeg);
  if (negated == nullptr || pass.shape(value).empty()) return kNoValue;
  const Dim half = pass.shape(join->inputs[0]).back();
  const ValueId upper = sliced_from(pass, negated->inputs[0], half, half);
  const ValueId lower = sliced_from(pass, join->inputs[1], 0, half);
  const bool fits = pass.same_elements(upper, lower) && pass.shape(upper).back() == half * 2 &&
                    pass.shape(lower).back() == half * 2 && pass.shape(value).back() == half * 2;
  return fits ? lower : kNoValue;
}

// x, if `part` is every other element of x from `parity`; else kNoValue.
ValueId every_other(const Rewriter& pass, ValueId part, int parity) {
  const Node* node = pass.source<op::Slice>(part);
  if (node == nullptr) return kNoValue;
  const op::Slice& slice = *node->as<op::Slice>();
  const Shape& whole = pass.shape(node->inputs[0]);
  const Dim count = pass.shape(node->outputs[0])[slice.axis];
  const bool fits = slice.axis == std::ssize(whole) - 1 && slice.start == parity &&
                    whole.back() == count * 2 && (slice.step == 2 || count == 1);
  return fits ? node->inputs[0] : kNoValue;
}

// x, if `value` is x with each adjacent pair (even, odd) made (-odd, even); else kNoValue.
ValueId pair_turned(const Rewriter& pass, ValueId value) {
  const Node* join = joined_halves(pass, value);
  const Node* negated = join == nullptr ? nullptr : pass.source(join->inputs[0], UnaryFn::kNeg);
  if (negated == nullptr || pass.shape(value).empty()) return kNoValue;
  const ValueId x = every_other(pass, join->inputs[1], 0);
  const bool fits = pass.same_elements(every_other(pass, negated->inputs[0], 1), x) &&
                    pass.shape(join->outputs[0]).back() == 2 &&
                    floor_mod(pass.shape(value).back(), 2) == 0;
  return fits ? x : kNoValue;
}

// The operands of a rotation, as values of the old graph.
struct Rotation {
  ValueId x = kNoValue;
  ValueId cos = kNoValue;
  ValueId sin = kNoValue;
  Shape shape;  // What the tables broadcast to: x's, but for one entry a pair if `by_pairs`.
  bool interleaved = false;
  bool by_pairs = false;
};

// Replaces `root` by a Rope. Its rows are the axes along which the tables vary; its heads, the
// rest.
void emit_rope(Rewriter& pass, const Node& root, const Rotation& rotation) {
  Shape shape = rotation.shape;
  const Shape table = with_rank(pass.shape(rotation.cos), shape.size());
  const int last = static_cast<int>(shape.size()) - 1;
  std::vector<int> order;
  std::vector<int> head_axes;
  Dim rows = 1;
  Dim heads = 1;
  bool fits = table == with_rank(pass.shape(rotation.sin), shape.size()) &&
              table[last] == shape[last] && shape[last].is_constant();
  for (int axis = 0; axis < last; ++axis) {
    const bool varies = table[axis] != 1;
    fits = fits && (!varies || table[axis] == shape[axis]);
    (varies ? order : head_axes).push_back(axis);
    (varies ? rows : heads) = (varies ? rows : heads) * shape[axis];
  }
  if (!fits) return pass.note(root, "not fused as RoPE: the cosines and sines have another shape");
  order.insert(order.end(), head_axes.begin(), head_axes.end());
  order.push_back(last);

  GraphBuilder& builder = pass.builder();
  const int64_t repeats = rotation.by_pairs ? 2 : 1;
  const auto per_channel = [&](ValueId angles) {
    const ValueId column = builder.reshape(pass.translated(angles), {rows, table[last], 1});
    return builder.reshape(builder.broadcast(column, {repeats}), {rows, shape[last]});
  };
  shape[last] = shape[last] * repeats;
  const ValueId x = builder.transpose(builder.reshape(pass.translated(rotation.x), shape), order);
  const ValueId cos = per_channel(rotation.cos);
  const ValueId sin = per_channel(rotation.sin);
  const ValueId rotated = builder.rope(builder.reshape(x, {rows, heads, shape[last]}), cos, sin,
                                       {rotation.interleaved});
  pass.replace(root.outputs[0],
               builder.transpose(builder.reshape(rotated, builder.shape(x)), inverse(order)));
}

// x and the table, if `value` is every_other(x, parity) * table with the given shape.
std::array<ValueId, 2> pair_product(const Rewriter& pass, ValueId value, int parity,
                                    const Shape& shape) {
  const Node* product = pass.source(value, BinaryFn::kMul);
  if (product != nullptr && pass.shape(value) == shape &&
      pass.shape(product->outputs[0]) == shape) {
    for (const int side : {0, 1}) {
      const ValueId x = every_other(pass, product->inputs[side], parity);
      if (x != kNoValue && pass.shape(product->inputs[side]) == shape) {
        return {x, product->inputs[1 - side]};
      }
    }
  }
  return {kNoValue, kNoValue};
}

// The pairs (even * cos - odd * sin, even * sin + odd * cos), stacked along a new last axis.
void match_pair_rotation(Rewriter& pass, const Node& node) {
  if (joined_halves(pass, node.outputs[0]) == nullptr) return;
  const Node* real = pass.source(node.inputs[0], BinaryFn::kSub);
  const Node* imaginary = pass.source(node.inputs[1], BinaryFn::kAdd);
  if (real == nullptr || imaginary == nullptr || pass.shape(node.outputs[0]).back() != 2) return;
  const Shape& shape = pass.shape(real->outputs[0]);
  if (shape.empty() || pass.old().values[node.outputs[0]].type != DType::kF32) return;
  const auto [x, cos] = pair_product(pass, real->inputs[0], 0, shape);
  const auto [odd_x, sin] = pair_product(pass, real->inputs[1], 1, shape);
  const auto is_product = [&](ValueId value, int parity, ValueId of, ValueId table) {
    const auto [source, factor] = pair_product(pass, value, parity, shape);
    return pass.same_elements(source, of) && pass.same_elements(factor, table) &&
           pass.shape(factor) == pass.shape(table);
  };
  for (const int side : {0, 1}) {
    if (pass.same_elements(x, odd_x) && is_product(imaginary->inputs[side], 0, x, sin) &&
        is_product(imaginary->inputs[1 - side], 1, x, cos)) {
      return emit_rope(pass, node, {x, cos, sin, shape, /*interleaved=*/true, /*by_pairs=*/true});
    }
  }
}

// x * cos + turned(x) * sin, for either kind of turn, with the operands in any order.
void match_rotation(Rewriter& pass, const Node& node) {
  if (node.as<op::Concat>() != nullptr) return match_pair_rotation(pass, node);
  const auto* add = node.as<op::Binary>();
  if (add == nullptr || add->fn != BinaryFn::kAdd) return;
  const Shape& shape = pass.shape(node.outputs[0]);
  if (pass.old().values[node.outputs[0]].type != DType::kF32) return;
  for (const int term : {0, 1}) {
    const Node* plain = pass.source(node.inputs[term], BinaryFn::kMul);
    const Node* turned = pass.source(node.inputs[1 - term], BinaryFn::kMul);
    if (plain == nullptr || turned == nullptr) return;
    for (const int turned_side : {0, 1}) {
      const ValueId by_halves = half_turned(pass, turned->inputs[turned_side]);
      const bool interleaved = by_halves == kNoValue;
      const ValueId x = interleaved ? pair_turned(pass, turned->inputs[turned_side]) : by_halves;
      if (x == kNoValue) continue;
      const int side = pass.same_elements(plain->inputs[0], x) ? 0 : 1;
      const bool unbroadcast = std::ranges::all_of(
          std::array{node.inputs[0], node.inputs[1], plain->outputs[0], turned->outputs[0],
                     plain->inputs[side], turned->inputs[turned_side]},
          [&](ValueId value) { return pass.shape(value) == shape; });
      if (!pass.same_elements(plain->inputs[side], x) || !unbroadcast) {
        return pass.note(node, "not fused as RoPE: the two products are not of one tensor");
      }
      return emit_rope(
          pass, node,
          {x, plain->inputs[1 - side], turned->inputs[1 - turned_side], shape, interleaved});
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
  if (!pass.same_elements(front, rest) || pass.shape(front).back() != size ||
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
