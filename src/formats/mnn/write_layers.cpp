#include <algorithm>
#include <cmath>

#include "formats/mnn/write_nodes.h"

namespace minnow::mnn {
namespace {

using schema::BinaryKind;
using schema::Format;
using schema::OpType;
using schema::UnaryKind;

std::unique_ptr<schema::EncodedWeightsT> describe_encoding(const Matrix& matrix, bool wide_dims) {
  auto encoded = std::make_unique<schema::EncodedWeightsT>();
  encoded->quant_scale = 1;
  if (!matrix.is_quantised()) {
    encoded->encoding = schema::WeightEncoding::Half;
    return encoded;
  }
  const Quantisation& how = matrix.quantisation;
  encoded->encoding = schema::WeightEncoding::Indexed;
  encoded->max_or_bits = how.bits;
  encoded->shape_int32 = wide_dims;
  if (how.scale_storage == Storage::kF16) encoded->scale_storage = schema::ScaleStorage::Fp16;
  if (how.has_offset) {
    encoded->min_level = 1;  // Any positive number: the offset is the weight of level zero.
    encoded->read_type = NetWriter::narrow(matrix.rows * matrix.blocks_per_row());
  }
  return encoded;
}

std::unique_ptr<schema::ConvCommonT> describe_filter(const Matrix& matrix, const Window& window) {
  const auto narrow = NetWriter::narrow;
  auto common = std::make_unique<schema::ConvCommonT>();
  common->output_count = narrow(matrix.rows);
  common->input_count = narrow(matrix.columns / (window.kernel[0] * window.kernel[1]));
  common->kernel_y = narrow(window.kernel[0]);
  common->kernel_x = narrow(window.kernel[1]);
  common->stride_y = narrow(window.stride[0]);
  common->stride_x = narrow(window.stride[1]);
  common->dilate_y = narrow(window.dilation[0]);
  common->dilate_x = narrow(window.dilation[1]);
  common->pad_y = narrow(window.pad_before[0].constant());
  common->pad_x = narrow(window.pad_before[1].constant());
  if (window.pad_before != window.pad_after) {
    common->pads = {common->pad_y, common->pad_x, narrow(window.pad_after[0].constant()),
                    narrow(window.pad_after[1].constant())};
  }
  return common;
}

}  // namespace

TensorId GraphWriter::batched(ValueId value) {
  Shape extents = shape(value);
  extents.insert(extents.begin(), 1);
  return reshaped(value, extents);
}

TensorId GraphWriter::packed_picture(ValueId value) {
  return net_.convert(net_.transpose(tensors_[value], {0, 3, 1, 2}), Format::NCHW, Format::NC4HW4);
}

TensorId GraphWriter::unpacked_picture(TensorId packed) {
  return net_.transpose(net_.convert(packed, Format::NC4HW4, Format::NCHW), {0, 2, 3, 1});
}

TensorId GraphWriter::convolve(TensorId packed, const Node& node, const Projection& filter,
                               const Window& window) {
  const Matrix matrix = options_.encode ? options_.encode(node, *filter.weight) : *filter.weight;
  const bool encoded = weights_ && (matrix.is_quantised() || options_.half_weights);
  std::vector<float> bias = filter.bias;
  if (!encoded) bias.resize(matrix.rows);  // MNN reads a bias after float weights in any case.
  schema::ConvolutionT convolution;
  convolution.common = describe_filter(matrix, window);
  if (weights_) {
    WeightWriter::Record record = weights_->add_matrix(matrix, bias, options_.half_weights);
    stored_[matrix.name] = record.place;
    if (encoded) convolution.encoded = describe_encoding(matrix, record.wide_dims);
    convolution.external = std::move(record.external);
  } else {
    convolution.bias = std::move(bias);
  }
  const TensorId result = net_.add(OpType::Convolution, {packed}, std::move(convolution));
  if (!weights_) net_.embed_weights(result, matrix);
  net_.rename(result, matrix.name);
  filter.weight->release();
  return result;
}

TensorId GraphWriter::spell(const op::Norm& norm, const Node& node) {
  schema::LayerNormT layer{.axis = {-1}, .epsilon = norm.epsilon, .rms = norm.rms};
  if (!norm.gain.empty() || !norm.bias.empty()) {
    const auto width = static_cast<size_t>(shape(node.inputs[0]).back().constant());
    layer.gamma = norm.gain.empty() ? std::vector(width, 1.0F) : norm.gain;
    layer.beta = norm.bias.empty() ? std::vector(width, 0.0F) : norm.bias;
    if (weights_) {
      layer.external =
          weights_->add_floats({std::exchange(layer.gamma, {}), std::exchange(layer.beta, {})});
    }
  }
  return net_.add(OpType::LayerNorm, {operand(node)}, std::move(layer));
}

TensorId GraphWriter::spell(const op::Linear& linear, const Node& node) {
  if (linear.parts.size() != 1 || node.inputs.size() != 1) throw no_spelling("a fused Linear");
  const Projection& part = linear.parts[0];
  const ValueId x = node.inputs[0];
  if (shape(x).size() == 4) return unpacked_picture(convolve(packed_picture(x), node, part));
  const auto [packed, is_new] = packed_.try_emplace(x);
  if (is_new) {
    const Dim rows = floor_div(product(shape(x)), part.weight->columns);
    packed->second =
        net_.convert(reshaped(x, {rows, part.weight->columns, 1, 1}), Format::NCHW, Format::NC4HW4);
  }
  const TensorId result = convolve(packed->second, node, part);
  return reshape(net_.convert(result, Format::NC4HW4, Format::NCHW), shape(node.outputs[0]));
}

TensorId GraphWriter::spell(const op::Conv2d& conv, const Node& node) {
  if (conv.transposed || conv.groups != 1) throw no_spelling("a grouped or transposed Conv2d");
  return unpacked_picture(convolve(packed_picture(node.inputs[0]), node, conv.filter, conv.window));
}

TensorId GraphWriter::spell(const op::Resize& resize, const Node& node) {
  const auto factor = [&](int axis) {
    const std::optional<Dim> ratio =
        shape(node.outputs[0])[axis].divide_exactly(shape(node.inputs[0])[axis]);
    if (!ratio || !ratio->is_constant() || resize.filter != op::Resize::Filter::kNearestFloor ||
        resize.grid != op::Resize::Grid::kAsymmetric) {
      throw no_spelling("a Resize that does more than repeat pixels");
    }
    return static_cast<float>(ratio->constant());
  };
  return unpacked_picture(net_.add(OpType::Interp, {packed_picture(node.inputs[0])},
                                   schema::InterpT{.width_scale = factor(2),
                                                   .height_scale = factor(1),
                                                   .kind = schema::ResizeKind::NearestFloor,
                                                   .grid = schema::ResizeGrid::Asymmetric}));
}

TensorId GraphWriter::spell(const op::Rope& rope, const Node& node) {
  if (rope.interleaved) throw no_spelling("an interleaved Rope");
  const Shape& extents = shape(node.inputs[0]);
  const int64_t size = extents[2].constant();
  const int64_t rotated = shape(node.inputs[1])[1].constant();
  const auto channels = [&](TensorId x, int64_t start, int64_t end) {
    return net_.slice(x, 3, net_.single(start), net_.single(end));
  };
  const auto scaled = [&](TensorId x, ValueId table) {
    const auto [spread, is_new] = spread_.try_emplace(table);
    if (is_new) spread->second = reshaped(table, {1, extents[0], 1, rotated});
    return net_.binary(BinaryKind::Mul, x, spread->second);
  };
  const TensorId whole = batched(node.inputs[0]);
  const TensorId x = rotated < size ? channels(whole, 0, rotated) : whole;
  const TensorId direct = scaled(x, node.inputs[1]);
  const TensorId partner = net_.concat(
      {net_.unary(UnaryKind::Neg, channels(x, rotated / 2, rotated)), channels(x, 0, rotated / 2)},
      3);
  TensorId result = net_.binary(BinaryKind::Add, direct, scaled(partner, node.inputs[2]));
  if (rotated < size) result = net_.concat({result, channels(whole, rotated, size)}, 3);
  return reshape(result, extents);
}

TensorId GraphWriter::attend_plainly(const op::Attention& attention, const Node& node) {
  if (attention.cache >= 0 || attention.rule.causal) throw no_spelling("a mask rule with no input");
  const int32_t heads = NetWriter::narrow(shape(node.inputs[0])[1].constant());
  const auto by_head = [&](int index, std::vector<int> order) {
    TensorId x = operand(node, index);
    const int32_t own = NetWriter::narrow(shape(node.inputs[index])[1].constant());
    if (own != heads) {
      std::vector<int32_t> shared(heads);
      for (int32_t head = 0; head < heads; ++head) shared[head] = head / (heads / own);
      x = net_.add(OpType::GatherV2, {x, net_.ints(shared, {heads}), net_.ints({1}, {})});
    }
    return net_.transpose(x, std::move(order));
  };
  const auto multiply = [&](TensorId a, TensorId b) {
    return net_.add(OpType::MatMul, {a, b}, schema::MatMulT{});
  };
  const TensorId queries = by_head(0, {1, 0, 2});
  TensorId scores = multiply(queries, by_head(1, {1, 2, 0}));
  scores = net_.binary(BinaryKind::Mul, scores, net_.floats({attention.scale}, {}));
  if (node.inputs.size() > 3) scores = net_.binary(BinaryKind::Add, scores, operand(node, 3));
  const TensorId shares = net_.add(OpType::Softmax, {scores}, schema::AxisT{.axis = -1});
  return net_.transpose(multiply(shares, by_head(2, {1, 0, 2})), {1, 0, 2});
}

TensorId GraphWriter::spell(const op::Attention& attention, const Node& node) {
  const int mask = graph_.find_input(options_.attention_mask);
  if (!attention.appends || !attention.sinks.empty() || attention.cap > 0)
    throw no_spelling("this form of Attention");
  if (mask < 0 || node.inputs.size() > 3) return attend_plainly(attention, node);
  const auto size = static_cast<float>(shape(node.inputs[0])[2].constant());
  if (std::abs(attention.scale * attention.scale * size - 1) > 1e-5F) {
    throw no_spelling("Attention with a scale of its own");
  }
  schema::AttentionT parameters;
  parameters.kv_cache = attention.cache >= 0;
  const TensorId result = net_.add(OpType::Attention,
                                   {batched(node.inputs[0]), batched(node.inputs[1]),
                                    batched(node.inputs[2]), tensors_[graph_.inputs[mask].value]},
                                   std::move(parameters));
  return reshape(result, shape(node.outputs[0]));
}

TensorId GraphWriter::spell(const op::LinearAttention& delta, const Node& node) {
  const int32_t taps = NetWriter::narrow(delta.taps);
  const int32_t channels = NetWriter::narrow(std::ssize(delta.filter) / taps);
  const TensorId result =
      net_.add(OpType::LinearAttention,
               {net_.transpose(batched(node.inputs[0]), {0, 2, 1}), batched(node.inputs[1]),
                batched(node.inputs[2]), net_.floats(delta.filter, {channels, 1, taps})},
               schema::LinearAttentionT{.kind = "gated_delta_rule",
                                        .key_heads = NetWriter::narrow(delta.key_heads),
                                        .value_heads = NetWriter::narrow(delta.value_heads),
                                        .key_size = NetWriter::narrow(delta.key_size),
                                        .value_size = NetWriter::narrow(delta.value_size),
                                        .normalise = delta.normalise});
  return reshape(result, shape(node.outputs[0]));
}

// MNN has it as a kind of LinearAttention, which reads no decay and no strength of update.
TensorId GraphWriter::spell(const op::ShortConv& conv, const Node& node) {
  const int32_t channels = NetWriter::narrow(conv.channels());
  const TensorId unread = net_.floats({0}, {1, 1, 1});
  const TensorId result =
      net_.add(OpType::LinearAttention,
               {net_.transpose(batched(node.inputs[0]), {0, 2, 1}), unread, unread,
                net_.floats(conv.filter, {channels, 1, NetWriter::narrow(conv.taps)})},
               schema::LinearAttentionT{.kind = "short_conv",
                                        .key_heads = 1,
                                        .value_heads = 1,
                                        .key_size = channels,
                                        .value_size = channels});
  return reshape(result, shape(node.outputs[0]));
}

}  // namespace minnow::mnn
