// Exporters order GELU's products and constants in many ways, so the pattern is not a shape of
// graph. It is any short, smooth formula of one tensor that has GELU's values.

#include <algorithm>
#include <array>
#include <cmath>

#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow {
namespace {

constexpr int kMaxFormulaDepth = 10;
constexpr int kMaxOpsAfterTanh = 4;
constexpr std::array kGeluSamples{-40.0F, -5.0F, -3.1F, -2.3F, -1.7F, -0.9F, -0.4F, 0.0F,
                                  0.3F,   0.7F,  1.1F,  1.9F,  2.7F,  3.6F,  7.0F,  900.0F};
// Allows for the rounding of the formula, but not for constants that were cut to 16 bits.
constexpr float kGeluTolerance = 1e-6F;

// The node that makes `value`, if it is one with no kink or jump for samples to miss.
const Node* smooth_source(const Rewriter& pass, ValueId value) {
  for (const UnaryFn fn : {UnaryFn::kTanh, UnaryFn::kSquare}) {
    if (const Node* node = pass.source(value, fn)) return node;
  }
  for (const BinaryFn fn : {BinaryFn::kMul, BinaryFn::kAdd, BinaryFn::kDiv, BinaryFn::kPow}) {
    if (const Node* node = pass.source(value, fn)) return node;
  }
  return nullptr;
}

const Node* find_tanh(const Rewriter& pass, ValueId value, int depth) {
  if (const Node* tanh = pass.source(value, UnaryFn::kTanh)) return tanh;
  const Node* node = depth > 0 ? smooth_source(pass, value) : nullptr;
  for (size_t i = 0; node != nullptr && i < node->inputs.size(); ++i) {
    if (const Node* tanh = find_tanh(pass, node->inputs[i], depth - 1)) return tanh;
  }
  return nullptr;
}

// An element of `value` when that of x is `sample`; nothing if it depends on another tensor.
std::optional<float> formula_at(const Rewriter& pass, ValueId value, ValueId x, float sample,
                                int depth = kMaxFormulaDepth) {
  if (pass.same_elements(value, x)) return sample;
  if (const auto number = pass.scalar(value)) return number;
  const Node* node = depth > 0 ? smooth_source(pass, value) : nullptr;
  if (node == nullptr || pass.old().values[value].elements() != pass.old().values[x].elements()) {
    return std::nullopt;
  }
  const auto first = formula_at(pass, node->inputs[0], x, sample, depth - 1);
  if (!first) return std::nullopt;
  if (const auto* unary = node->as<op::Unary>()) return evaluate(unary->fn, *first);
  const auto second = formula_at(pass, node->inputs[1], x, sample, depth - 1);
  if (!second) return std::nullopt;
  return evaluate(node->as<op::Binary>()->fn, *first, *second);
}

bool is_gelu_of(const Rewriter& pass, ValueId value, ValueId x) {
  return std::ranges::all_of(kGeluSamples, [&](float sample) {
    const auto found = formula_at(pass, value, x, sample);
    return found && std::abs(*found - evaluate(UnaryFn::kGeluTanh, sample)) <=
                        kGeluTolerance * std::max(std::abs(sample), 1.0F);
  });
}

void match_gelu(Rewriter& pass, const Node& node) {
  if (node.as<op::Binary>() == nullptr) return;
  const ValueId result = node.outputs[0];
  const Node* inner = find_tanh(pass, result, kMaxOpsAfterTanh);
  // Every path up from the tanh passes through x, so it is enough to follow one.
  for (int depth = 0; inner != nullptr && depth < kMaxFormulaDepth; ++depth) {
    const ValueId x = pass.scalar(inner->inputs[0]) ? inner->inputs.back() : inner->inputs[0];
    if (is_gelu_of(pass, result, x)) {
      return pass.replace(result, pass.builder().unary(UnaryFn::kGeluTanh, pass.translated(x)));
    }
    inner = smooth_source(pass, x);
  }
}

}  // namespace

Graph fuse_gelu(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(graph, notes, match_gelu);
}

}  // namespace minnow
