// Shape rules of the products, the picture ops and the transformer ops.

#include <algorithm>
#include <cmath>

#include "base/checked.h"
#include "graph/axes.h"
#include "graph/builder.h"
#include "graph/folding.h"
#include "graph/projection.h"

namespace minnow {
namespace {

void check_window(const Window& window) {
  constexpr int64_t kLongest = 1 << 20;
  for (const auto& pair : {window.kernel, window.stride, window.dilation}) {
    if (std::min(pair[0], pair[1]) < 1 || std::max(pair[0], pair[1]) > kLongest) {
      throw Error(ErrorCode::kBadModel, "a window has a size, stride or dilation of {} x {}",
                  pair[0], pair[1]);
    }
  }
}

int64_t reach(const Window& window, int axis) {
  return (window.kernel[axis] - 1) * window.dilation[axis] + 1;
}

bool is_pointwise(const Window& window) {
  const std::array<int64_t, 2> one{1, 1};
  const std::array<Dim, 2> none{};
  return window.kernel == one && window.stride == one && window.pad_before == none &&
         window.pad_after == none;
}

void check_heads(int64_t heads, int64_t shared_heads) {
  if (shared_heads < 1 || heads < shared_heads || heads % shared_heads != 0) {
    throw Error(ErrorCode::kBadModel, "{} heads cannot share {} key heads", heads, shared_heads);
  }
}

}  // namespace

ValueId GraphBuilder::linear(ValueId x, Projection projection) {
  require_type(x, DType::kF32, "the input of a linear layer");
  const Matrix& weight = *projection.weight;
  check_projection(projection, weight.rows);
  if (extent(x, -1) != weight.columns) {
    require_equal(extent(x, -1), weight.columns,
                  fmt::format("the width of the input of '{}'", weight.name));
  }
  Shape result = shape(x);
  result.back() = weight.rows;
  op::Linear options;
  options.parts.push_back(std::move(projection));
  return emit(std::move(options), {x}, DType::kF32, std::move(result));
}

ValueId GraphBuilder::matmul(ValueId a, ValueId b) {
  const int full_rank = std::max(rank(a), rank(b));
  for (ValueId* operand : {&a, &b}) {
    require_type(*operand, DType::kF32, "an operand of a matrix product");
    require_rank(*operand, 2, kMaxRank, "an operand of a matrix product");
    *operand = reshape(*operand, with_rank(shape(*operand), full_rank));
  }
  const Shape left = shape(a);
  const Shape right = shape(b);
  Shape result = broadcast_shapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  result.insert(result.end(), {extent(a, -2), extent(b, -1)});
  require_equal(extent(a, -1), extent(b, -2), "the inner size of a matrix product");
  return emit(op::MatMul{}, {a, b}, DType::kF32, std::move(result));
}

Shape GraphBuilder::windowed_shape(ValueId x, const Window& window, const Dim& channels) {
  Shape result = shape(x);
  for (const int axis : {0, 1}) {
    const Dim padded = window.pad_before[axis] + result[axis + 1] + window.pad_after[axis];
    result[axis + 1] = floor_div(padded - reach(window, axis), window.stride[axis]) + 1;
  }
  result[3] = channels;
  return result;
}

ValueId GraphBuilder::conv2d(ValueId x, op::Conv2d options) {
  require_type(x, DType::kF32, "the input of a convolution");
  require_rank(x, 4, 4, "the input of a convolution");
  const Window& window = options.window;
  check_window(window);
  if (!options.transposed && options.groups == 1 && is_pointwise(window)) {
    return linear(x, std::move(options.filter));
  }
  const Matrix& weight = *options.filter.weight;
  const int64_t taps = window.kernel[0] * window.kernel[1];
  if (options.groups < 1 || weight.rows % options.groups != 0 || weight.columns % taps != 0) {
    throw Error(ErrorCode::kBadModel, "the {} x {} filter '{}' does not fit {} groups and {} taps",
                weight.rows, weight.columns, weight.name, options.groups, taps);
  }
  const int64_t grouped = checked_mul(weight.columns / taps, options.groups);
  const int64_t outputs = options.transposed ? grouped : weight.rows;
  check_projection(options.filter, outputs);
  require_equal(extent(x, 3), options.transposed ? weight.rows : grouped,
                "the number of a convolution's input channels");
  Shape result = windowed_shape(x, window, outputs);
  for (int axis = 0; options.transposed && axis < 2; ++axis) {
    result[axis + 1] = (extent(x, axis + 1) - 1) * window.stride[axis] + reach(window, axis) -
                       window.pad_before[axis] - window.pad_after[axis];
  }
  return emit(std::move(options), {x}, DType::kF32, std::move(result));
}

ValueId GraphBuilder::unfold(ValueId x, const Window& window) {
  require_rank(x, 4, 4, "a picture to unfold");
  check_window(window);
  const Dim width = extent(x, 3) * window.kernel[0] * window.kernel[1];
  return emit(op::Unfold{window}, {x}, type(x), windowed_shape(x, window, width));
}

ValueId GraphBuilder::pool(ValueId x, const op::Pool& options) {
  require_type(x, DType::kF32, "a picture to pool");
  require_rank(x, 4, 4, "a picture to pool");
  check_window(options.window);
  return emit(options, {x}, DType::kF32, windowed_shape(x, options.window, extent(x, 3)));
}

ValueId GraphBuilder::resize(ValueId x, const Dim& height, const Dim& width, op::Resize options) {
  require_type(x, DType::kF32, "a picture to resize");
  require_rank(x, 4, 4, "a picture to resize");
  return emit(options, {x}, DType::kF32, {extent(x, 0), height, width, extent(x, 3)});
}

ValueId GraphBuilder::rope(ValueId x, ValueId cos, ValueId sin, op::Rope options) {
  for (const ValueId operand : {x, cos, sin}) require_type(operand, DType::kF32, "RoPE's input");
  require_rank(x, 3, 3, "the input of RoPE");
  const int64_t rotated = extent(cos, -1).constant();
  if (rotated < 2 || rotated % 2 != 0 || rotated > extent(x, 2).constant()) {
    throw Error(ErrorCode::kBadModel, "RoPE cannot rotate {} of {} channels", rotated,
                extent(x, 2).to_string());
  }
  require_shape(cos, {extent(x, 0), rotated}, "the cosines");
  require_shape(sin, {extent(x, 0), rotated}, "the sines");
  return emit(options, {x, cos, sin}, DType::kF32, shape(x));
}

ValueId GraphBuilder::attention(ValueId q, ValueId k, ValueId v, op::Attention options,
                                ValueId mask) {
  std::vector<ValueId> inputs{q, k, v};
  for (const ValueId operand : inputs) {
    require_type(operand, DType::kF32, "an input of attention");
    require_rank(operand, 3, 3, "an input of attention");
    if (extent(operand, 2).constant() < 1) throw Error(ErrorCode::kBadModel, "a head is empty");
  }
  const Dim rows = extent(q, 0);
  const int64_t heads = extent(q, 1).constant();
  check_heads(heads, extent(k, 1).constant());
  if (const auto rule = mask == kNoValue ? std::nullopt : known_mask(mask)) {
    options.rule = *rule;
  } else if (mask != kNoValue) {
    require_type(mask, DType::kF32, "attention's mask");
    inputs.push_back(reshape(mask, {rows, extent(k, 0)}));
  }
  if (options.cache >= 0 &&
      (inputs.size() > 3 || !options.rule.causal || options.rule.causal_rows)) {
    throw Error(ErrorCode::kUnsupported, "attention with a cache must have a plain causal mask");
  }
  if (!options.sinks.empty())
    require_equal(std::ssize(options.sinks), heads, "the number of sinks");
  if (options.cache >= 0) require_equal(extent(k, 0), rows, "the number of new keys");
  require_equal(extent(k, 2), extent(q, 2), "the size of a key");
  require_shape(v, {extent(k, 0), extent(k, 1), extent(v, 2)}, "the values");
  if (options.scale == 0)
    options.scale = static_cast<float>(1 / std::sqrt(extent(q, 2).constant()));
  return emit(std::move(options), std::move(inputs), DType::kF32, {rows, heads, extent(v, 2)});
}

ValueId GraphBuilder::linear_attention(ValueId qkv, ValueId log_decay, ValueId beta,
                                       op::LinearAttention options) {
  for (const ValueId operand : {qkv, log_decay, beta}) {
    require_type(operand, DType::kF32, "an input of linear attention");
  }
  check_heads(options.value_heads, options.key_heads);
  if (std::min({options.key_size, options.value_size, options.taps}) < 1) {
    throw Error(ErrorCode::kBadModel, "linear attention has an empty head or filter");
  }
  const Dim channels =
      Dim(options.key_heads) * options.key_size * 2 + Dim(options.value_heads) * options.value_size;
  const Dim rows = extent(qkv, 0);
  require_equal(std::ssize(options.filter), channels * options.taps,
                "the size of linear attention's filter");
  require_shape(qkv, {rows, channels}, "the queries, keys and values");
  require_shape(log_decay, {rows, options.value_heads}, "the decays");
  require_shape(beta, {rows, options.value_heads}, "the update strengths");
  Shape result{rows, options.value_heads, options.value_size};
  return emit(std::move(options), {qkv, log_decay, beta}, DType::kF32, std::move(result));
}

ValueId GraphBuilder::short_conv(ValueId x, op::ShortConv options) {
  require_type(x, DType::kF32, "the input of a short convolution");
  if (options.taps < 1 || options.filter.empty() ||
      std::ssize(options.filter) % options.taps != 0) {
    throw Error(ErrorCode::kBadModel, "a short convolution cannot have {} weights in {} taps",
                options.filter.size(), options.taps);
  }
  const Dim rows = extent(x, 0);
  const int64_t channels = options.channels();
  require_shape(x, {rows, 3 * channels}, "the input of a short convolution");
  return emit(std::move(options), {x}, DType::kF32, {rows, channels});
}

}  // namespace minnow
