#include <array>

#include "convert/diffusion/image_graphs.h"
#include "graph/builder.h"
#include "load/checkpoint/rotary.h"

namespace minnow::convert {
namespace {

constexpr int64_t kPairs = kImageHeadSize / 2;
constexpr int64_t kTimeFrequencies = 128;
constexpr double kTimeTheta = 10000;
constexpr float kTimeScale = 1000;

void refuse_unsupported(const load::Config& config) {
  config.require_size("attention_head_dim", kImageHeadSize);
  config.require_size("in_channels", kLatentChannels);
  config.require_size("out_channels", kLatentChannels);
  config.require_size("patch_size", 1);
  if (!config.flag("causal_condition", true)) throw config.unsupported("causal_condition");
  const std::vector<int64_t> axes = config.integers("axes_dims_rope");
  if (!axes.empty() && axes != std::vector<int64_t>{16, 56, 56}) {
    throw config.unsupported("axes_dims_rope");
  }
}

// The residual stream is [1, rows, width].
class TransformerBuilder {
 public:
  explicit TransformerBuilder(const load::Component& part)
      : part_(part),
        heads_(part.config.size("num_attention_heads")),
        width_(heads_ * kImageHeadSize),
        epsilon_(static_cast<float>(part.config.positive("eps", 1e-6))),
        rows_(builder_.symbol("rows")) {
    refuse_unsupported(part.config);
  }

  Graph build() {
    const ValueId latents = input("lat_joint", {1, rows_, kLatentChannels});
    const ValueId text = input("txt_joint", {1, rows_, part_.config.size("context_in_dim")});
    const ValueId level = input("timestep", {1});
    on_picture_ = input("target_mask", {1, rows_, 1});
    cos_ = builder_.reshape(input("cos", {rows_, kPairs}), {rows_, 1, kPairs, 1});
    sin_ = builder_.reshape(input("sin", {rows_, kPairs}), {rows_, 1, kPairs, 1});
    mask_ = input("attn_bias", {1, 1, rows_, rows_});

    // With no biases, each projection is zero on the other's rows.
    const ValueId picture = linear(latents, "img_in", width_);
    ValueId x = builder_.add(picture, project_text(text));
    const ValueId time = embed_time(level);
    const ValueId modulation = linear(time, "modulation.1", 4 * width_);
    const auto part = [&](int index) {
      return builder_.slice(modulation, 1, index * width_, width_);
    };
    const std::array scales{scale_rows(part(0)), scale_rows(part(2))};
    const std::array gates{gate_rows(part(1)), gate_rows(part(3))};
    const int64_t blocks = part_.config.size("num_layers");
    part_.refuse_left_out("num_layers",
                          fmt::format("transformer_blocks.{}.attn.to_q.weight", blocks));
    for (int64_t i = 0; i < blocks; ++i) {
      const std::string name = fmt::format("transformer_blocks.{}.", i);
      x = builder_.add(x, builder_.mul(attention(modulated(x, scales[0]), name), gates[0]));
      x = builder_.add(x, builder_.mul(mlp(modulated(x, scales[1]), name), gates[1]));
    }
    x = modulated(x, scale_rows(linear(time, "norm_out.linear", width_)));
    builder_.output("sample", linear(x, "proj_out", kLatentChannels));
    return builder_.finish();
  }

 private:
  ValueId input(const char* name, Shape shape) {
    return builder_.input(name, DType::kF32, std::move(shape));
  }

  ValueId linear(ValueId x, const std::string& name, int64_t outputs) {
    Projection projection = part_.projection(name, {outputs, builder_.extent(x, -1).constant()});
    if (!projection.bias.empty()) {
      throw Error(ErrorCode::kUnsupported, "{}: '{}' has a bias, which Qwen-Image 2.1 does not",
                  part_.folder.string(), name);
    }
    builder_.set_name(name);
    return builder_.linear(x, std::move(projection));
  }

  ValueId rms_norm(ValueId x, const std::string& name, float added_to_gain) {
    std::vector<float> gain = part_.floats(name + ".weight", {builder_.extent(x, -1).constant()});
    for (float& value : gain) value += added_to_gain;
    builder_.set_name(name);
    return builder_.norm(x, {.rms = true, .epsilon = epsilon_, .gain = std::move(gain)});
  }

  ValueId project_text(ValueId text) {
    const ValueId x = linear(rms_norm(text, "txt_in.text_norm", 1), "txt_in.in_layer", width_);
    return linear(builder_.unary(UnaryFn::kGeluTanh, x), "txt_in.out_layer", width_);
  }

  // [2, width]: for the picture, at the noise level, and for the text, at 0.
  ValueId embed_time(ValueId level) {
    const ValueId times = builder_.mul(level, builder_.floats({kTimeScale, 0}, {2, 1}));
    const ValueId angles = builder_.mul(
        times,
        builder_.floats(load::plain_frequencies(kTimeTheta, kTimeFrequencies), {kTimeFrequencies}));
    ValueId x = builder_.concat(
        {builder_.unary(UnaryFn::kCos, angles), builder_.unary(UnaryFn::kSin, angles)}, 1);
    for (const int layer : {1, 2}) {
      x = linear(x, fmt::format("time_text_embed.timestep_embedder.linear_{}", layer), width_);
      x = builder_.unary(UnaryFn::kSilu, x);
    }
    return x;
  }

  // Gives each row of the stream its own row of `both`, which is as embed_time()'s.
  ValueId by_row(ValueId both) {
    const ValueId on_text = builder_.binary(BinaryFn::kSub, builder_.scalar(1), on_picture_);
    const ValueId picture = builder_.mul(on_picture_, builder_.slice(both, 0, 0, 1));
    return builder_.add(picture, builder_.mul(on_text, builder_.slice(both, 0, 1, 1)));
  }

  ValueId scale_rows(ValueId both) { return by_row(builder_.add(both, builder_.scalar(1))); }
  ValueId gate_rows(ValueId both) { return by_row(builder_.unary(UnaryFn::kTanh, both)); }

  ValueId modulated(ValueId x, ValueId scale) {
    return builder_.mul(builder_.norm(x, {.epsilon = epsilon_}), scale);
  }

  // Pairs are neighbours.
  ValueId rotated(ValueId heads) {
    const ValueId pairs = builder_.reshape(heads, {rows_, heads_, kPairs, 2});
    const ValueId even = builder_.slice(pairs, 3, 0, 1);
    const ValueId odd = builder_.slice(pairs, 3, 1, 1);
    const ValueId real =
        builder_.binary(BinaryFn::kSub, builder_.mul(even, cos_), builder_.mul(odd, sin_));
    const ValueId imaginary = builder_.add(builder_.mul(even, sin_), builder_.mul(odd, cos_));
    return builder_.reshape(builder_.concat({real, imaginary}, 3), builder_.shape(heads));
  }

  ValueId attention(ValueId x, const std::string& block) {
    const std::string name = block + "attn.";
    const auto project = [&](const char* matrix) {
      return builder_.reshape(linear(x, name + matrix, width_), {rows_, heads_, kImageHeadSize});
    };
    const ValueId q = rotated(rms_norm(project("to_q"), name + "norm_q", 0));
    const ValueId k = rotated(rms_norm(project("to_k"), name + "norm_k", 0));
    const ValueId mixed = builder_.attention(q, k, project("to_v"), {}, mask_);
    return linear(builder_.reshape(mixed, {1, rows_, width_}), name + "to_out.0", width_);
  }

  ValueId mlp(ValueId x, const std::string& block) {
    const double ratio = std::min(part_.config.positive("mlp_ratio", 3), 1e3);
    const auto inner = static_cast<int64_t>(ratio * static_cast<double>(width_));
    const ValueId gate =
        builder_.unary(UnaryFn::kSilu, linear(x, block + "img_mlp.gate_layer", inner));
    return linear(builder_.mul(gate, linear(x, block + "img_mlp.proj", inner)),
                  block + "img_mlp.out", width_);
  }

  const load::Component& part_;
  int64_t heads_;
  int64_t width_;
  float epsilon_;
  GraphBuilder builder_;
  Dim rows_;
  ValueId on_picture_ = kNoValue;
  ValueId cos_ = kNoValue;
  ValueId sin_ = kNoValue;
  ValueId mask_ = kNoValue;
};

}  // namespace

Graph build_transformer(const load::Component& transformer) {
  return TransformerBuilder(transformer).build();
}

}  // namespace minnow::convert
