#include "formats/mnn/lower/idioms.h"

#include <limits>
#include <numeric>

#include "base/error.h"

namespace minnow::mnn {
namespace {

constexpr float kLargestFloat = std::numeric_limits<float>::max();

}  // namespace

ValueId scalar_like(GraphBuilder& builder, ValueId x, float value) {
  if (builder.type(x) == DType::kF32) return builder.scalar(value);
  return builder.ints({truncate_to_int(value)}, {});
}

ValueId is_nonzero(GraphBuilder& builder, ValueId x) {
  return builder.binary(BinaryFn::kNotEqual, x, scalar_like(builder, x, 0));
}

ValueId clamp(GraphBuilder& builder, ValueId x, float low, float high) {
  if (low > -kLargestFloat) x = builder.binary(BinaryFn::kMax, x, scalar_like(builder, x, low));
  if (high < kLargestFloat) x = builder.binary(BinaryFn::kMin, x, scalar_like(builder, x, high));
  return x;
}

ValueId relu(GraphBuilder& builder, ValueId x) { return clamp(builder, x, 0, kLargestFloat); }

ValueId gate_with_silu(GraphBuilder& builder, ValueId x, ValueId gate) {
  return builder.mul(builder.unary(UnaryFn::kSilu, gate), x);
}

std::vector<bool> mark_axes(std::span<const int> axes, int rank) {
  std::vector<bool> marked(rank);
  for (const int axis : axes) marked[GraphBuilder::resolve_axis(axis, rank)] = true;
  return marked;
}

ValueId insert_axes(GraphBuilder& builder, ValueId x, const std::vector<int>& axes) {
  const std::vector<bool> is_new = mark_axes(axes, builder.rank(x) + static_cast<int>(axes.size()));
  Shape shape;
  int next = 0;
  for (const bool inserted : is_new) shape.push_back(inserted ? 1 : builder.extent(x, next++));
  return builder.reshape(x, std::move(shape));
}

ValueId remove_axes(GraphBuilder& builder, ValueId x, const std::vector<int>& axes) {
  const std::vector<bool> removed = mark_axes(axes, builder.rank(x));
  Shape shape;
  for (int axis = 0; axis < builder.rank(x); ++axis) {
    if (!removed[axis]) shape.push_back(builder.extent(x, axis));
  }
  return builder.reshape(x, std::move(shape));
}

ValueId move_axis(GraphBuilder& builder, ValueId x, int from, int to) {
  const int rank = builder.rank(x);
  from = GraphBuilder::resolve_axis(from, rank);
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + GraphBuilder::resolve_axis(to, rank), from);
  return builder.transpose(x, std::move(order));
}

ValueId pick(GraphBuilder& builder, ValueId x, int axis, const Dim& index) {
  return remove_axes(builder, builder.slice(x, axis, index, 1), {axis});
}

ValueId stack(GraphBuilder& builder, std::vector<ValueId> parts, int axis) {
  for (ValueId& part : parts) part = insert_axes(builder, part, {axis});
  return builder.concat(std::move(parts), axis);
}

Shape shape_of_rank(const GraphBuilder& builder, ValueId x, int rank) {
  if (builder.rank(x) != rank) {
    throw Error(ErrorCode::kBadModel, "it needs an operand of rank {} but has one of shape {}",
                rank, to_string(builder.shape(x)));
  }
  return builder.shape(x);
}

ValueId per_channel(GraphBuilder& builder, Operand x, std::vector<float> values) {
  Shape shape{std::ssize(values)};
  if (x.format != schema::Format::NHWC) shape.resize(std::max(builder.rank(x.value) - 1, 1), 1);
  return builder.floats(std::move(values), std::move(shape));
}

ValueId to_picture(GraphBuilder& builder, Operand x) {
  const int rank = builder.rank(x.value);
  if (rank < 2 || rank > 4) {
    throw Error(ErrorCode::kUnsupported, "its input of shape {} is not a picture",
                to_string(builder.shape(x.value)));
  }
  const ValueId channels_last =
      x.format == schema::Format::NHWC ? x.value : move_axis(builder, x.value, 1, -1);
  Shape shape = builder.shape(channels_last);
  shape.insert(shape.end() - 1, 4 - rank, 1);
  return builder.reshape(channels_last, std::move(shape));
}

ValueId from_picture(GraphBuilder& builder, ValueId picture, Operand like) {
  Shape shape = shape_of_rank(builder, picture, 4);
  shape.erase(shape.begin() + builder.rank(like.value) - 1, shape.end() - 1);
  const ValueId x = builder.reshape(picture, std::move(shape));
  return like.format == schema::Format::NHWC ? x : move_axis(builder, x, -1, 1);
}

std::pair<Dim, Dim> same_padding(const Dim& extent, int64_t span, int64_t stride) {
  const Dim results = floor_div(extent + (stride - 1), stride);
  const Dim total = max((results - 1) * stride + span - extent, 0);
  const Dim before = floor_div(total, 2);
  return {before, total - before};
}

}  // namespace minnow::mnn
