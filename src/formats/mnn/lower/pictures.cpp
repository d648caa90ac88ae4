// Pooling, resizing, and trading channels for space.

#include <array>
#include <cmath>
#include <tuple>

#include "formats/mnn/lower/idioms.h"
#include "formats/mnn/lower/lowering.h"

namespace minnow::mnn {
namespace {

using schema::ConvPadding;
using Size = std::array<Dim, 2>;  // Height and width.

Window pool_window(const schema::Pool& table, const Shape& picture) {
  Window window{
      .kernel = {positive(table.kernel_y(), "kernel"), positive(table.kernel_x(), "kernel")},
      .stride = {positive(table.stride_y(), "stride"), positive(table.stride_x(), "stride")}};
  if (table.pad_mode() == ConvPadding::Same) {
    for (int axis = 0; axis < 2; ++axis) {
      std::tie(window.pad_before[axis], window.pad_after[axis]) =
          same_padding(picture[1 + axis], window.kernel[axis], window.stride[axis]);
    }
  } else if (table.pad_mode() == ConvPadding::Explicit) {
    std::vector<int> pads = copy_of(table.pads());
    if (pads.size() == 2) pads = {pads[0], 0, pads[1], 0};
    if (pads.size() != 4) pads = {table.pad_y(), table.pad_x(), table.pad_y(), table.pad_x()};
    window.pad_before = {pads[0], pads[1]};
    window.pad_after = {pads[2], pads[3]};
  }
  return window;
}

// How far the last window reaches beyond the padding, when the result's size is rounded up or the
// window is larger than the picture.
Size pool_overhang(const schema::Pool& table, const Window& window, const Shape& picture) {
  Size overhang;
  for (int axis = 0; axis < 2; ++axis) {
    const Dim spare =
        picture[1 + axis] + window.pad_before[axis] + window.pad_after[axis] - window.kernel[axis];
    overhang[axis] = max(0 - spare, 0);
    if (table.round_up() && table.pad_mode() == ConvPadding::Explicit) {
      overhang[axis] = overhang[axis] + floor_mod(0 - max(spare, 0), window.stride[axis]);
    }
  }
  return overhang;
}

bool counts_padding(const schema::Pool& table) {
  if (table.kind() != schema::PoolKind::Mean) return false;
  if (table.count() != schema::PoolCount::Default) {
    return table.count() == schema::PoolCount::WithPadding;
  }
  return table.pad_mode() == ConvPadding::Explicit && table.pads() == nullptr;
}

ValueId pool_picture(GraphBuilder& builder, const schema::Pool& table, ValueId picture) {
  const ReduceFn fn = table.kind() == schema::PoolKind::Max ? ReduceFn::kMax : ReduceFn::kMean;
  if (table.is_global()) return builder.reduce(fn, builder.reduce(fn, picture, 2), 1);
  op::Pool options{fn, pool_window(table, builder.shape(picture)), counts_padding(table)};
  Window& window = options.window;
  const Size overhang = pool_overhang(table, window, builder.shape(picture));
  // A mean never counts the overhang, so padding that it does count becomes part of the picture.
  if (options.count_padding && overhang != Size{}) {
    picture = builder.pad(picture, {0, window.pad_before[0], window.pad_before[1], 0},
                          {0, window.pad_after[0], window.pad_after[1], 0}, PadMode::kConstant,
                          builder.scalar(0));
    window.pad_before = window.pad_after = {};
    options.count_padding = false;
  }
  for (int axis = 0; axis < 2; ++axis) {
    window.pad_after[axis] = window.pad_after[axis] + overhang[axis];
  }
  return builder.pool(picture, options);
}

void lower_pool(OpContext& c) {
  const ValueId picture = to_picture(c.builder, c.operand());
  const ValueId pooled = pool_picture(c.builder, c.parameters<schema::Pool>(), picture);
  c.add_output(from_picture(c.builder, pooled, c.operand()));
}

// A scale as numerator and denominator.
std::pair<int64_t, int64_t> as_fraction(float scale) {
  constexpr int64_t kLargest = 1000;
  for (int64_t denominator = 1; denominator <= kLargest && scale <= kLargest; ++denominator) {
    const double numerator = std::round(double{scale} * denominator);
    if (numerator >= 1 && std::abs(numerator / denominator - scale) < 1e-6 * scale) {
      return {static_cast<int64_t>(numerator), denominator};
    }
  }
  throw Error(ErrorCode::kUnsupported, "resizing by a factor of {} is not supported", scale);
}

Dim scaled(const Dim& extent, float scale) {
  const auto [numerator, denominator] = as_fraction(scale);
  return floor_div(extent * numerator, denominator);
}

// Of the entries for all axes, those for height and width. `unchanged` has the entries for batch
// and channels that leave those axes alone.
template <typename T>
std::array<T, 2> spatial_entries(const OpContext& c, std::vector<T> entries,
                                 const std::array<T, 2>& unchanged) {
  if (entries.size() == 2) return {entries[0], entries[1]};
  if (std::ssize(entries) != c.builder.rank(c.input())) {
    throw Error(ErrorCode::kBadModel, "it has {} sizes for an input of rank {}", entries.size(),
                c.builder.rank(c.input()));
  }
  const bool channels_last = c.operand().format == schema::Format::NHWC;
  const auto channels = channels_last ? entries.end() - 1 : entries.begin() + 1;
  if (entries[0] != unchanged[0] || *channels != unchanged[1]) {
    throw Error(ErrorCode::kUnsupported, "only height and width can be resized");
  }
  entries.erase(channels);
  return {entries[1], entries.size() > 2 ? entries[2] : T{1}};
}

// With scales as an input, MNN samples at their reciprocals and not at the ratio of the sizes. The
// two agree if the scaled size is whole, which reshaping `picture` makes a requirement.
Size size_from_scales(const OpContext& c, ValueId& picture) {
  const std::vector<float> entries = c.constant_floats(1);
  const std::array<float, 2> scales = spatial_entries(c, entries, {1.0F, 1.0F});
  if (entries.size() == 2) return {truncate_to_int(scales[0]), truncate_to_int(scales[1])};
  Shape shape = c.builder.shape(picture);
  Size size;
  for (int axis = 0; axis < 2; ++axis) {
    const auto [numerator, denominator] = as_fraction(scales[axis]);
    const Dim units = floor_div(shape[1 + axis], denominator);
    shape[1 + axis] = units * denominator;
    size[axis] = units * numerator;
  }
  picture = c.builder.reshape(picture, std::move(shape));
  return size;
}

Size resized_size(const OpContext& c, const schema::Interp& table, ValueId& picture) {
  if (c.has_input(1)) {
    if (c.builder.type(c.input(1)) == DType::kF32) return size_from_scales(c, picture);
    const Shape shape = c.builder.shape(picture);
    const std::vector<Dim> sizes = c.extents(1);
    // Sizes that come from data cannot be compared at load.
    if (!c.builder.known_ints(c.input(1)) && sizes.size() == 4) {
      const int height = c.operand().format == schema::Format::NHWC ? 1 : 2;
      return {sizes[height], sizes[height + 1]};
    }
    return spatial_entries(c, sizes, {shape[0], shape[3]});
  }
  if (table.output_height() > 0 && table.output_width() > 0) {
    return {table.output_height(), table.output_width()};
  }
  return {scaled(c.builder.extent(picture, 1), table.height_scale()),
          scaled(c.builder.extent(picture, 2), table.width_scale())};
}

op::Resize::Filter resize_filter(schema::ResizeKind kind) {
  switch (kind) {
    case schema::ResizeKind::NearestFloor: return op::Resize::Filter::kNearestFloor;
    case schema::ResizeKind::NearestRound: return op::Resize::Filter::kNearestRound;
    case schema::ResizeKind::Bilinear: return op::Resize::Filter::kLinear;
    case schema::ResizeKind::Cubic: return op::Resize::Filter::kCubic;
    default: throw unsupported_kind("resize type", kind);
  }
}

op::Resize::Grid resize_grid(const schema::Interp& table) {
  using enum op::Resize::Grid;
  switch (table.grid()) {
    case schema::ResizeGrid::FromFlags:
      if (table.half_pixel() && table.kind() != schema::ResizeKind::NearestFloor) return kHalfPixel;
      return table.align_corners() ? kAlignCorners : kAsymmetric;
    case schema::ResizeGrid::AlignCorners: return kAlignCorners;
    case schema::ResizeGrid::HalfPixel:
    case schema::ResizeGrid::TorchHalfPixel: return kHalfPixel;
    case schema::ResizeGrid::Asymmetric: return kAsymmetric;
  }
  throw unsupported_kind("coordinate mode", table.grid());
}

void lower_interp(OpContext& c) {
  const auto& table = c.parameters<schema::Interp>();
  ValueId picture = to_picture(c.builder, c.operand());
  const Size size = resized_size(c, table, picture);
  for (int axis = 0; axis < 2; ++axis) {
    // In this mode a result of one pixel is the first pixel, not the middle one.
    if (table.grid() == schema::ResizeGrid::TorchHalfPixel && size[axis] == 1) {
      picture = c.builder.slice(picture, 1 + axis, 0, 1);
    }
  }
  const op::Resize options{resize_filter(table.kind()), resize_grid(table),
                           table.cubic_coefficient()};
  picture = c.builder.resize(picture, size[0], size[1], options);
  c.add_output(from_picture(c.builder, picture, c.operand()));
}

// Splits the axes as `split`, puts them in `order`, and joins them as `joined`.
void add_rearranged(OpContext& c, ValueId picture, Shape split, std::vector<int> order,
                    Shape joined) {
  picture = c.builder.transpose(c.builder.reshape(picture, std::move(split)), std::move(order));
  c.add_output(from_picture(c.builder, c.builder.reshape(picture, std::move(joined)), c.operand()));
}

void lower_depth_to_space(OpContext& c) {
  const auto& table = c.parameters<schema::DepthSpace>();
  const int64_t block = positive(table.block(), "block size");
  const ValueId picture = to_picture(c.builder, c.operand());
  const Shape in = c.builder.shape(picture);
  const Dim depth = floor_div(in[3], block * block);
  const Shape out{in[0], in[1] * block, in[2] * block, depth};
  if (table.order() == schema::BlockOrder::Crd) {
    add_rearranged(c, picture, {in[0], in[1], in[2], depth, block, block}, {0, 1, 4, 2, 5, 3}, out);
  } else {
    add_rearranged(c, picture, {in[0], in[1], in[2], block, block, depth}, {0, 1, 3, 2, 4, 5}, out);
  }
}

void lower_space_to_depth(OpContext& c) {
  const auto& table = c.parameters<schema::DepthSpace>();
  const int64_t block = positive(table.block(), "block size");
  const ValueId picture = to_picture(c.builder, c.operand());
  const Shape in = c.builder.shape(picture);
  const Shape out{in[0], floor_div(in[1], block), floor_div(in[2], block), in[3] * (block * block)};
  const bool crd = table.order() == schema::BlockOrder::Crd;
  add_rearranged(c, picture, {in[0], out[1], block, out[2], block, in[3]},
                 crd ? std::vector{0, 1, 3, 5, 2, 4} : std::vector{0, 1, 3, 2, 4, 5}, out);
}

}  // namespace

Lowering find_picture_op(schema::OpType type) {
  using enum schema::OpType;
  switch (type) {
    case Pooling: return lower_pool;
    case Interp: return lower_interp;
    case DepthToSpace: return lower_depth_to_space;
    case SpaceToDepth: return lower_space_to_depth;
    default: return nullptr;
  }
}

}  // namespace minnow::mnn
