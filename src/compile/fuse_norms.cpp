#include <cmath>

#include "compile/passes.h"
#include "compile/rewriter.h"

namespace minnow {
namespace {

// A floor on a vector's length that is this low only guards against dividing by zero, which an
// epsilon does as well; a ceiling this high is none.
constexpr float kNegligibleLength = 1e-10F;
constexpr float kUnreachableLength = 1e30F;

bool is_square_of(const Rewriter& pass, ValueId value, ValueId x) {
  if (const Node* square = pass.source(value, UnaryFn::kSquare)) {
    return pass.same_elements(square->inputs[0], x);
  }
  if (const Node* power = pass.source(value, BinaryFn::kPow)) {
    return pass.same_elements(power->inputs[0], x) && pass.scalar(power->inputs[1]) == 2;
  }
  const Node* product = pass.source(value, BinaryFn::kMul);
  return product != nullptr && pass.same_elements(product->inputs[0], x) &&
         pass.same_elements(product->inputs[1], x);
}

// The norm that dividing x by `divisor` amounts to, or multiplying by it if `reciprocal`.
std::optional<op::Norm> as_norm(const Rewriter& pass, ValueId x, ValueId divisor, bool reciprocal) {
  Shape per_row = pass.shape(x);
  if (per_row.empty() || !per_row.back().is_constant()) return std::nullopt;
  const int64_t width = std::exchange(per_row.back(), 1).constant();
  if (pass.shape(divisor) != per_row) return std::nullopt;
  const Node* inverted = reciprocal ? pass.source(divisor, UnaryFn::kReciprocal) : nullptr;
  if (inverted != nullptr) divisor = inverted->inputs[0];
  const bool is_root = !reciprocal || inverted != nullptr;
  const float ceiling = pass.peel(divisor, BinaryFn::kMin).value_or(kUnreachableLength);
  const float floor = pass.peel(divisor, BinaryFn::kMax).value_or(0);
  const Node* root = pass.source(divisor, is_root ? UnaryFn::kSqrt : UnaryFn::kRsqrt);
  if (root == nullptr || ceiling < kUnreachableLength || std::abs(floor) > kNegligibleLength) {
    return std::nullopt;
  }
  ValueId total = root->inputs[0];
  const float epsilon = pass.peel(total, BinaryFn::kAdd).value_or(0) + floor * floor;
  const Node* sum = pass.source<op::Reduce>(total);
  if (sum == nullptr || !is_square_of(pass, sum->inputs[0], x)) return std::nullopt;
  const auto [fn, axis] = *sum->as<op::Reduce>();
  const Shape& summed = pass.shape(sum->inputs[0]);
  if (axis != std::ssize(summed) - 1 || summed.back() != width) return std::nullopt;
  if (fn == ReduceFn::kMean) return op::Norm{.rms = true, .epsilon = epsilon};
  if (fn != ReduceFn::kSum) return std::nullopt;
  const auto count = static_cast<float>(width);
  return op::Norm{true, epsilon / count, std::vector(width, 1 / std::sqrt(count))};
}

void match_norm(Rewriter& pass, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr || (binary->fn != BinaryFn::kDiv && binary->fn != BinaryFn::kMul)) return;
  const bool multiplies = binary->fn == BinaryFn::kMul;
  for (int side = 0; side < (multiplies ? 2 : 1); ++side) {
    const ValueId x = node.inputs[side];
    if (auto norm = as_norm(pass, x, node.inputs[1 - side], multiplies)) {
      return pass.replace(node.outputs[0],
                          pass.builder().norm(pass.translated(x), *std::move(norm)));
    }
  }
}

// norm * constant, where the constant is a number or has one for each channel.
void match_gain(Rewriter& pass, const Node& node) {
  const auto* binary = node.as<op::Binary>();
  if (binary == nullptr || binary->fn != BinaryFn::kMul) return;
  GraphBuilder& builder = pass.builder();
  const Shape& shape = pass.shape(node.outputs[0]);
  for (const int side : {0, 1}) {
    // In the new graph, so that several factors in a row all go into one gain.
    const ValueId normed = builder.graph().underlying(pass.translated(node.inputs[side]));
    const auto* norm = builder.graph().made_by<op::Norm>(normed);
    if (norm == nullptr || !norm->bias.empty() || shape.empty() || !shape.back().is_constant() ||
        pass.shape(node.inputs[side]) != shape || builder.extent(normed, -1) != shape.back() ||
        !pass.readers().has_one(node.inputs[side])) {
      continue;
    }
    const Value& factor = pass.old().values[node.inputs[1 - side]];
    if (factor.rank() > 0 && factor.elements() != factor.shape.back()) continue;
    const auto factors = pass.old().constant_floats(node.inputs[1 - side]);
    if (!factors) continue;
    op::Norm scaled = *norm;
    scaled.gain.resize(shape.back().constant(), 1);
    for (size_t i = 0; i < scaled.gain.size(); ++i)
      scaled.gain[i] *= (*factors)[i % factors->size()];
    const ValueId x = builder.graph().producer(normed).inputs[0];
    return pass.replace(node.outputs[0], builder.norm(x, std::move(scaled)));
  }
}

}  // namespace

Graph fuse_norms(const Graph& graph, std::vector<std::string>& notes) {
  return Rewriter::apply(Rewriter::apply(graph, notes, match_norm), notes, match_gain);
}

}  // namespace minnow
