#include "graph/folding.h"

#include <algorithm>

namespace minnow {
namespace {

Dim differs(const Dim& a, const Dim& b) { return max(is_less(a, b), is_less(b, a)); }

bool is_boolean(const Dim& x) { return x.bounds().low >= 0 && x.bounds().high <= 1; }

}  // namespace

std::optional<std::vector<int64_t>> foldable_extents(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const Dim& extent : shape) {
    if (!extent.is_constant() || extent.constant() < 0) return std::nullopt;
    extents.push_back(extent.constant());
  }
  if (product(shape).constant() > kMaxFoldedElements) return std::nullopt;
  return extents;
}

std::optional<std::vector<float>> foldable_floats(const Graph& graph, ValueId value) {
  if (graph.values[value].type != DType::kF32 ||
      !foldable_extents(graph.values[graph.underlying(value)].shape) ||
      !foldable_extents(graph.values[value].shape)) {
    return std::nullopt;
  }
  return graph.constant_floats(value);
}

int64_t broadcast_source(const Shape& from, const Shape& to, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= from.size(); ++back) {
    const int64_t extent = from[from.size() - back].constant();
    const int64_t target = to[to.size() - back].constant();
    if (extent != 1) source += index % target * stride;
    index /= target;
    stride *= extent;
  }
  return source;
}

Dim span_of(const Shape& shape, int first, int end) {
  return product(std::span(shape).subspan(first, end - first));
}

std::optional<Dim> evaluate(BinaryFn fn, const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return evaluate(fn, static_cast<int32_t>(a.constant()), static_cast<int32_t>(b.constant()));
  }
  const bool unsigned_division = a.bounds().low >= 0 && b.bounds().low >= 0;
  const bool booleans = is_boolean(a) && is_boolean(b);
  switch (fn) {
    case BinaryFn::kAdd: return a + b;
    case BinaryFn::kSub: return a - b;
    case BinaryFn::kMul: return a * b;
    case BinaryFn::kMin: return min(a, b);
    case BinaryFn::kMax: return max(a, b);
    case BinaryFn::kFloorDiv: return floor_div(a, b);
    case BinaryFn::kFloorMod: return floor_mod(a, b);
    case BinaryFn::kDiv:
      if (unsigned_division) return floor_div(a, b);
      if (b.bounds().low > 0) return floor_div(max(a, 0), b) - floor_div(max(0 - a, 0), b);
      return a.divide_exactly(b);
    case BinaryFn::kTruncMod:
      return unsigned_division ? std::optional(floor_mod(a, b)) : std::nullopt;
    case BinaryFn::kLess: return is_less(a, b);
    case BinaryFn::kLessEqual: return 1 - is_less(b, a);
    case BinaryFn::kGreater: return is_less(b, a);
    case BinaryFn::kGreaterEqual: return 1 - is_less(a, b);
    case BinaryFn::kEqual: return 1 - differs(a, b);
    case BinaryFn::kNotEqual: return differs(a, b);
    case BinaryFn::kBitAnd: return booleans ? std::optional(min(a, b)) : std::nullopt;
    case BinaryFn::kBitOr: return booleans ? std::optional(max(a, b)) : std::nullopt;
    case BinaryFn::kBitXor: return booleans ? std::optional(differs(a, b)) : std::nullopt;
    default: return std::nullopt;
  }
}

Dim evaluate(UnaryFn fn, const Dim& x) {
  if (x.is_constant()) return evaluate(fn, static_cast<int32_t>(x.constant()));
  switch (fn) {
    case UnaryFn::kAbs: return max(x, 0 - x);
    case UnaryFn::kNeg: return 0 - x;
    case UnaryFn::kSquare: return x * x;
    default: return min(max(x, -1), 1);
  }
}

}  // namespace minnow
