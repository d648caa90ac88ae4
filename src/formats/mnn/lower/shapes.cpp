// Constants, and the ops that read or change a shape or the order of axes.

#include <algorithm>

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"
#include "formats/mnn/stored_data.h"

namespace minnow::mnn {
namespace {

using schema::Format;

// From [batch, channels, ...] to [batch, ..., channels], and back.
void rotate_channels_last(Shape& shape) {
  if (shape.size() > 2) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
}

void rotate_channels_first(Shape& shape) {
  if (shape.size() > 2) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
}

ValueId convert(GraphBuilder& builder, Operand x, Format to) {
  const bool was_last = x.format == Format::NHWC;
  if (builder.rank(x.value) <= 2 || was_last == (to == Format::NHWC)) return x.value;
  return was_last ? move_axis(builder, x.value, -1, 1) : move_axis(builder, x.value, 1, -1);
}

void lower_constant(OpContext& c) {
  const auto& blob = c.parameters<schema::Blob>();
  c.add_output(read_constant(c.importer.file(), blob, c.builder), blob.format());
}

void lower_identity(OpContext& c) {
  for (int i = 0; i < c.input_count(); ++i) c.add_output(c.input(i), c.operand(i).format);
}

void lower_convert(OpContext& c) {
  const Format to = c.parameters<schema::Convert>().to();
  if (to < Format::MIN || to > Format::MAX) throw unsupported_kind("data format", to);
  c.add_output(convert(c.builder, c.operand(), to), to);
}

void lower_shape(OpContext& c) {
  Shape shape = c.builder.shape(c.input());
  if (c.is_packed() && c.op.default_format() == Format::NHWC) {
    shape.resize(4, 1);
    rotate_channels_last(shape);
  }
  if (const auto* range = c.op.parameters_as_ShapeRange()) {
    const int64_t rank = std::ssize(shape);
    const auto place = [&](int64_t at) {
      return std::clamp<int64_t>(at < 0 ? at + rank : at, 0, rank);
    };
    const int64_t start = range->has_start() ? place(range->start()) : 0;
    const int64_t end = range->has_end() ? std::max(start, place(range->end())) : rank;
    shape = Shape(shape.begin() + start, shape.begin() + end);
  }
  c.add_output(c.builder.ints(shape, {std::ssize(shape)}), c.op.default_format());
}

void lower_rank(OpContext& c) {
  c.add_output(c.builder.ints({c.builder.rank(c.input())}, {}), c.op.default_format());
}

void lower_size(OpContext& c) {
  c.add_output(c.builder.ints({product(c.builder.shape(c.input()))}, {}), c.op.default_format());
}

void lower_reshape(OpContext& c) {
  const auto* table = c.op.parameters_as_Reshape();
  const bool channels_last = c.is_packed() && (table == nullptr || table->order() == Format::NHWC);
  Shape shape;
  if (c.has_input(1)) {
    shape = c.extents(1);
    if (channels_last) rotate_channels_first(shape);
  } else {
    for (const int extent : copy_of(c.parameters<schema::Reshape>().dims())) {
      shape.emplace_back(extent);
    }
  }
  // In a shape that came from TensorFlow a zero is an extent, not "as the input".
  if (!c.has_input(1) || c.operand(1).format != Format::NHWC) {
    for (int axis = 0; axis < std::ssize(shape) && axis < c.builder.rank(c.input()); ++axis) {
      if (shape[axis] == 0) shape[axis] = c.builder.extent(c.input(), axis);
    }
  }
  if (!channels_last) return c.add_output(c.builder.reshape(c.input(), std::move(shape)));
  rotate_channels_last(shape);
  const ValueId y = c.builder.reshape(convert(c.builder, c.operand(), Format::NHWC), shape);
  c.add_output(convert(c.builder, {y, Format::NHWC}, Format::NC4HW4));
}

std::vector<int> squeeze_axes(const OpContext& c) {
  const auto* table = c.op.parameters_as_Squeeze();
  if (table != nullptr && size_of(table->axes()) > 0) return copy_of(table->axes());
  return c.has_input(1) ? c.constant_ints(1) : std::vector<int>();
}

void lower_squeeze(OpContext& c) {
  std::vector<int> axes = squeeze_axes(c);
  if (axes.empty()) {
    for (int axis = 0; axis < c.builder.rank(c.input()); ++axis) {
      if (c.builder.extent(c.input(), axis) == 1) axes.push_back(axis);
    }
  }
  c.add_output(remove_axes(c.builder, c.input(), axes));
}

void lower_unsqueeze(OpContext& c) {
  c.add_output(insert_axes(c.builder, c.input(), squeeze_axes(c)));
}

void lower_expand_dims(OpContext& c) {
  const int axis = c.has_input(1) ? c.constant_int(1) : c.parameters<schema::ExpandDims>().axis();
  c.add_output(insert_axes(c.builder, c.input(), {axis}));
}

void lower_flatten(OpContext& c) {
  const auto& table = c.parameters<schema::Flatten>();
  const Shape from = c.builder.shape(c.input());
  const int rank = c.builder.rank(c.input());
  const int first = table.axis() == rank ? rank : GraphBuilder::resolve_axis(table.axis(), rank);
  const std::span extents(from);
  Shape to{product(extents.first(first)), product(extents.subspan(first))};
  if (table.end_axis() != 0) {
    const int end = std::max(first, GraphBuilder::resolve_axis(table.end_axis(), rank) + 1);
    to.assign(from.begin(), from.begin() + first);
    to.push_back(product(extents.subspan(first, end - first)));
    to.insert(to.end(), from.begin() + end, from.end());
  }
  c.add_output(c.builder.reshape(c.input(), std::move(to)));
}

void add_transposed(OpContext& c, std::vector<int> order) {
  const int rank = c.builder.rank(c.input());
  for (int& axis : order) axis = GraphBuilder::resolve_axis(axis, rank);
  if (order.empty()) {
    for (int axis = rank - 1; axis >= 0; --axis) order.push_back(axis);
  }
  c.add_output(c.builder.transpose(c.input(), std::move(order)));
}

void lower_permute(OpContext& c) {
  add_transposed(c, copy_of(c.parameters<schema::Permute>().order()));
}

void lower_transpose(OpContext& c) { add_transposed(c, c.constant_ints(1)); }

void lower_broadcast(OpContext& c) {
  const Shape shape = c.extents(1);
  ValueId x = c.input();
  // With this flag the input's axes are the result's first ones, not its last.
  const auto* forward = c.op.parameters_as_Axis();
  if (forward != nullptr && forward->axis() != 0) {
    Shape aligned = c.builder.shape(x);
    aligned.resize(std::max(aligned.size(), shape.size()), 1);
    x = c.builder.reshape(x, std::move(aligned));
  }
  c.add_output(c.builder.broadcast(x, shape));
}

void lower_fill(OpContext& c) {
  const Shape shape = c.extents(0);
  c.add_output(c.builder.broadcast(c.builder.reshape(c.input(1), {}), shape), c.operand(1).format);
}

void lower_zeros_like(OpContext& c) {
  const ValueId zero = scalar_like(c.builder, c.input(), 0);
  c.add_output(c.builder.broadcast(zero, c.builder.shape(c.input())));
}

void lower_tile(OpContext& c) {
  const std::vector<Dim> repeats = c.extents(1);
  ValueId x = c.input();
  Shape shape = shape_of_rank(c.builder, x, static_cast<int>(repeats.size()));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape copies = shape;
    copies.insert(copies.begin() + axis, repeats[axis]);
    shape[axis] = shape[axis] * repeats[axis];
    x = c.builder.reshape(c.builder.broadcast(insert_axes(c.builder, x, {axis}), copies), shape);
  }
  c.add_output(x);
}

void lower_range(OpContext& c) {
  const auto scalar = [&](int index) {
    return c.builder.cast(c.builder.reshape(c.input(index), {}), c.builder.type(c.input()));
  };
  const ValueId start = scalar(0);
  const ValueId limit = scalar(1);
  c.add_output(c.builder.range(start, limit, scalar(2)));
}

}  // namespace

Lowering find_shape_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case Const:
    case TrainableParam: return lower_constant;
    case Identity: return lower_identity;
    case ConvertTensor: return lower_convert;
    case Shape: return lower_shape;
    case Rank: return lower_rank;
    case Size: return lower_size;
    case Reshape: return lower_reshape;
    case Squeeze: return lower_squeeze;
    case Unsqueeze: return lower_unsqueeze;
    case ExpandDims: return lower_expand_dims;
    case Flatten: return lower_flatten;
    case Permute: return lower_permute;
    case Transpose: return lower_transpose;
    case BroadcastTo: return lower_broadcast;
    case Fill: return lower_fill;
    case ZerosLike: return lower_zeros_like;
    case Tile: return lower_tile;
    case Range: return lower_range;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
