#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow {
namespace {

// One matrix, and nothing fused yet.
bool is_plain_linear(const Node& node) {
  const auto* linear = node.as<op::Linear>();
  return linear != nullptr && linear->parts.size() == 1 && node.inputs.size() == 1;
}

const Node* plain_linear(const Rewriter& pass, ValueId value) {
  const Node* node = pass.source<op::Linear>(value);
  return node != nullptr && is_plain_linear(*node) ? node : nullptr;
}

const Projection& projection_of(const Node& node) { return node.as<op::Linear>()->parts[0]; }

bool share_input(const Rewriter& pass, const Node& a, const Node& b) {
  return pass.old().underlying(a.inputs[0]) == pass.old().underlying(b.inputs[0]) &&
         projection_of(a).weight->columns == projection_of(b).weight->columns;
}

// The node that makes `value`, if it applies a function that a Linear can gate with.
const Node* gate_function(const Rewriter& pass, ValueId value) {
  for (const UnaryFn fn : {UnaryFn::kSilu, UnaryFn::kGeluTanh, UnaryFn::kGeluErf}) {
    if (const Node* node = pass.source(value, fn)) return node;
  }
  return nullptr;
}

// silu(gate(x)) * up(x), or the same with GELU.
void match_gate(Rewriter& pass, const Node& product) {
  for (const int side : {0, 1}) {
    const Node* function = gate_function(pass, product.inputs[side]);
    const Node* gate = function == nullptr ? nullptr : plain_linear(pass, function->inputs[0]);
    const Node* up = plain_linear(pass, product.inputs[1 - side]);
    if (gate == nullptr || up == nullptr) continue;
    const Readers& readers = pass.readers();
    if (!share_input(pass, *gate, *up) || !readers.has_one(function->outputs[0]) ||
        !readers.has_one(gate->outputs[0]) || !readers.has_one(up->outputs[0])) {
      return pass.note(product, "not fused as a gated layer: its halves have other inputs or uses");
    }
    return pass.replace_by(op::Linear{.parts = {projection_of(*gate), projection_of(*up)},
                                      .gated = true,
                                      .gate = function->as<op::Unary>()->fn},
                           {pass.translated(gate->inputs[0])}, product.outputs);
  }
}

void match_residual(Rewriter& pass, const Node& sum) {
  for (const int side : {1, 0}) {
    const Node* linear = plain_linear(pass, sum.inputs[side]);
    if (linear == nullptr || !pass.readers().has_one(linear->outputs[0])) continue;
    return pass.replace_by(
        *linear->op, {pass.translated(linear->inputs[0]), pass.translated(sum.inputs[1 - side])},
        sum.outputs);
  }
}

void match_epilogue(Rewriter& pass, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr || !pass.is_flat(node)) return;
  if (binary->fn == BinaryFn::kMul) match_gate(pass, node);
  if (binary->fn == BinaryFn::kAdd) match_residual(pass, node);
}

// Layers on one input quantise it once and share one parallel phase.
void join_siblings(Rewriter& pass, const Node& first) {
  if (!is_plain_linear(first)) return;
  op::Linear joined;
  std::vector<ValueId> results;
  for (const int reader : pass.readers().of(first.inputs[0])) {
    if (reader < 0) continue;
    const Node& sibling = pass.old().nodes[reader];
    if (!is_plain_linear(sibling) || !share_input(pass, first, sibling)) continue;
    joined.parts.push_back(projection_of(sibling));
    results.push_back(sibling.outputs[0]);
  }
  if (results.size() > 1) {
    pass.replace_by(std::move(joined), {pass.translated(first.inputs[0])}, results);
  }
}

// x * sigmoid(x), as exporters that have no SiLU spell it.
void match_silu(Rewriter& pass, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr || binary->fn != BinaryFn::kMul || !pass.is_flat(node)) return;
  for (const int side : {0, 1}) {
    const Node* sigmoid = pass.source(node.inputs[side], UnaryFn::kSigmoid);
    const ValueId x = node.inputs[1 - side];
    if (sigmoid != nullptr &&
        pass.old().underlying(sigmoid->inputs[0]) == pass.old().underlying(x)) {
      return pass.replace(node.outputs[0],
                          pass.builder().unary(UnaryFn::kSilu, pass.translated(x)));
    }
  }
}

}  // namespace

Graph fuse_linear(const Graph& graph, std::vector<std::string>& notes) {
  Graph fused = Rewriter::apply(graph, notes, match_silu);
  fused = Rewriter::apply(fused, notes, match_epilogue);
  return Rewriter::apply(fused, notes, join_siblings);
}

}  // namespace minnow
