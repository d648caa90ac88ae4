// Attention in its several forms, and the fused ops around it.

#include <cmath>

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"

namespace minnow::mnn {
namespace {

using schema::Format;

// From q, k and v [batch, rows, heads, size] to [batch, rows, heads * size].
ValueId attend(GraphBuilder& builder, ValueId q, ValueId k, ValueId v, const op::Attention& options,
               ValueId mask = kNoValue) {
  constexpr int64_t kMaxBatch = 64;
  const Shape shape = shape_of_rank(builder, q, 4);
  const int64_t batch = shape[0].constant();
  if (batch < 1 || batch > (options.cache < 0 ? kMaxBatch : 1)) {
    throw unsupported_kind("a batch of", batch);
  }
  std::vector<ValueId> items;
  for (int64_t item = 0; item < batch; ++item) {
    const ValueId queries = pick(builder, q, 0, item);
    const ValueId keys = pick(builder, k, 0, item);
    items.push_back(builder.attention(queries, keys, pick(builder, v, 0, item), options, mask));
  }
  const ValueId all = stack(builder, std::move(items), 0);
  return builder.reshape(all, {batch, shape[1], shape[2] * builder.extent(all, 3)});
}

// Sets the rule, or else returns the mask as [rows, keys]. A scalar means causal.
ValueId read_mask(const OpContext& c, op::Attention& options, const Dim& rows, const Dim& keys) {
  if (!c.has_input(3)) {
    options.rule.causal = options.cache >= 0 || c.importer.options().causal_without_mask;
  } else if (c.builder.rank(c.input(3)) == 0) {
    options.rule.causal = true;
  } else if (const auto rule = c.builder.known_mask(c.input(3))) {
    options.rule = *rule;
  } else {
    return c.builder.reshape(c.input(3), {rows, keys});
  }
  return kNoValue;
}

// MNN's CPU ignores attnScale, so a file that sets the slot to anything but the scale in use means
// something that Minnow would leave out.
void refuse_softcap(const schema::Attention& table, float scale, const Dim& head_size) {
  const float stored = table.scale_or_softcap();
  if (stored == 0) return;
  if (scale == 0) scale = 1 / std::sqrt(static_cast<float>(head_size.constant()));
  if (std::abs(stored - scale) <= 1e-4F * scale) return;
  throw Error(ErrorCode::kUnsupported,
              "'softcap' or 'attnScale' (field 6) is set to {}, and Minnow applies neither; the "
              "file comes from a newer MNN than Minnow reads, or is damaged",
              stored);
}

void lower_attention(OpContext& c) {
  const auto& table = c.parameters<schema::Attention>();
  GraphBuilder& builder = c.builder;
  const Shape queries = shape_of_rank(builder, c.input(0), 4);
  const Shape keys = shape_of_rank(builder, c.input(1), 4);
  // Values may come as [rows, heads * size, 1, 1].
  const ValueId values = builder.reshape(c.input(2), {keys[0], keys[1], keys[2], -1});
  op::Attention options{.scale = std::max(c.importer.options().attention_scale, 0.0F)};
  refuse_softcap(table, options.scale, queries[3]);
  if (table.shared_layer_index() >= 0) {
    options.cache = c.importer.shared_cache(table.shared_layer_index());
    options.appends = false;
  } else if (table.kv_cache()) {
    options.cache = c.importer.add_cache(table.layer_index());
  }
  if (c.has_input(4)) options.sinks = c.constant_floats(4);
  const ValueId mask = read_mask(c, options, queries[1], keys[1]);
  const ValueId y = attend(builder, c.input(0), c.input(1), values, options, mask);
  if (!table.output_c4()) return c.add_output(y);
  const Shape packed{queries[0] * queries[1], builder.extent(y, 2), 1, 1};
  c.add_output(builder.reshape(y, packed), Format::NC4HW4);
}

// Takes [batch, rows, heads * parts * size] apart into [batch, rows, heads, size] for each part.
std::vector<ValueId> split_heads(GraphBuilder& builder, ValueId x, int heads, int parts) {
  const Shape shape = shape_of_rank(builder, x, 3);
  x = builder.reshape(x, {shape[0], shape[1], positive(heads, "head count"), parts, -1});
  std::vector<ValueId> split(parts);
  for (int part = 0; part < parts; ++part) split[part] = pick(builder, x, 3, part);
  return split;
}

void lower_fused_self_attention(OpContext& c) {
  const auto qkv = split_heads(c.builder, c.input(), c.parameters<schema::Fmha>().heads(), 3);
  c.add_output(attend(c.builder, qkv[0], qkv[1], qkv[2], {}));
}

void lower_fused_cross_attention(OpContext& c) {
  const int heads = c.parameters<schema::Fmhca>().heads();
  const auto q = split_heads(c.builder, c.input(0), heads, 1);
  const auto kv = split_heads(c.builder, c.input(1), heads, 2);
  c.add_output(attend(c.builder, q[0], kv[0], kv[1], {}));
}

// The first half of the last axis times the GELU of the second. A second input is a bias.
void lower_split_gelu(OpContext& c) {
  GraphBuilder& builder = c.builder;
  const ValueId x = c.has_input(1) ? builder.add(c.input(0), c.input(1)) : c.input(0);
  const Dim half = floor_div(builder.extent(x, -1), 2);
  const ValueId gate = builder.unary(UnaryFn::kGeluErf, builder.slice(x, -1, half, half));
  c.add_output(builder.mul(builder.slice(x, -1, 0, half), gate));
}

void lower_rope(OpContext& c) {
  const auto& table = c.parameters<schema::Rope>();
  GraphBuilder& builder = c.builder;
  const int64_t size = positive(table.head_size(), "head size");
  const int64_t rotated = table.rotated() > 0 && table.rotated() < size ? table.rotated() : size;
  const Dim rows = builder.extent(c.input(), 0);
  const ValueId cos = builder.reshape(c.input(2), {rows, rotated});
  const ValueId sin = builder.reshape(c.input(3), {rows, rotated});
  const auto add_rotated = [&](ValueId x, int heads, const schema::LayerNorm* norm) {
    x = builder.reshape(x, {rows, positive(heads, "head count"), size});
    if (norm != nullptr) {
      op::Norm options = read_norm(c, *norm);
      if (!options.gain.empty()) x = builder.norm(x, std::move(options));
    }
    c.add_output(insert_axes(builder, builder.rope(x, cos, sin), {0}), Format::NHWC);
  };
  add_rotated(c.input(0), table.heads(), table.q_norm());
  add_rotated(c.input(1), table.kv_heads(), table.k_norm());
}

op::LinearAttention read_delta_rule(const OpContext& c, const schema::LinearAttention& table) {
  if (text_of(table.kind()) != "gated_delta_rule") {
    throw Error(ErrorCode::kUnsupported, "linear attention of type '{}' is not supported",
                text_of(table.kind()));
  }
  return {.key_heads = positive(table.key_heads(), "key head count"),
          .value_heads = positive(table.value_heads(), "value head count"),
          .key_size = positive(table.key_size(), "key size"),
          .value_size = positive(table.value_size(), "value size"),
          .normalise = table.normalise(),
          .taps = c.builder.extent(c.input(3), 2).constant(),
          .filter = c.constant_floats(3)};
}

// The first input as [rows, channels]. It is [rows, channels, 1, 1] if it is packed, else [1,
// channels, rows].
ValueId channels_by_row(const OpContext& c) {
  GraphBuilder& builder = c.builder;
  const Shape shape{builder.extent(c.input(), c.is_packed() ? 0 : 2), builder.extent(c.input(), 1)};
  return builder.reshape(c.is_packed() ? c.input() : move_axis(builder, c.input(), 1, -1), shape);
}

// The second and third inputs, which are the delta rule's gates, mean nothing here.
void lower_short_conv(OpContext& c) {
  GraphBuilder& builder = c.builder;
  op::ShortConv options{builder.extent(c.input(3), 2).constant(), c.constant_floats(3)};
  const ValueId y = builder.short_conv(channels_by_row(c), std::move(options));
  const Dim rows = builder.extent(y, 0);
  const Dim channels = builder.extent(y, 1);
  if (c.is_packed() || c.op.default_format() == Format::NC4HW4) {
    c.add_output(builder.reshape(y, {rows, channels, 1, 1}), Format::NC4HW4);
  } else {
    c.add_output(builder.reshape(y, {1, rows, 1, channels}));
  }
}

void lower_linear_attention(OpContext& c) {
  const auto& table = c.parameters<schema::LinearAttention>();
  if (text_of(table.kind()) == "short_conv") return lower_short_conv(c);
  GraphBuilder& builder = c.builder;
  op::LinearAttention options = read_delta_rule(c, table);
  const int64_t heads = options.value_heads;
  const ValueId qkv = channels_by_row(c);
  const Dim rows = builder.extent(qkv, 0);
  ValueId decay = builder.reshape(c.input(1), {rows, heads});
  ValueId beta = builder.reshape(c.input(2), {rows, heads});
  if (table.gate_fold()) {
    decay = builder.add(decay, builder.floats(copy_of(table.gate_bias()), {heads}));
    decay = builder.unary(UnaryFn::kSoftplus, decay);
    decay = builder.mul(decay, builder.floats(copy_of(table.gate_coefficient()), {heads}));
    beta = builder.unary(UnaryFn::kSigmoid, beta);
  }
  const Shape result = c.is_packed() ? Shape{rows * heads, options.value_size, 1, 1}
                                     : Shape{1, rows, heads, options.value_size};
  const ValueId y = builder.linear_attention(qkv, decay, beta, std::move(options));
  c.add_output(builder.reshape(y, result));
}

// With a norm, the parts read the norm of the two inputs' sum, and that sum is the last output.
void lower_fused_linear(OpContext& c) {
  const auto& table = c.parameters<schema::FusedLinear>();
  Operand x = c.operand();
  if (c.op.default_format() == Format::NC4HW4) x.format = Format::NC4HW4;
  ValueId sum = kNoValue;
  if (table.has_norm()) {
    if (table.norm() == nullptr) throw Error(ErrorCode::kBadModel, "its norm is missing");
    sum = c.builder.add(c.input(0), c.input(1));
    x.value = apply_layer_norm(c, *table.norm(), {sum, x.format});
  }
  std::vector<ValueId> results;
  for (const schema::Convolution* part : items_of(table.parts())) {
    results.push_back(apply_convolution(c, *part, x));
  }
  if (table.gated()) {
    if (results.size() != 2) {
      throw Error(ErrorCode::kBadModel, "it is gated but has {} parts", results.size());
    }
    results = {gate_with_silu(c.builder, results[1], results[0])};
  }
  if (sum != kNoValue) results.push_back(sum);
  for (const ValueId result : results) c.add_output(result, x.format);
}

}  // namespace

Lowering find_transformer_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case Attention: return lower_attention;
    case FmhaV2: return lower_fused_self_attention;
    case Fmhca: return lower_fused_cross_attention;
    case SplitGeLU: return lower_split_gelu;
    case RoPE: return lower_rope;
    case LinearAttention: return lower_linear_attention;
    case FusedLinear: return lower_fused_linear;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
