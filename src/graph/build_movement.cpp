// Shape rules of the ops that move elements.

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "graph/axes.h"
#include "graph/builder.h"
#include "graph/folding.h"

namespace minnow {
namespace {

// Whether the axes that are longer than 1 keep their order, so that no element moves.
bool moves_nothing(const Shape& shape, const std::vector<int>& order) {
  int last = -1;
  for (const int axis : order) {
    if (shape[axis] == 1) continue;
    if (axis < last) return false;
    last = axis;
  }
  return true;
}

// The distance between neighbours, if it is one positive number throughout.
std::optional<int64_t> even_step(const std::vector<Dim>& indices) {
  const Dim step = indices.size() > 1 ? indices[1] - indices[0] : Dim(1);
  if (indices.empty() || !step.is_constant() || step.constant() < 1) return std::nullopt;
  for (size_t i = 1; i < indices.size(); ++i) {
    if (indices[i] - indices[i - 1] != step) return std::nullopt;
  }
  return step.constant();
}

}  // namespace

ValueId GraphBuilder::reshape(ValueId x, Shape shape) {
  x = graph_.underlying(x);
  const Dim elements = graph_.values[x].elements();
  if (const auto open = std::ranges::find(shape, Dim(-1)); open != shape.end()) {
    *open = 1;
    *open = floor_div(elements, product(shape));
  }
  if (shape == graph_.values[x].shape) return x;
  require_equal(product(shape), elements, "the number of elements after a reshape");
  return emit(op::Reshape{}, {x}, type(x), std::move(shape));
}

ValueId GraphBuilder::slice(ValueId x, int axis, const Dim& start, const Dim& count, int64_t step) {
  axis = resolve_axis(axis, rank(x));
  Shape result = shape(x);
  const Dim full = std::exchange(result[axis], count);
  if (start == 0 && step == 1 && count == full) return x;
  for (const Dim& end : {start, start + (count - 1) * step}) {
    if (count.bounds().low > 0 && (end.bounds().high < 0 || (end - full).bounds().low >= 0)) {
      throw Error(ErrorCode::kBadModel, "a slice reaches element {} of {}", end.to_string(),
                  full.to_string());
    }
  }
  const Dim inner = span_of(result, axis + 1, rank(x));
  if (start.is_constant()) {
    const auto folded = fold_moved(x, result, [&](int64_t i) {
      const int64_t run = i / inner.constant();
      const int64_t along = start.constant() + run % count.constant() * step;
      return (run / count.constant() * full.constant() + along) * inner.constant() +
             i % inner.constant();
    });
    if (folded) return *folded;
  }
  const auto* masks = graph_.made_by<op::Mask>(graph_.underlying(x));
  if (masks != nullptr && axis < rank(x) - 2 && full == std::ssize(masks->planes) && count == 1 &&
      start.is_constant() && span_of(result, 0, rank(x) - 2) == 1) {
    return mask({masks->planes[start.constant()]}, std::move(result));
  }
  return emit(op::Slice{axis, start, step}, {x}, type(x), std::move(result));
}

ValueId GraphBuilder::transpose(ValueId x, std::vector<int> order) {
  const Shape source = shape(x);
  std::vector<int> identity(source.size());
  std::iota(identity.begin(), identity.end(), 0);
  for (int& axis : order) axis = resolve_axis(axis, rank(x));
  if (!std::ranges::is_permutation(order, identity)) {
    throw Error(ErrorCode::kBadModel, "{} is not an order of the axes of {}",
                to_string(Shape(order.begin(), order.end())), to_string(source));
  }
  Shape result = permuted(source, order);
  if (moves_nothing(source, order)) return reshape(x, std::move(result));
  if (const auto undo = untransposing_order(graph_, x)) {
    const ValueId original = graph_.producer(graph_.underlying(x)).inputs[0];
    const std::vector<int> earlier = inverse(*undo);
    for (int& axis : order) axis = earlier[axis];
    return transpose(reshape(original, permuted(source, *undo)), std::move(order));
  }
  const auto folded = fold_moved(x, result, [&](int64_t i) {
    int64_t from = 0;
    for (int axis = rank(x) - 1; axis >= 0; i /= result[axis--].constant()) {
      from += i % result[axis].constant() * span_of(source, order[axis] + 1, rank(x)).constant();
    }
    return from;
  });
  return folded ? *folded : emit(op::Transpose{std::move(order)}, {x}, type(x), std::move(result));
}

ValueId GraphBuilder::broadcast(ValueId x, const Shape& shape) {
  const Shape source = this->shape(x);
  Shape result = broadcast_shapes(source, shape);
  if (product(result) == product(source)) return reshape(x, std::move(result));
  const auto folded =
      fold_moved(x, result, [&](int64_t i) { return broadcast_source(source, result, i); });
  return folded ? *folded : emit(op::Broadcast{}, {x}, type(x), std::move(result));
}

ValueId GraphBuilder::concat(std::vector<ValueId> parts, int axis) {
  if (parts.empty()) throw Error(ErrorCode::kBadModel, "there is nothing to concatenate");
  const ValueId first = parts[0];
  // Exporters give an empty part any rank.
  std::erase_if(parts, [&](ValueId part) { return graph_.values[part].elements() == 0; });
  if (parts.size() < 2) return parts.empty() ? first : parts[0];
  Shape result = shape(parts[0]);
  const int full_rank = rank(parts[0]);
  axis = resolve_axis(axis, full_rank);
  Dim total;
  for (const ValueId part : parts) {
    require_type(part, type(parts[0]), "a part to concatenate");
    require_rank(part, full_rank, full_rank, "a part to concatenate");
    result[axis] = extent(part, axis);
    require_shape(part, result, "a part to concatenate");
    total = total + result[axis];
  }
  result[axis] = total;

  const auto join = [&]<typename T>(const auto& known, std::vector<T>& elements) {
    const int64_t outer = span_of(result, 0, axis).constant();
    elements.resize(product(result).constant());
    int64_t column = 0;
    for (const ValueId part : parts) {
      const auto given = known(part);
      if (!given) return false;
      const int64_t run = std::ssize(*given) / outer;
      for (int64_t row = 0; row < outer; ++row) {
        std::copy_n(given->begin() + row * run, run,
                    elements.begin() + row * (std::ssize(elements) / outer) + column);
      }
      column += run;
    }
    return true;
  };
  if (foldable_extents(result)) {
    if (std::vector<Dim> all; join([&](ValueId part) { return known_ints(part); }, all)) {
      return ints(std::move(all), std::move(result));
    }
    if (std::vector<float> all;
        join([&](ValueId part) { return foldable_floats(graph_, part); }, all)) {
      return floats(std::move(all), std::move(result));
    }
  }
  const DType result_type = type(parts[0]);
  return emit(op::Concat{axis}, std::move(parts), result_type, std::move(result));
}

ValueId GraphBuilder::pad(ValueId x, std::vector<Dim> before, const std::vector<Dim>& after,
                          PadMode mode, ValueId fill) {
  Shape result = shape(x);
  if (before.size() != result.size() || after.size() != result.size()) {
    throw Error(ErrorCode::kBadModel, "a tensor of shape {} has padding for {} axes",
                to_string(result), before.size());
  }
  require_type(fill, type(x), "the value to pad with");
  bool pads = false;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    pads = pads || before[axis] != 0 || after[axis] != 0;
    result[axis] = before[axis] + result[axis] + after[axis];
  }
  if (!pads) return x;
  return emit(op::Pad{mode, std::move(before)}, {x, reshape(fill, {})}, type(x), std::move(result));
}

ValueId GraphBuilder::gather(ValueId data, ValueId indices, int axis) {
  require_type(indices, DType::kI32, "the indices");
  axis = resolve_axis(axis, rank(data));
  const Shape source = shape(data);
  const Shape picked = shape(indices);
  Shape result = source;
  result.insert(result.erase(result.begin() + axis), picked.begin(), picked.end());
  if (auto known = known_ints(indices)) {
    bool fixed = true;
    for (Dim& index : *known) {
      if (index.bounds().high < 0) index = index + source[axis];
      if (index.bounds().high < 0 || (index - source[axis]).bounds().low >= 0) {
        throw Error(ErrorCode::kBadModel, "an index is outside an axis of {}",
                    source[axis].to_string());
      }
      fixed = fixed && index.is_constant();
    }
    // A large constant is better gathered from as it is stored than widened to be sliced.
    const bool stored = graph_.made_by<op::Constant>(graph_.underlying(data)) != nullptr;
    if (const auto step = even_step(*known); step && !stored && (*known)[0].bounds().low >= 0) {
      return reshape(slice(data, axis, (*known)[0], std::ssize(*known), *step), std::move(result));
    }
    const auto source_of = [&](int64_t i) {
      const int64_t inner = span_of(source, axis + 1, rank(data)).constant();
      const int64_t count = std::ssize(*known);
      const int64_t along = (*known)[i / inner % count].constant();
      return (i / inner / count * source[axis].constant() + along) * inner + i % inner;
    };
    if (const auto folded = fixed ? fold_moved(data, result, source_of) : std::nullopt) {
      return *folded;
    }
  }
  return emit(op::Gather{axis}, {data, indices}, type(data), std::move(result));
}

namespace {

// The shape of what GatherNd reads and ScatterNd writes.
Shape indexed_shape(const Shape& data, const Shape& indices) {
  const int64_t depth = indices.empty() ? 0 : indices.back().constant();
  if (depth < 1 || depth > std::ssize(data)) {
    throw Error(ErrorCode::kBadModel, "indices of shape {} do not fit data of shape {}",
                to_string(indices), to_string(data));
  }
  Shape result(indices.begin(), indices.end() - 1);
  result.insert(result.end(), data.begin() + depth, data.end());
  return result;
}

}  // namespace

ValueId GraphBuilder::gather_nd(ValueId data, ValueId indices) {
  require_type(indices, DType::kI32, "the indices");
  return emit(op::GatherNd{}, {data, indices}, type(data),
              indexed_shape(shape(data), shape(indices)));
}

ValueId GraphBuilder::gather_elements(ValueId data, ValueId indices, int axis) {
  require_type(indices, DType::kI32, "the indices");
  require_rank(indices, rank(data), rank(data), "the tensor of indices");
  return emit(op::GatherElements{resolve_axis(axis, rank(data))}, {data, indices}, type(data),
              shape(indices));
}

ValueId GraphBuilder::scatter_nd(ValueId data, ValueId indices, ValueId updates,
                                 std::optional<BinaryFn> combine) {
  require_type(indices, DType::kI32, "the indices");
  require_type(updates, type(data), "the updates");
  updates = reshape(updates, indexed_shape(shape(data), shape(indices)));
  return emit(op::ScatterNd{combine}, {data, indices, updates}, type(data), shape(data));
}

ValueId GraphBuilder::scatter_elements(ValueId data, ValueId indices, ValueId updates, int axis,
                                       std::optional<BinaryFn> combine) {
  require_type(indices, DType::kI32, "the indices");
  require_type(updates, type(data), "the updates");
  require_rank(indices, rank(data), rank(data), "the tensor of indices");
  require_shape(updates, shape(indices), "the updates");
  return emit(op::ScatterElements{resolve_axis(axis, rank(data)), combine},
              {data, indices, updates}, type(data), shape(data));
}

ValueId GraphBuilder::non_zero(ValueId x) {
  const ValueId zero = type(x) == DType::kF32 ? scalar(0) : ints({0}, {});
  const ValueId marks = reshape(binary(BinaryFn::kNotEqual, x, zero), {-1});
  const Dim count = read_ints(reduce(ReduceFn::kSum, marks, 0), {0, INT32_MAX})[0];
  return emit(op::NonZero{}, {x}, DType::kI32, {count, rank(x)});
}

ValueId GraphBuilder::range(ValueId start, ValueId limit, ValueId step) {
  require_type(limit, type(start), "a range's limit");
  require_type(step, type(start), "a range's step");
  for (ValueId* operand : {&start, &limit, &step}) *operand = reshape(*operand, {});
  const ValueId backwards = binary(BinaryFn::kSub, start, limit);
  // The count is ceil((limit - start) / step).
  const ValueId steps = unary(UnaryFn::kNeg, binary(BinaryFn::kFloorDiv, backwards, step));
  const Dim count = max(read_ints(cast(steps, DType::kI32))[0], 0);
  const auto first = known_ints(start);
  const auto stride = known_ints(step);
  if (!first || !stride || !foldable_extents({count})) {
    return emit(op::Range{}, {start, step}, type(start), {count});
  }
  std::vector<Dim> elements(count.constant());
  for (int64_t i = 0; i < count.constant(); ++i) elements[i] = (*first)[0] + (*stride)[0] * i;
  return ints(std::move(elements), {count});
}

}  // namespace minnow
