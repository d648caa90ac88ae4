// Convolutions, which are also how MNN spells a linear layer.

#include <tuple>

#include "base/checked.h"
#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"
#include "formats/mnn/stored_data.h"

namespace minnow::mnn {
namespace {

using schema::ConvCommon;
using schema::ConvPadding;
using schema::OpType;

const ConvCommon& common_of(const schema::Convolution& convolution) {
  if (convolution.common() == nullptr) throw Error(ErrorCode::kBadModel, "it has no kernel size");
  return *convolution.common();
}

bool is_transposed(const OpContext& c) {
  return c.op.type() == OpType::Deconvolution || c.op.type() == OpType::DeconvolutionDepthwise;
}

bool has_weight_input(const OpContext& c) {
  return c.op.type() != OpType::FusedLinear && c.op.type() != OpType::Im2Col && c.has_input(1);
}

void set_explicit_padding(Window& window, const ConvCommon& common) {
  std::vector<int> pads = copy_of(common.pads());
  if (pads.empty()) pads = {common.pad_y(), common.pad_x(), common.pad_y(), common.pad_x()};
  if (pads.size() != 4) throw Error(ErrorCode::kBadModel, "it has {} pads, not 4", pads.size());
  window.pad_before = {pads[0], pads[1]};
  window.pad_after = {pads[2], pads[3]};
}

void set_same_padding(Window& window, const Shape& picture, bool transposed) {
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t span = (window.kernel[axis] - 1) * window.dilation[axis] + 1;
    if (transposed) {
      const int64_t excess = span - window.stride[axis];
      window.pad_before[axis] = excess / 2;
      window.pad_after[axis] = excess - excess / 2;
    } else {
      std::tie(window.pad_before[axis], window.pad_after[axis]) =
          same_padding(picture[1 + axis], span, window.stride[axis]);
    }
  }
}

Window read_window(const OpContext& c, const ConvCommon& common, ValueId picture) {
  Window window{
      .kernel = {positive(common.kernel_y(), "kernel"), positive(common.kernel_x(), "kernel")},
      .stride = {positive(common.stride_y(), "stride"), positive(common.stride_x(), "stride")},
      .dilation = {positive(common.dilate_y(), "dilation"),
                   positive(common.dilate_x(), "dilation")}};
  if (has_weight_input(c)) {
    const Shape weights = shape_of_rank(c.builder, c.input(1), 4);
    window.kernel = {weights[2].constant(), weights[3].constant()};
  }
  switch (common.pad_mode()) {
    case ConvPadding::Same:
      set_same_padding(window, c.builder.shape(picture), is_transposed(c));
      return window;
    case ConvPadding::Explicit: set_explicit_padding(window, common); break;
    case ConvPadding::Valid: break;
    default: throw unsupported_kind("padding mode", common.pad_mode());
  }
  const std::vector<int> extension = copy_of(common.out_pads());
  if (is_transposed(c) && extension.size() >= 2) {
    for (int axis = 0; axis < 2; ++axis) {
      window.pad_after[axis] = window.pad_after[axis] - extension[axis];
    }
  }
  return window;
}

Projection stored_filter(const OpContext& c, const schema::Convolution& convolution,
                         const op::Conv2d& options) {
  const StoredFilter filter(c.importer.file(), convolution, std::string(text_of(c.op.name())));
  const int64_t outputs = positive(common_of(convolution).output_count(), "output count");
  if (!options.transposed) return filter.with_rows(outputs);
  const int64_t taps = options.window.kernel[0] * options.window.kernel[1];
  const int64_t columns = checked_mul(positive(outputs / options.groups, "group size"), taps);
  return filter.with_rows(filter.size() / columns);
}

// For weights that the graph computes: the windows' elements times the weights.
ValueId convolve_with_input(const OpContext& c, ValueId picture, const op::Conv2d& options) {
  if (options.transposed || options.groups != 1) {
    throw Error(ErrorCode::kUnsupported,
                "computed weights are not supported in a grouped or transposed convolution");
  }
  GraphBuilder& builder = c.builder;
  const ValueId rows = builder.reshape(c.input(1), {builder.extent(c.input(1), 0), -1});
  const ValueId windows = builder.unfold(picture, options.window);
  return builder.matmul(windows, builder.transpose(rows, {1, 0}));
}

ValueId convolve_picture(const OpContext& c, const schema::Convolution& convolution,
                         ValueId picture) {
  const ConvCommon& common = common_of(convolution);
  if (common.has_output_shape()) {
    throw Error(ErrorCode::kUnsupported, "an output shape given as an input is not supported");
  }
  const bool depthwise =
      c.op.type() == OpType::ConvolutionDepthwise || c.op.type() == OpType::DeconvolutionDepthwise;
  op::Conv2d options{
      .window = read_window(c, common, picture),
      .groups = positive(depthwise ? common.output_count() : common.group(), "group"),
      .transposed = is_transposed(c)};
  if (!has_weight_input(c)) {
    options.filter = stored_filter(c, convolution, options);
    return c.builder.conv2d(picture, std::move(options));
  }
  ValueId y = kNoValue;
  if (auto weights = c.builder.graph().constant_floats(c.input(1))) {
    const int64_t rows = positive(c.builder.extent(c.input(1), 0).constant(), "weight count");
    const int64_t columns = std::ssize(*weights) / rows;
    options.filter.weight = std::make_shared<const Matrix>(
        Matrix::from_floats(std::string(text_of(c.op.name())), rows, columns, std::move(*weights)));
    y = c.builder.conv2d(picture, std::move(options));
  } else {
    y = convolve_with_input(c, picture, options);
  }
  return c.has_input(2) ? c.builder.add(y, c.builder.reshape(c.input(2), {-1})) : y;
}

void lower_convolution(OpContext& c) {
  c.add_output(apply_convolution(c, c.parameters<schema::Convolution>(), c.operand()));
}

// To [channels * y * x, batch * out height * out width].
void lower_im2col(OpContext& c) {
  GraphBuilder& builder = c.builder;
  const ValueId picture = to_picture(builder, c.operand());
  const ConvCommon& common = common_of(c.parameters<schema::Convolution>());
  const ValueId windows = builder.unfold(picture, read_window(c, common, picture));
  const Shape shape = builder.shape(windows);
  const ValueId rows = builder.reshape(windows, {product(std::span(shape).first(3)), shape[3]});
  c.add_output(builder.transpose(rows, {1, 0}));
}

}  // namespace

ValueId apply_convolution(const OpContext& context, const schema::Convolution& convolution,
                          Operand x) {
  GraphBuilder& builder = context.builder;
  ValueId y = convolve_picture(context, convolution, to_picture(builder, x));
  if (common_of(convolution).relu6()) {
    y = clamp(builder, y, 0, 6);
  } else if (common_of(convolution).relu()) {
    y = relu(builder, y);
  }
  return from_picture(builder, y, x);
}

Lowering find_convolution_op(OpType type) {
  switch (type) {
    case OpType::Convolution:
    case OpType::ConvolutionDepthwise:
    case OpType::Deconvolution:
    case OpType::DeconvolutionDepthwise: return lower_convolution;
    case OpType::Im2Col: return lower_im2col;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
