#include "models/tiny_image_model.h"

#include <fmt/format.h>

#include <cmath>
#include <optional>
#include <random>

#include "base/files.h"
#include "formats/mnn/write_net.h"
#include "formats/mnn/write_weights.h"
#include "models/tiny_tokenizer.h"

namespace minnow::test {
namespace {

namespace fs = std::filesystem;
namespace schema = mnn::schema;
using mnn::TensorId;
using schema::BinaryKind;
using schema::Format;
using schema::OpType;
using schema::UnaryKind;

constexpr int kImageHeads = 2;
constexpr int kImageHeadSize = 128;
constexpr int kImageWidth = 32;
constexpr int kImageLatents = 64;
constexpr int kImageVocabulary = 320;
constexpr int kDecoderWidth = 8;

// The layers that the three networks share, in the primitive ops that exporters write.
class ImageNet : public mnn::NetWriter {
 public:
  ImageNet(const fs::path& path, const TinyImageModel& model)
      : path_(path), model_(model), random_(model.seed), weights_(path.string() + ".weight") {}

  void finish(TensorId output, const std::string& name) {
    mark_output(output, name);
    weights_.commit();
    save(path_);
  }

  TensorId input(const std::string& name, std::vector<int32_t> dims,
                 schema::DataType type = schema::DataType::Float) {
    const TensorId x =
        add(OpType::Input, {},
            schema::InputT{.dims = std::move(dims), .data_type = type, .format = Format::NCHW});
    rename(x, name);
    return x;
  }

  std::vector<float> uniform(int count, float reach) {
    std::vector<float> values(count);
    for (float& value : values) value = (static_cast<float>(random_() >> 8) * 0x1p-23F - 1) * reach;
    return values;
  }

  TensorId number(float value) { return floats({value}, {}); }
  TensorId sum(TensorId a, TensorId b) { return binary(BinaryKind::Add, a, b); }
  TensorId times(TensorId a, TensorId b) { return binary(BinaryKind::Mul, a, b); }
  TensorId part(TensorId x, int axis, int start, int end) {
    return slice(x, axis, single(start), single(end));
  }
  TensorId extents(TensorId x) { return add(OpType::Shape, {x}); }
  TensorId expand(TensorId x, const std::vector<int32_t>& shape) {
    return add(OpType::BroadcastTo, {x, ints(shape, {narrow(std::ssize(shape))})});
  }
  TensorId clamp(TensorId x, float low, float high) {
    return add(OpType::ReLU6, {x}, schema::ClampT{.low = low, .high = high});
  }
  TensorId narrowed(TensorId x) {
    if (!model_.clips) return x;
    return add(OpType::Cast, {clamp(x, -65504, 65504)},
               schema::CastT{.to = schema::DataType::Float});
  }
  TensorId norm(TensorId x, bool rms) {
    return add(OpType::LayerNorm, {x},
               schema::LayerNormT{.axis = {-1}, .epsilon = 1e-6F, .rms = rms});
  }

  TensorId convolve(TensorId x, int in, int out, int side) {
    const int columns = in * side * side;
    const Matrix matrix = Matrix::from_floats(
        "", out, columns, uniform(out * columns, std::sqrt(3.0F / static_cast<float>(columns))));
    schema::ConvolutionT layer;
    layer.common = std::make_unique<schema::ConvCommonT>();
    layer.common->kernel_x = layer.common->kernel_y = side;
    layer.common->pad_x = layer.common->pad_y = side / 2;
    layer.common->input_count = in;
    layer.common->output_count = out;
    layer.external = weights_.add_matrix(matrix, uniform(out, 0.05F), false).external;
    const TensorId packed = convert(x, Format::NCHW, Format::NC4HW4);
    return convert(add(OpType::Convolution, {packed}, std::move(layer)), Format::NC4HW4,
                   Format::NCHW);
  }

  // [1, rows, in] to [1, rows, out].
  TensorId linear(TensorId x, int in, int out) {
    return reshape(convolve(reshape(x, {-1, in, 1, 1}), in, out, 1), {1, -1, out});
  }

  TensorId gated_layers(TensorId x) {
    const TensorId gate = unary(UnaryKind::Silu, linear(x, kImageWidth, 2 * kImageWidth));
    return linear(times(gate, linear(x, kImageWidth, 2 * kImageWidth)), 2 * kImageWidth,
                  kImageWidth);
  }

  // [1, rows, width] to [1, heads, rows, head size].
  TensorId heads(TensorId x) {
    x = linear(x, kImageWidth, kImageHeads * kImageHeadSize);
    return transpose(norm(reshape(x, {1, -1, kImageHeads, kImageHeadSize}), true), {0, 2, 1, 3});
  }

  TensorId attend(TensorId q, TensorId k, TensorId v, std::optional<TensorId> mask) {
    TensorId scores = add(OpType::MatMul, {q, transpose(k, {0, 1, 3, 2})}, schema::MatMulT{});
    scores = times(scores, number(0.125F));
    if (mask) {
      mask = narrowed(*mask);
      scores = sum(scores, model_.mask_per_head ? expand(*mask, {1, kImageHeads, 1, 1}) : *mask);
    }
    TensorId weights = add(OpType::Softmax, {scores}, schema::AxisT{.axis = -1});
    if (model_.guards_softmax) {
      weights =
          add(OpType::Select, {binary(BinaryKind::NotEqual, weights, weights), number(0), weights});
    }
    return add(OpType::MatMul, {weights, v}, schema::MatMulT{});
  }

  // `rotate` applies the positions to [1, heads, rows, head size].
  template <typename Rotate>
  TensorId self_attention(TensorId x, TensorId mask, const Rotate& rotate) {
    const TensorId q = rotate(heads(x));
    const TensorId k = rotate(heads(x));
    const TensorId mixed = transpose(attend(q, k, heads(x), mask), {0, 2, 1, 3});
    return linear(mixed, kImageHeads * kImageHeadSize, kImageWidth);
  }

 private:
  fs::path path_;
  TinyImageModel model_;
  std::mt19937 random_;
  mnn::WeightWriter weights_;
};

void write_text_encoder(const fs::path& folder, const TinyImageModel& model) {
  ImageNet n(folder / "text_encoder.mnn", model);
  const TensorId ids = n.input("input_ids", {1, -1}, schema::DataType::Int32);
  const TensorId cos = n.input("cos", {1, kImageHeadSize});
  const TensorId sin = n.input("sin", {1, kImageHeadSize});
  const TensorId mask = n.input("attn_bias", {1, 1, -1, -1});
  const TensorId table =
      n.floats(n.uniform(kImageVocabulary * kImageWidth, 1), {kImageVocabulary, kImageWidth});
  TensorId x = n.add(OpType::GatherV2, {table, ids, n.ints({0}, {})});
  const auto rotate = [&](TensorId head) {
    const TensorId upper = n.unary(UnaryKind::Neg, n.part(head, 3, 64, 128));
    const TensorId turned = n.times(n.concat({upper, n.part(head, 3, 0, 64)}, 3), sin);
    return n.sum(n.times(head, cos), turned);
  };
  x = n.sum(x, n.self_attention(n.norm(x, true), mask, rotate));
  n.finish(n.narrowed(n.sum(x, n.gated_layers(n.norm(x, true)))), "hidden");
}

TensorId rotate_pairs(ImageNet& n, TensorId head, TensorId cos, TensorId sin,
                      TinyImageModel::Rotation spelling) {
  const Shape whole{1, kImageHeads, -1, kImageHeadSize};
  const TensorId pairs = n.reshape(head, {1, kImageHeads, -1, 64, 2});
  const TensorId even = n.part(pairs, 4, 0, 1);
  const TensorId odd = n.part(pairs, 4, 1, 2);
  cos = n.reshape(cos, {-1, 64, 1});
  sin = n.reshape(sin, {-1, 64, 1});
  if (spelling == TinyImageModel::Rotation::kPartners) {
    const auto repeated = [&](TensorId table) {
      return n.reshape(n.expand(table, {2}), {-1, kImageHeadSize});
    };
    const TensorId partners = n.reshape(n.concat({n.unary(UnaryKind::Neg, odd), even}, 4), whole);
    return n.sum(n.times(head, repeated(cos)), n.times(partners, repeated(sin)));
  }
  if (spelling == TinyImageModel::Rotation::kMatrices) {
    const TensorId first = n.times(n.concat({cos, sin}, 2), even);
    const TensorId second = n.times(n.concat({n.unary(UnaryKind::Neg, sin), cos}, 2), odd);
    return n.reshape(n.sum(first, second), whole);
  }
  const TensorId real = n.binary(BinaryKind::Sub, n.times(even, cos), n.times(odd, sin));
  return n.reshape(n.concat({real, n.sum(n.times(even, sin), n.times(odd, cos))}, 4), whole);
}

// For each row, 1 + a scale that follows the noise level on the picture's rows only.
TensorId modulation(ImageNet& n, TensorId level, TensorId is_picture, bool text_sees_level) {
  const TensorId levels = n.concat({level, text_sees_level ? level : n.floats({0}, {1})}, 0);
  const TensorId angles = n.times(n.reshape(levels, {2, 1}), n.floats(n.uniform(8, 6), {8}));
  const TensorId scales =
      n.unary(UnaryKind::Tanh, n.linear(n.unary(UnaryKind::Cos, angles), 8, kImageWidth));
  const TensorId is_text = n.binary(BinaryKind::Sub, n.number(1), is_picture);
  const TensorId picked = n.sum(n.times(n.part(scales, 1, 0, 1), is_picture),
                                n.times(n.part(scales, 1, 1, 2), is_text));
  return n.sum(picked, n.number(1));
}

void write_transformer(const fs::path& folder, const TinyImageModel& model) {
  ImageNet n(folder / "dit.mnn", model);
  const TensorId latents = n.input("lat_joint", {1, -1, kImageLatents});
  const TensorId text = n.input("txt_joint", {1, -1, kTinyImageTextWidth});
  const TensorId level = n.input("timestep", {1});
  const TensorId is_picture = n.input("target_mask", {1, -1, 1});
  const TensorId cos = n.input("cos", {1, 64});
  const TensorId sin = n.input("sin", {1, 64});
  const TensorId mask = n.input("attn_bias", {1, 1, -1, -1});
  const TensorId scale = modulation(n, level, is_picture, model.text_sees_level);
  const auto modulated = [&](TensorId x) { return n.times(n.norm(x, false), scale); };
  const auto rotate = [&](TensorId head) {
    return rotate_pairs(n, head, cos, sin, model.rotation);
  };

  TensorId x = n.linear(latents, kImageLatents, kImageWidth);
  x = n.sum(x, n.linear(n.norm(text, true), kTinyImageTextWidth, kImageWidth));
  for (int block = 0; block < model.blocks; ++block) {
    x = n.sum(x, n.self_attention(modulated(x), mask, rotate));
    x = n.narrowed(n.sum(x, n.gated_layers(modulated(x))));
  }
  n.finish(n.linear(modulated(x), kImageWidth, kImageLatents), "sample");
}

TensorId double_size(ImageNet& n, TensorId x, TinyImageModel::Upsampling spelling) {
  if (spelling == TinyImageModel::Upsampling::kBroadcast) {
    const TensorId spread = n.add(OpType::Unsqueeze, {x}, schema::SqueezeT{.axes = {3, 5}});
    return n.add(OpType::Reshape,
                 {n.expand(spread, {2, 1, 2}), n.times(n.extents(x), n.ints({1, 1, 2, 2}, {4}))},
                 schema::ReshapeT{});
  }
  schema::InterpT resize{.width_scale = 2, .height_scale = 2};
  resize.kind = schema::ResizeKind::NearestFloor;
  resize.grid = schema::ResizeGrid::Asymmetric;
  if (spelling == TinyImageModel::Upsampling::kHalfPixelInterp) {
    resize.kind = schema::ResizeKind::NearestRound;
    resize.grid = schema::ResizeGrid::HalfPixel;
  }
  return n.convert(n.add(OpType::Interp, {n.convert(x, Format::NCHW, Format::NC4HW4)}, resize),
                   Format::NC4HW4, Format::NCHW);
}

void write_decoder(const fs::path& folder, const TinyImageModel& model) {
  ImageNet n(folder / "vae_decoder.mnn", model);
  const auto activated = [&](TensorId x) {
    const TensorId squares = n.add(OpType::Reduction, {n.unary(UnaryKind::Square, x)},
                                   schema::ReductionT{.axes = {1}, .keep_dims = true});
    const TensorId length = n.clamp(n.unary(UnaryKind::Sqrt, squares), 1e-12F, 3e38F);
    return n.unary(UnaryKind::Silu,
                   n.times(n.binary(BinaryKind::RealDiv, x, length), n.number(2.5F)));
  };
  TensorId x = n.input("latents", {1, kImageLatents, -1, -1});
  x = n.convolve(x, kImageLatents, kDecoderWidth, 3);
  const TensorId pixels =
      n.transpose(n.reshape(activated(x), {1, 1, kDecoderWidth, -1}), {0, 1, 3, 2});
  const TensorId mixed = n.transpose(n.attend(pixels, pixels, pixels, {}), {0, 1, 3, 2});
  x = n.sum(x, n.add(OpType::Reshape, {mixed, n.extents(x)}, schema::ReshapeT{}));
  for (int stage = 0; stage < 4; ++stage) {
    x = n.sum(x, n.convolve(activated(x), kDecoderWidth, kDecoderWidth, 3));
    x = n.convolve(double_size(n, x, model.upsampling), kDecoderWidth, kDecoderWidth, 3);
  }
  n.finish(n.clamp(n.convolve(activated(x), kDecoderWidth, 4, 3), -1, 1), "image");
  write_file(folder / "vae_config.json",
             fmt::format(R"({{"latents_mean": [{}], "latents_std": [{}]}})",
                         fmt::join(n.uniform(kImageLatents, 1), ", "),
                         fmt::join(std::vector(kImageLatents, 1.5F), ", ")));
}

}  // namespace

fs::path write_tiny_image_bundle(const fs::path& folder, const TinyImageModel& model) {
  static_assert(kTinyImageTextWidth == kImageWidth);
  make_folders(folder);
  write_tiny_tokenizer(folder, "qwen3");
  fs::remove(folder / "tokenizer_config.json");
  write_text_encoder(folder, model);
  write_transformer(folder, model);
  write_decoder(folder, model);
  return folder;
}

}  // namespace minnow::test
