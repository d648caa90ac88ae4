// Shape rules of the element-wise ops, and of those that work along one axis.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "graph/builder.h"
#include "graph/folding.h"

namespace minnow {
namespace {

// x, if `sum` is exp(x) + 1. The logarithm of that overflows above 88, where softplus does not.
std::optional<ValueId> softplus_operand(const Graph& graph, ValueId sum) {
  const auto* add = graph.made_by<op::Binary>(graph.underlying(sum));
  if (add == nullptr || add->fn != BinaryFn::kAdd) return std::nullopt;
  const std::vector<ValueId>& terms = graph.producer(graph.underlying(sum)).inputs;
  for (const int side : {0, 1}) {
    const ValueId power = graph.underlying(terms[side]);
    const auto* exp = graph.made_by<op::Unary>(power);
    if (exp != nullptr && exp->fn == UnaryFn::kExp &&
        foldable_floats(graph, terms[1 - side]) == std::vector{1.0F}) {
      return graph.producer(power).inputs[0];
    }
  }
  return std::nullopt;
}

// The integers of which `x` is a cast, if it is one, or a constant of whole numbers.
std::optional<std::vector<Dim>> whole_numbers(const GraphBuilder& builder, ValueId x) {
  const Graph& graph = builder.graph();
  if (graph.made_by<op::Cast>(graph.underlying(x)) != nullptr) {
    return builder.known_ints(graph.producer(graph.underlying(x)).inputs[0]);
  }
  const auto known = foldable_floats(graph, x);
  if (!known) return std::nullopt;
  std::vector<Dim> numbers;
  for (const float value : *known) {
    if (value != std::floor(value) || std::abs(value) > kDefaultSymbolMax) return std::nullopt;
    numbers.emplace_back(static_cast<int64_t>(value));
  }
  return numbers;
}

template <typename Result, typename Operand, typename Function>
std::optional<std::vector<Result>> combine(const std::optional<std::vector<Operand>>& a,
                                           const Shape& a_shape,
                                           const std::optional<std::vector<Operand>>& b,
                                           const Shape& b_shape, const Shape& shape,
                                           const Function& function) {
  if (!a || !b) return std::nullopt;
  std::vector<Result> elements(product(shape).constant());
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const std::optional<Result> element = function((*a)[broadcast_source(a_shape, shape, i)],
                                                   (*b)[broadcast_source(b_shape, shape, i)]);
    if (!element) return std::nullopt;
    elements[i] = *element;
  }
  return elements;
}

bool keeps_whole_numbers(BinaryFn fn) {
  return fn == BinaryFn::kAdd || fn == BinaryFn::kSub || fn == BinaryFn::kMul ||
         fn == BinaryFn::kMin || fn == BinaryFn::kMax || fn == BinaryFn::kFloorDiv;
}

}  // namespace

ValueId GraphBuilder::unary(UnaryFn fn, ValueId x) {
  const bool rounds = fn == UnaryFn::kFloor || fn == UnaryFn::kCeil || fn == UnaryFn::kRound;
  if (rounds && (type(x) == DType::kI32 || whole_numbers(*this, x))) return x;
  if (!takes_integers(fn))
    require_type(x, DType::kF32, fmt::format("the operand of {}", name_of(fn)));
  if (auto known = known_ints(x)) {
    for (Dim& element : *known) element = evaluate(fn, element);
    return ints(*std::move(known), shape(x));
  }
  if (auto known = foldable_floats(graph_, x)) {
    for (float& element : *known) element = evaluate(fn, element);
    return floats(*std::move(known), shape(x));
  }
  if (takes_integers(fn) && type(x) == DType::kF32 && whole_numbers(*this, x)) {
    return cast(unary(fn, cast(x, DType::kI32)), DType::kF32);
  }
  if (const auto operand = fn == UnaryFn::kLog ? softplus_operand(graph_, x) : std::nullopt) {
    return reshape(unary(UnaryFn::kSoftplus, *operand), shape(x));
  }
  return emit(op::Unary{fn}, {x}, type(x), shape(x));
}

ValueId GraphBuilder::binary(BinaryFn fn, ValueId a, ValueId b) {
  if (type(a) != type(b) || (!takes_floats(fn) && type(a) == DType::kF32)) {
    throw Error(ErrorCode::kBadModel, "the operands of {} have the wrong types", name_of(fn));
  }
  Shape result = broadcast_shapes(shape(a), shape(b));
  const DType result_type = is_comparison(fn) ? DType::kI32 : type(a);
  if (foldable_extents(result)) {
    const auto on_dims = [&](const Dim& x, const Dim& y) { return evaluate(fn, x, y); };
    const auto on_floats = [&](float x, float y) { return evaluate(fn, x, y); };
    if (auto all =
            combine<Dim>(known_ints(a), shape(a), known_ints(b), shape(b), result, on_dims)) {
      return ints(*std::move(all), std::move(result));
    }
    if (auto all = combine<float>(foldable_floats(graph_, a), shape(a), foldable_floats(graph_, b),
                                  shape(b), result, on_floats)) {
      return cast(floats(*std::move(all), std::move(result)), result_type);
    }
    // Exporters scale a size in floats; while it stays whole it stays known.
    if (type(a) == DType::kF32 && keeps_whole_numbers(fn)) {
      if (auto all = combine<Dim>(whole_numbers(*this, a), shape(a), whole_numbers(*this, b),
                                  shape(b), result, on_dims)) {
        return cast(ints(*std::move(all), std::move(result)), DType::kF32);
      }
    }
  }
  return emit(op::Binary{fn}, {a, b}, result_type, std::move(result));
}

ValueId GraphBuilder::select(ValueId condition, ValueId if_true, ValueId if_false) {
  require_type(condition, DType::kI32, "a condition");
  require_type(if_false, type(if_true), "the second choice");
  Shape result =
      broadcast_shapes(shape(condition), broadcast_shapes(shape(if_true), shape(if_false)));
  if (const auto tests = known_ints(condition)) {
    if (std::ranges::all_of(*tests, [](const Dim& test) { return test == 0; })) {
      return broadcast(if_false, result);
    }
    if (std::ranges::all_of(*tests, [](const Dim& test) { return test == 1; })) {
      return broadcast(if_true, result);
    }
    if (known_ints(if_true) && known_ints(if_false)) {
      const ValueId holds = binary(BinaryFn::kNotEqual, condition, ints({0}, {}));
      return add(if_false, mul(holds, binary(BinaryFn::kSub, if_true, if_false)));
    }
  }
  return emit(op::Select{}, {condition, if_true, if_false}, type(if_true), std::move(result));
}

ValueId GraphBuilder::cast(ValueId x, DType type) {
  if (this->type(x) == type) return x;
  if (type == DType::kF32) {
    if (auto known = known_ints(x) ? graph_.constant_floats(x) : std::nullopt) {
      return floats(*std::move(known), shape(x));
    }
  } else if (const auto known = foldable_floats(graph_, x)) {
    std::vector<Dim> elements;
    for (const float element : *known) elements.emplace_back(truncate_to_int(element));
    return ints(std::move(elements), shape(x));
  } else if (auto whole = foldable_extents(shape(x)) ? whole_numbers(*this, x) : std::nullopt) {
    return ints(*std::move(whole), shape(x));
  }
  return emit(op::Cast{}, {x}, type, shape(x));
}

ValueId GraphBuilder::reduce(ReduceFn fn, ValueId x, int axis) {
  axis = resolve_axis(axis, rank(x));
  Shape result = shape(x);
  const Dim count = std::exchange(result[axis], 1);
  if (count == 1) return x;
  if (known_ints(x) && count != 0 && fn != ReduceFn::kMean) {
    const BinaryFn pairwise = fn == ReduceFn::kSum   ? BinaryFn::kAdd
                              : fn == ReduceFn::kMax ? BinaryFn::kMax
                              : fn == ReduceFn::kMin ? BinaryFn::kMin
                                                     : BinaryFn::kMul;
    ValueId total = slice(x, axis, 0, 1);
    for (int64_t i = 1; i < count.constant(); ++i) {
      total = binary(pairwise, total, slice(x, axis, i, 1));
    }
    return total;
  }
  return emit(op::Reduce{fn, axis}, {x}, type(x), std::move(result));
}

ValueId GraphBuilder::cum_sum(ValueId x, op::CumSum options) {
  options.axis = resolve_axis(options.axis, rank(x));
  return emit(options, {x}, type(x), shape(x));
}

ValueId GraphBuilder::swap_with_last(ValueId x, int axis) {
  std::vector<int> order(rank(x));
  std::iota(order.begin(), order.end(), 0);
  const int resolved = resolve_axis(axis, rank(x));
  std::swap(order[resolved], order.back());
  return transpose(x, std::move(order));
}

std::pair<ValueId, ValueId> GraphBuilder::top_k(ValueId x, int axis, const Dim& k, bool largest) {
  x = swap_with_last(x, axis);
  Shape result = shape(x);
  require_equal(k, min(k, result.back()), "the number of elements to pick");
  result.back() = k;
  const std::vector<ValueId> outputs =
      append({std::make_shared<const Op>(op::TopK{largest}), {x}, {}, name_},
             {{type(x), result}, {DType::kI32, result}});
  return {swap_with_last(outputs[0], axis), swap_with_last(outputs[1], axis)};
}

ValueId GraphBuilder::softmax(ValueId x, int axis) {
  require_type(x, DType::kF32, "the operand of softmax");
  x = swap_with_last(x, axis);
  return swap_with_last(emit(op::Softmax{}, {x}, DType::kF32, shape(x)), axis);
}

ValueId GraphBuilder::norm(ValueId x, op::Norm options) {
  require_type(x, DType::kF32, "the operand of a norm");
  const Dim width = extent(x, -1);
  if (!options.gain.empty()) require_equal(width, std::ssize(options.gain), "the width of a norm");
  if (!options.bias.empty()) require_equal(width, std::ssize(options.bias), "the width of a norm");
  if (std::ranges::all_of(options.bias, [](float value) { return value == 0; })) options.bias = {};
  return emit(std::move(options), {x}, DType::kF32, shape(x));
}

}  // namespace minnow
