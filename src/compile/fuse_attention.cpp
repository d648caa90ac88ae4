#include <numeric>

#include "compile/passes.h"
#include "compile/rewriter.h"
#include "graph/folding.h"

namespace minnow {
namespace {

// Strips products with, and quotients by, constant numbers off `value`, multiplying them into
// `scale`. What is returned has the same elements, but perhaps another shape.
ValueId unscaled(const Rewriter& pass, ValueId value, double& scale) {
  for (;;) {
    const Node* quotient = pass.source(value, BinaryFn::kDiv);
    if (const auto factor = pass.peel(value, BinaryFn::kMul)) {
      scale *= *factor;
    } else if (quotient != nullptr && pass.scalar(quotient->inputs[1])) {
      scale /= *pass.scalar(quotient->inputs[1]);
      value = quotient->inputs[0];
    } else {
      return value;
    }
  }
}

// The rule beneath the clips that an fp16 export puts on a mask, if that is what `mask` is; else
// `mask`. A score this far below the others weighs exactly nothing.
ValueId unclipped(const Rewriter& pass, ValueId mask) {
  constexpr float kHidingFloor = -60'000;
  for (ValueId inner = mask;;) {
    const ValueId outer = inner;
    if (pass.peel(inner, BinaryFn::kMin).value_or(0) < 0 ||
        pass.peel(inner, BinaryFn::kMax).value_or(kHidingFloor) > kHidingFloor || inner == outer) {
      return mask;
    }
    if (pass.source<op::Mask>(inner) != nullptr) return inner;
  }
}

// x, if `weights` is x with each NaN replaced; else `weights`. PyTorch's attention guards so
// against a row that sees no key.
ValueId unguarded(const Rewriter& pass, ValueId weights) {
  const Node* select = pass.source<op::Select>(weights);
  const Node* test =
      select == nullptr ? nullptr : pass.source(select->inputs[0], BinaryFn::kNotEqual);
  if (test == nullptr || !pass.scalar(select->inputs[1]) || !pass.is_flat(*test)) return weights;
  const ValueId x = select->inputs[2];
  const bool fits = pass.same_elements(test->inputs[0], x) &&
                    pass.same_elements(test->inputs[1], x) &&
                    pass.shape(select->inputs[0]) == pass.shape(x);
  return fits ? x : weights;
}

struct Scores {
  const Node* product = nullptr;
  ValueId mask = kNoValue;
  double scale = 1;
};

// scale * MatMul(q, k), with or without a mask added.
Scores find_scores(const Rewriter& pass, ValueId logits) {
  const Node* sum = pass.source(logits, BinaryFn::kAdd);
  for (const int side : {0, 1}) {
    Scores scores{.mask = sum != nullptr ? sum->inputs[1 - side] : kNoValue};
    const ValueId term = sum != nullptr ? sum->inputs[side] : logits;
    scores.product = pass.source<op::MatMul>(unscaled(pass, term, scores.scale));
    if (scores.product != nullptr) return scores;
  }
  return {};
}

// The tensor that a Broadcast repeats for each head of a group, as exporters write grouped queries.
ValueId unrepeated(GraphBuilder& builder, ValueId x) {
  const Graph& graph = builder.graph();
  const ValueId repeated = graph.underlying(x);
  if (graph.made_by<op::Broadcast>(repeated) == nullptr) return x;
  const ValueId source = graph.producer(repeated).inputs[0];
  const Shape shape = builder.shape(x);
  Shape grouped = builder.shape(repeated);
  const int rank = static_cast<int>(grouped.size());
  if (rank < 3 || grouped[rank - 1] != shape[2] || grouped[rank - 2] != shape[1]) return x;
  grouped[rank - 3] = 1;
  return builder.shape(source) == grouped ? builder.reshape(source, {-1, shape[1], shape[2]}) : x;
}

// [batch..., a, b] as [heads, a, b], or as [heads, b, a] if `flip`.
ValueId by_head(GraphBuilder& builder, ValueId x, bool flip) {
  std::vector<int> order(builder.rank(x));
  std::iota(order.begin(), order.end(), 0);
  if (flip) std::swap(order[order.size() - 2], order.back());
  x = builder.transpose(x, order);
  const Shape shape = builder.shape(x);
  const int rank = builder.rank(x);
  return builder.reshape(x, {span_of(shape, 0, rank - 2), shape[rank - 2], shape[rank - 1]});
}

void match_attention(Rewriter& pass, const Node& node) {
  if (node.as<op::MatMul>() == nullptr) return;
  const ValueId weights = unguarded(pass, node.inputs[0]);
  const Node* softmax = pass.source<op::Softmax>(weights);
  if (softmax == nullptr) return;
  Scores scores = find_scores(pass, softmax->inputs[0]);
  if (scores.product == nullptr) {
    return pass.note(node, "not fused as attention: the scores are not a scaled, masked product");
  }
  const Shape& q = pass.shape(scores.product->inputs[0]);
  const Shape& k = pass.shape(scores.product->inputs[1]);
  const Shape& v = pass.shape(node.inputs[1]);
  const auto batch = [](const Shape& shape) { return span_of(shape, 0, std::ssize(shape) - 2); };
  const Dim heads = batch(pass.shape(node.outputs[0]));
  const Shape square{q[q.size() - 2], k.back()};
  const auto is_square = [&](ValueId value, const Dim& planes) {
    const Shape& shape = pass.shape(value);
    return shape.size() >= 2 && Shape(shape.end() - 2, shape.end()) == square &&
           batch(shape) == planes;
  };
  const auto hides_keys_only = [&](ValueId mask) {
    const Shape& shape = pass.shape(mask);
    return !shape.empty() && shape.back() == k.back() && product(shape) == k.back();
  };
  if (!heads.is_constant() || !q.back().is_constant() || !v.back().is_constant() ||
      batch(q) != heads || batch(k) != heads || batch(v) != heads ||
      !is_square(scores.product->outputs[0], heads) || !is_square(softmax->outputs[0], heads) ||
      !is_square(node.inputs[0], heads) ||
      (scores.mask != kNoValue && !is_square(scores.mask, 1) && !hides_keys_only(scores.mask))) {
    return pass.note(node, "not fused as attention: its heads or its mask have another shape");
  }

  GraphBuilder& builder = pass.builder();
  ValueId mask = scores.mask == kNoValue ? kNoValue : pass.translated(unclipped(pass, scores.mask));
  if (mask != kNoValue && !is_square(scores.mask, 1)) {
    mask = builder.broadcast(builder.reshape(mask, {1, k.back()}), square);
  }
  // Under a rule, every row sees a key.
  if (weights != node.inputs[0] && mask != kNoValue && !builder.known_mask(mask)) {
    return pass.note(node, "not fused as attention: it guards against a mask that hides every key");
  }
  const auto operand = [&](int index) {
    const ValueId scaled = scores.product->inputs[index];
    const ValueId plain = pass.translated(unscaled(pass, scaled, scores.scale));
    return by_head(builder, builder.reshape(plain, pass.shape(scaled)), index == 1);
  };
  const ValueId queries = operand(0);
  ValueId keys = operand(1);
  ValueId values = by_head(builder, pass.translated(node.inputs[1]), false);
  const auto scale = static_cast<float>(scores.scale);
  if (scale == 0) return;
  const ValueId shared_keys = unrepeated(builder, keys);
  const ValueId shared_values = unrepeated(builder, values);
  if (builder.extent(shared_keys, 0) == builder.extent(shared_values, 0)) {
    keys = shared_keys;
    values = shared_values;
  }
  const auto swapped = [&](ValueId x) { return builder.transpose(x, {1, 0, 2}); };
  pass.replace(node.outputs[0],
               swapped(builder.attention(swapped(queries), swapped(keys), swapped(values),
                                         {.scale = scale}, mask)));
}

}  // namespace

Graph fuse_attention(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, match_attention);
}

}  // namespace minnow
