// Normalisations, and scaling by channel.

#include <algorithm>

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"
#include "formats/mnn/stored_data.h"

namespace minnow::mnn {
namespace {

// Normalises over the listed axes together.
ValueId norm_over(GraphBuilder& builder, ValueId x, std::span<const int> axes, op::Norm options) {
  const int rank = builder.rank(x);
  const std::vector<bool> listed = mark_axes(axes, rank);
  std::vector<int> order;
  for (const bool last : {false, true}) {
    for (int axis = 0; axis < rank; ++axis) {
      if (listed[axis] == last) order.push_back(axis);
    }
  }
  std::vector<int> inverse(rank);
  for (int axis = 0; axis < rank; ++axis) inverse[order[axis]] = axis;
  x = builder.transpose(x, order);
  const Shape moved = builder.shape(x);
  Shape rows(moved.begin(), moved.end() - std::ranges::count(listed, true));
  rows.push_back(product(std::span(moved).subspan(rows.size())));
  x = builder.norm(builder.reshape(x, std::move(rows)), std::move(options));
  return builder.transpose(builder.reshape(x, moved), std::move(inverse));
}

// Normalises each of `groups` equal parts of every batch item.
ValueId norm_groups(GraphBuilder& builder, ValueId x, int64_t groups, op::Norm options) {
  const Shape shape = builder.shape(x);
  const Dim batch = builder.extent(x, 0);
  const Dim size = floor_div(product(std::span(shape).subspan(1)), groups);
  x = builder.norm(builder.reshape(x, {batch, groups, size}), std::move(options));
  return builder.reshape(x, shape);
}

ValueId scale_channels(GraphBuilder& builder, Operand x, GainAndBias by) {
  ValueId y = x.value;
  if (!by.gain.empty()) y = builder.mul(y, per_channel(builder, x, std::move(by.gain)));
  if (!by.bias.empty()) y = builder.add(y, per_channel(builder, x, std::move(by.bias)));
  return y;
}

// With two inputs, the outputs are their sum and then its norm.
void lower_layer_norm(OpContext& c) {
  Operand x = c.operand();
  if (c.op.default_format() == schema::Format::NC4HW4) x.format = schema::Format::NC4HW4;
  if (c.has_input(1) && c.output_count() == 2) {
    x.value = c.builder.add(x.value, c.input(1));
    c.add_output(x.value, x.format);
  }
  c.add_output(apply_layer_norm(c, c.parameters<schema::LayerNorm>(), x), x.format);
}

// x is [rows * heads, size, 1, 1], and its gate [rows, heads * size, 1, 1].
void lower_gated_norm(OpContext& c) {
  GraphBuilder& builder = c.builder;
  const Shape heads{builder.extent(c.input(), 0), builder.extent(c.input(), 1)};
  const ValueId normed = builder.norm(builder.reshape(c.input(), heads),
                                      read_norm(c, c.parameters<schema::LayerNorm>()));
  const ValueId gate = c.input(1);
  c.add_output(gate_with_silu(builder, builder.reshape(normed, builder.shape(gate)), gate),
               c.operand(1).format);
}

// A second input, [batch, channels], is added first.
void lower_group_norm(OpContext& c) {
  const auto& table = c.parameters<schema::GroupNorm>();
  GraphBuilder& builder = c.builder;
  ValueId x = c.input();
  if (c.has_input(1)) {
    Shape shape{-1, builder.extent(x, 1)};
    shape.resize(builder.rank(x), 1);
    x = builder.add(x, builder.reshape(c.input(1), std::move(shape)));
  }
  x = norm_groups(builder, x, positive(table.group(), "group count"), {.epsilon = table.epsilon()});
  x = scale_channels(
      builder, {x, schema::Format::NCHW},
      read_gain_and_bias(c.importer.file(), table.gamma(), table.beta(), table.external()));
  c.add_output(table.swish() != 0 ? builder.unary(UnaryFn::kSilu, x) : x);
}

void lower_scale(OpContext& c) {
  const auto& table = c.parameters<schema::Scale>();
  c.add_output(scale_channels(
      c.builder, c.operand(),
      read_gain_and_bias(c.importer.file(), table.scale(), table.bias(), table.external())));
}

}  // namespace

op::Norm read_norm(const OpContext& context, const schema::LayerNorm& norm) {
  auto [gain, bias] =
      read_gain_and_bias(context.importer.file(), norm.gamma(), norm.beta(), norm.external());
  return {norm.rms(), norm.epsilon(), std::move(gain), std::move(bias)};
}

ValueId apply_layer_norm(const OpContext& context, const schema::LayerNorm& norm, Operand x) {
  GraphBuilder& builder = context.builder;
  op::Norm options = read_norm(context, norm);
  if (norm.group() > 1) return norm_groups(builder, x.value, norm.group(), std::move(options));
  std::vector<int> axes = copy_of(norm.axis());
  if (x.format == schema::Format::NC4HW4 && builder.rank(x.value) > 1) axes = {1};
  if (axes.empty()) axes = {-1};
  return norm_over(builder, x.value, axes, std::move(options));
}

Lowering find_norm_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case LayerNorm: return lower_layer_norm;
    case GatedRMSNorm: return lower_gated_norm;
    case GroupNorm: return lower_group_norm;
    case Scale: return lower_scale;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
