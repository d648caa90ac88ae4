#include "load/checkpoint/siglip_tower.h"

#include <cmath>
#include <string>
#include <utility>

#include "graph/builder.h"
#include "load/checkpoint/tensor_names.h"
#include "vision/tile_encoder.h"

namespace minnow::load {
namespace {

/// The sizes whose defaults differ between the families. A saved config may leave those out.
struct SiglipDefaults {
  int64_t width;
  int64_t heads;
  int64_t patch_side;
};

// The residual stream is [patches, width], with the patches row by row.
class SiglipBuilder {
 public:
  SiglipBuilder(const Checkpoint& checkpoint, const TensorSource& tensors, SiglipDefaults defaults)
      : tensors_(tensors),
        config_(checkpoint.config.section("vision_config")),
        out_width_(checkpoint.width),
        width_(config_.size("hidden_size", defaults.width)),
        heads_(config_.size("num_attention_heads", defaults.heads)),
        side_(config_.size("image_size", 224)),
        patch_side_(config_.size("patch_size", defaults.patch_side)),
        across_(side_ / patch_side_),
        epsilon_(static_cast<float>(config_.positive("layer_norm_eps", 1e-6))) {
    config_.require_size("num_channels", 3);
    if (width_ % heads_ != 0) throw config_.unsupported("num_attention_heads");
    if (across_ == 0 || side_ > vision::kMaxTileSide) throw config_.unsupported("image_size");
  }

  /// The patches along a side of a tile.
  [[nodiscard]] int64_t across() const { return across_; }

  Graph with_joined_groups(int64_t group_side) {
    const ValueId x = builder_.reshape(groups(group_side), {-1, group_side * group_side * width_});
    return finish(linear(x, "modality_projection.proj", out_width_));
  }

  Graph with_averaged_groups(int64_t group_side) {
    ValueId x =
        builder_.reshape(builder_.reduce(ReduceFn::kMean, groups(group_side), 1), {-1, width_});
    std::vector<float> gain = floats("mm_soft_emb_norm.weight", {width_});
    for (float& value : gain) value += 1;
    x = builder_.norm(x, {.rms = true, .epsilon = epsilon_, .gain = std::move(gain)});
    return finish(builder_.matmul(x, table("mm_input_projection_weight", width_, out_width_)));
  }

 private:
  Graph finish(ValueId rows) {
    builder_.output(vision::kRowsOutput, rows);
    return builder_.finish();
  }

  /// The transformer's output, as [groups, patches of a group, width].
  ValueId groups(int64_t group_side) {
    ValueId x = builder_.add(embedded_patches(), table("embeddings.position_embedding.weight",
                                                       across_ * across_, width_));
    for (int64_t i = 0; i < config_.size("num_hidden_layers", 12); ++i) {
      x = layer(x, fmt::format("encoder.layers.{}.", i));
    }
    const int64_t count = across_ / group_side;
    x = builder_.reshape(norm(x, "post_layernorm"), {count, group_side, count, group_side, width_});
    return builder_.reshape(builder_.transpose(x, {0, 2, 1, 3, 4}), {count * count, -1, width_});
  }

  // Pixels past the last whole patch are not seen.
  ValueId embedded_patches() {
    ValueId x = builder_.input(vision::kTileInput, DType::kF32, {1, 3, side_, side_});
    for (const int axis : {2, 3}) x = builder_.slice(x, axis, 0, across_ * patch_side_);
    x = builder_.reshape(x, {3, across_, patch_side_, across_, patch_side_});
    x = builder_.reshape(builder_.transpose(x, {1, 3, 0, 2, 4}), {across_ * across_, -1});
    return builder_.linear(x, tensors_.projection(named("embeddings.patch_embedding"),
                                                  {width_, 3, patch_side_, patch_side_}));
  }

  ValueId layer(ValueId x, const std::string& name) {
    const ValueId normed = norm(x, name + "layer_norm1");
    const auto heads = [&](const char* part) {
      return builder_.reshape(linear(normed, name + part, width_), {-1, heads_, width_ / heads_});
    };
    const ValueId q = heads("self_attn.q_proj");
    const ValueId k = heads("self_attn.k_proj");
    const ValueId v = heads("self_attn.v_proj");
    const ValueId mixed = builder_.reshape(builder_.attention(q, k, v, {}), {-1, width_});
    x = builder_.add(x, linear(mixed, name + "self_attn.out_proj", width_));
    const ValueId inner = linear(norm(x, name + "layer_norm2"), name + "mlp.fc1",
                                 config_.size("intermediate_size", 3072));
    return builder_.add(x, linear(builder_.unary(activation(), inner), name + "mlp.fc2", width_));
  }

  [[nodiscard]] UnaryFn activation() const {
    const std::string name = config_.text("hidden_act", "gelu_pytorch_tanh");
    if (name == "gelu_pytorch_tanh") return UnaryFn::kGeluTanh;
    if (name == "gelu") return UnaryFn::kGeluErf;
    throw config_.unsupported("hidden_act");
  }

  /// The full name of a part, which the nodes that follow take too.
  std::string named(const std::string& part) {
    builder_.set_name(kTowerPrefix + part);
    return kTowerPrefix + part;
  }

  std::vector<float> floats(const std::string& name, const std::vector<int64_t>& shape) {
    return tensors_.floats(named(name), shape);
  }

  ValueId table(const std::string& name, int64_t rows, int64_t columns) {
    return builder_.floats(floats(name, {rows, columns}), {rows, columns});
  }

  ValueId linear(ValueId x, const std::string& name, int64_t outputs) {
    const int64_t inputs = builder_.extent(x, -1).constant();
    return builder_.linear(x, tensors_.projection(named(name), {outputs, inputs}));
  }

  ValueId norm(ValueId x, const std::string& name) {
    return builder_.norm(x, {.epsilon = epsilon_,
                             .gain = floats(name + ".weight", {width_}),
                             .bias = floats(name + ".bias", {width_})});
  }

  const TensorSource& tensors_;
  Config config_;
  int64_t out_width_;
  int64_t width_;
  int64_t heads_;
  int64_t side_;
  int64_t patch_side_;
  int64_t across_;
  float epsilon_;
  GraphBuilder builder_;
};

}  // namespace

Graph build_smolvlm_tower(const Checkpoint& checkpoint, const TensorSource& tensors) {
  SiglipBuilder builder(checkpoint, tensors, {.width = 1152, .heads = 16, .patch_side = 32});
  const int64_t group_side = checkpoint.config.size("scale_factor", 2);
  if (builder.across() % group_side != 0) {
    throw checkpoint.config.fault("scale_factor", "must divide the patches along a tile's side");
  }
  return builder.with_joined_groups(group_side);
}

Graph build_gemma3_tower(const Checkpoint& checkpoint, const TensorSource& tensors) {
  SiglipBuilder builder(checkpoint, tensors, {.width = 768, .heads = 12, .patch_side = 16});
  const int64_t tokens = checkpoint.config.size("mm_tokens_per_image", 256);
  const int64_t along = std::llround(std::sqrt(static_cast<double>(tokens)));
  if (along * along != tokens || builder.across() % along != 0) {
    throw checkpoint.config.fault("mm_tokens_per_image",
                                  "must be a square that divides the picture's patches");
  }
  return builder.with_averaged_groups(builder.across() / along);
}

}  // namespace minnow::load
