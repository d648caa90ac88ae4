#include <algorithm>

#include "convert/diffusion/image_graphs.h"
#include "diffusion/bundle.h"
#include "graph/builder.h"

namespace minnow::convert {
namespace {

constexpr int kStages = 5;  // All but the last halve or double the sides.
constexpr int64_t kMostMultiple = 1024;
// The model divides by max(length, 1e-12); this is that as an RMS norm's epsilon.
constexpr float kEpsilon = 1e-24F;

void refuse_unsupported_vae(const load::Config& config) {
  config.require_size("z_dim", kLatentChannels);
  config.require_size("in_channels", kColours);
  config.require_size("out_channels", kColours);
  config.require_size("patch_size", 1);
  if (!config.flag("is_residual", true)) throw config.unsupported("is_residual");
  if (!config.numbers("attn_scales").empty()) throw config.unsupported("attn_scales");
  const std::vector<int64_t> multiples = config.integers("dim_mult");
  if (multiples.size() != kStages || std::ranges::min(multiples) < 1 ||
      std::ranges::max(multiples) > kMostMultiple) {
    throw config.unsupported("dim_mult");
  }
  if (config.flags("temperal_downsample").size() != kStages - 1) {
    throw config.unsupported("temperal_downsample");
  }
}

// The model descends from one for video. Given a single frame its convolutions are all flat, but
// its weightless shortcuts still spread over, or average, the frames that a stage would have had.
class VaeBuilder {
 public:
  explicit VaeBuilder(const load::Component& part)
      : part_(part),
        multiples_(part.config.integers("dim_mult")),
        halves_time_(part.config.flags("temperal_downsample")),
        blocks_(part.config.size("num_res_blocks", 2)),
        height_(builder_.symbol("height")),
        width_(builder_.symbol("width")) {
    refuse_unsupported_vae(part.config);
  }

  Graph decoder() {
    const int64_t base = part_.config.size("decoder_base_dim", part_.config.size("base_dim"));
    ValueId x = convolve(picture_input("latents", kLatentChannels, 1), "post_quant_conv",
                         kLatentChannels, 1);
    x = middle(convolve(x, "decoder.conv_in", base * multiples_.back(), 3), "decoder.mid_block.");
    for (int stage = 0; stage < kStages; ++stage) x = up(x, stage, base);
    x = convolve(activated(x, "decoder.norm_out"), "decoder.conv_out", kColours, 3);
    x = builder_.binary(BinaryFn::kMax, x, builder_.scalar(-1));
    return finish("image", builder_.binary(BinaryFn::kMin, x, builder_.scalar(1)));
  }

  Graph encoder() {
    const int64_t base = part_.config.size("base_dim");
    ValueId x = convolve(picture_input("image", kColours, diffusion::kLatentScale),
                         "encoder.conv_in", base, 3);
    for (int stage = 0; stage < kStages; ++stage) x = down(x, stage, base);
    x = activated(middle(x, "encoder.mid_block."), "encoder.norm_out");
    x = convolve(x, "encoder.conv_out", 2 * kLatentChannels, 3);
    return finish("moments", convolve(x, "quant_conv", 2 * kLatentChannels, 1));
  }

 private:
  ValueId picture_input(const char* name, int64_t channels, int64_t scale) {
    const Shape shape{1, channels, height_ * scale, width_ * scale};
    return builder_.transpose(builder_.input(name, DType::kF32, shape), {0, 2, 3, 1});
  }

  Graph finish(const char* name, ValueId x) {
    builder_.output(name, builder_.transpose(x, {0, 3, 1, 2}));
    return builder_.finish();
  }

  [[nodiscard]] int64_t channels(ValueId x) const { return builder_.extent(x, 3).constant(); }

  // A stride of 2 pads only below and to the right.
  ValueId convolve(ValueId x, const std::string& name, int64_t outputs, int64_t side,
                   int64_t stride = 1) {
    const Dim after = side / 2;
    const Dim before = stride == 1 ? after : 0;
    builder_.set_name(name);
    return builder_.conv2d(x, {part_.projection(name, {outputs, channels(x), side, side}),
                               {.kernel = {side, side},
                                .stride = {stride, stride},
                                .pad_before = {before, before},
                                .pad_after = {after, after}}});
  }

  ValueId norm(ValueId x, const std::string& name, const std::vector<int64_t>& stored_shape) {
    builder_.set_name(name);
    return builder_.norm(
        x, {.rms = true, .epsilon = kEpsilon, .gain = part_.floats(name + ".gamma", stored_shape)});
  }

  ValueId activated(ValueId x, const std::string& name) {
    return builder_.unary(UnaryFn::kSilu, norm(x, name, {channels(x), 1, 1, 1}));
  }

  ValueId residual(ValueId x, const std::string& name, int64_t outputs) {
    const ValueId skip =
        channels(x) == outputs ? x : convolve(x, name + "conv_shortcut", outputs, 1);
    x = convolve(activated(x, name + "norm1"), name + "conv1", outputs, 3);
    return builder_.add(convolve(activated(x, name + "norm2"), name + "conv2", outputs, 3), skip);
  }

  ValueId residuals(ValueId x, const std::string& name, int64_t count, int64_t outputs) {
    for (int64_t i = 0; i < count; ++i)
      x = residual(x, fmt::format("{}resnets.{}.", name, i), outputs);
    return x;
  }

  ValueId attention(ValueId x, const std::string& name) {
    const int64_t size = channels(x);
    const ValueId all = builder_.reshape(
        convolve(norm(x, name + "norm", {size, 1, 1}), name + "to_qkv", 3 * size, 1),
        {-1, 3, size});
    const auto part = [&](int index) { return builder_.slice(all, 1, index, 1); };
    const ValueId mixed = builder_.attention(part(0), part(1), part(2), {});
    return builder_.add(
        x, convolve(builder_.reshape(mixed, builder_.shape(x)), name + "proj", size, 1));
  }

  ValueId middle(ValueId x, const std::string& name) {
    x = attention(residual(x, name + "resnets.0.", channels(x)), name + "attentions.0.");
    return residual(x, name + "resnets.1.", channels(x));
  }

  ValueId up(ValueId input, int stage, int64_t base) {
    const std::string name = fmt::format("decoder.up_blocks.{}.", stage);
    const int64_t outputs = base * multiples_[kStages - 1 - stage];
    ValueId x = residuals(input, name, blocks_ + 1, outputs);
    if (stage == kStages - 1) return x;
    x = builder_.resize(x, builder_.extent(x, 1) * 2, builder_.extent(x, 2) * 2, {});
    x = convolve(x, name + "upsampler.resample.1", outputs, 3);
    return builder_.add(x, spread(input, outputs, halves_time_[kStages - 2 - stage] ? 2 : 1));
  }

  // The channels, each repeated, are dealt out as [output, frame, y, x]; the last frame is kept.
  ValueId spread(ValueId x, int64_t outputs, int64_t frames) {
    const int64_t places = outputs * frames * 4;
    if (places % channels(x) != 0) throw part_.config.unsupported("dim_mult");
    std::vector<Dim> sources;
    for (int64_t corner = 0; corner < 4; ++corner) {
      for (int64_t output = 0; output < outputs; ++output) {
        sources.emplace_back((((output + 1) * frames - 1) * 4 + corner) / (places / channels(x)));
      }
    }
    const Dim height = builder_.extent(x, 1);
    const Dim width = builder_.extent(x, 2);
    x = builder_.gather(x, builder_.ints(std::move(sources), {4 * outputs}), 3);
    x = builder_.transpose(builder_.reshape(x, {height, width, 2, 2 * outputs}), {0, 2, 1, 3});
    return builder_.reshape(x, {1, height * 2, width * 2, outputs});
  }

  ValueId down(ValueId input, int stage, int64_t base) {
    const std::string name = fmt::format("encoder.down_blocks.{}.", stage);
    const int64_t outputs = base * multiples_[stage];
    const bool halves = stage < kStages - 1;
    ValueId x = residuals(input, name, blocks_, outputs);
    if (halves) x = convolve(x, name + "downsampler.resample.1", outputs, 3, 2);
    return builder_.add(
        x, averaged(input, builder_.shape(x), halves ? 2 : 1, halves && halves_time_[stage]));
  }

  // Each output is the mean of a run of [channel, frame, y, x], where an earlier frame is zeros.
  ValueId averaged(ValueId x, const Shape& result, int64_t side, bool two_frames) {
    const Dim& height = result[1];
    const Dim& width = result[2];
    const int64_t count = channels(x);
    const int64_t places = count * side * side * (two_frames ? 2 : 1);
    const int64_t outputs = result[3].constant();
    if (places % outputs != 0) throw part_.config.unsupported("dim_mult");
    x = builder_.transpose(builder_.reshape(x, {height, side, width, side, count}),
                           {0, 2, 4, 1, 3});
    x = builder_.reshape(x, {-1, side * side});
    if (two_frames) x = builder_.concat({builder_.mul(x, builder_.scalar(0)), x}, 1);
    x = builder_.reduce(ReduceFn::kMean, builder_.reshape(x, {-1, places / outputs}), 1);
    return builder_.reshape(x, result);
  }

  const load::Component& part_;
  std::vector<int64_t> multiples_;
  std::vector<bool> halves_time_;  // For each of the encoder's stages but the last.
  int64_t blocks_;
  GraphBuilder builder_;
  Dim height_;
  Dim width_;
};

}  // namespace

Graph build_vae_decoder(const load::Component& vae) { return VaeBuilder(vae).decoder(); }
Graph build_vae_encoder(const load::Component& vae) { return VaeBuilder(vae).encoder(); }

}  // namespace minnow::convert
