#include "models/tiny_model.h"

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "base/files.h"
#include "base/half.h"
#include "base/json.h"
#include "models/tiny_tokenizer.h"

namespace minnow::test {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kTowerWidth = 32;
constexpr int64_t kTowerInner = 48;
constexpr int64_t kTowerBlocks = 2;
constexpr int64_t kTowerCells = 36;

// Random tensors, dealt in turn to the shards of a safetensors checkpoint.
class Weights {
 public:
  explicit Weights(const TinyModel& model)
      : dtype_(model.dtype), random_(model.seed), shards_(model.shards) {}

  void add(const std::string& name, const std::vector<int64_t>& shape, float mean, float spread) {
    Shard& shard = shards_[count_++ % shards_.size()];
    int64_t elements = 1;
    for (const int64_t extent : shape) elements *= extent;
    const size_t start = shard.data.size();
    for (int64_t i = 0; i < elements; ++i) append(shard.data, mean + spread * bell());
    shard.header[name] = {
        {"dtype", dtype_}, {"shape", shape}, {"data_offsets", {start, shard.data.size()}}};
  }

  void matrix(const std::string& name, int64_t rows, int64_t columns, bool bias = false) {
    add(name + ".weight", {rows, columns}, 0, 1 / std::sqrt(static_cast<float>(columns)));
    if (bias) add(name + ".bias", {rows}, 0, 0.3F);
  }

  void write(const fs::path& folder) const {
    Json index{{"metadata", Json::object()}};
    for (size_t i = 0; i < shards_.size(); ++i) {
      const std::string name = shards_.size() == 1 ? "model.safetensors"
                                                   : fmt::format("model-{:05}-of-{:05}.safetensors",
                                                                 i + 1, shards_.size());
      const std::string header = dump_json(shards_[i].header);
      std::string length;
      append_bytes(length, static_cast<uint64_t>(header.size()));
      write_file(folder / name, fmt::format("{}{}{}", length, header, shards_[i].data));
      for (const auto& entry : shards_[i].header.items()) index["weight_map"][entry.key()] = name;
    }
    if (shards_.size() > 1) write_file(folder / "model.safetensors.index.json", dump_json(index));
  }

 private:
  struct Shard {
    Json header = Json::object();
    std::string data;
  };

  // Nearly normal, and unlike the standard distributions the same with every library.
  float bell() {
    uint64_t bits = random_();
    float sum = 0;
    for (int i = 0; i < 4; ++i, bits >>= 16) sum += static_cast<float>(bits & 0xFFFF) / 0xFFFF;
    return (sum - 2) * 1.732F;
  }

  template <typename T>
  static void append_bytes(std::string& data, T value) {
    data.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  void append(std::string& data, float value) const {
    if (dtype_ == "F32") return append_bytes(data, value);
    append_bytes(data, dtype_ == "F16" ? float_to_half(value) : float_to_bfloat(value));
  }

  std::string dtype_;
  std::mt19937_64 random_;
  std::vector<Shard> shards_;
  size_t count_ = 0;
};

bool is_hybrid(const TinyModel& model) { return model.family == "qwen3_5"; }

void add_norm(Weights& weights, const TinyModel& model, const std::string& name, int64_t size) {
  weights.add(name + ".weight", {size}, is_hybrid(model) ? 0 : 1, 0.2F);
}

void add_attention(Weights& weights, const TinyModel& model, const std::string& name) {
  const bool bias = model.family == "qwen2";
  const int64_t queries = model.heads * model.head_size;
  weights.matrix(name + "q_proj", queries * (is_hybrid(model) ? 2 : 1), model.width, bias);
  weights.matrix(name + "k_proj", model.kv_heads * model.head_size, model.width, bias);
  weights.matrix(name + "v_proj", model.kv_heads * model.head_size, model.width, bias);
  weights.matrix(name + "o_proj", model.width, queries);
  if (!model.family.starts_with("qwen3")) return;
  add_norm(weights, model, name + "q_norm", model.head_size);
  add_norm(weights, model, name + "k_norm", model.head_size);
}

void add_delta_net(Weights& weights, const TinyModel& model, const std::string& name) {
  const int64_t values = model.value_heads * model.value_size;
  const int64_t channels = 2 * model.key_heads * model.key_size + values;
  weights.matrix(name + "in_proj_qkv", channels, model.width);
  weights.matrix(name + "in_proj_z", values, model.width);
  weights.matrix(name + "in_proj_a", model.value_heads, model.width);
  weights.matrix(name + "in_proj_b", model.value_heads, model.width);
  weights.matrix(name + "out_proj", model.width, values);
  weights.add(name + "conv1d.weight", {channels, 1, 4}, 0, 0.5F);
  weights.add(name + "A_log", {model.value_heads}, -2.5F, 0.7F);
  weights.add(name + "dt_bias", {model.value_heads}, 0, 0.5F);
  weights.add(name + "norm.weight", {model.value_size}, 1, 0.2F);
}

void add_layer(Weights& weights, const TinyModel& model, const std::string& name, bool recurrent) {
  add_norm(weights, model, name + "input_layernorm", model.width);
  add_norm(weights, model, name + "post_attention_layernorm", model.width);
  if (recurrent) {
    add_delta_net(weights, model, name + "linear_attn.");
  } else {
    add_attention(weights, model, name + "self_attn.");
  }
  weights.matrix(name + "mlp.gate_proj", model.inner, model.width);
  weights.matrix(name + "mlp.up_proj", model.inner, model.width);
  weights.matrix(name + "mlp.down_proj", model.width, model.inner);
}

void add_trunk(Weights& weights, const TinyModel& model) {
  const std::string name = model.tower ? "model.language_model." : "model.";
  const float spread = 2 / std::sqrt(static_cast<float>(model.width));  // Logits spread by 2.
  weights.add(name + "embed_tokens.weight", {model.vocabulary, model.width}, 0, spread);
  for (int64_t i = 0; i < model.layers; ++i) {
    add_layer(weights, model, fmt::format("{}layers.{}.", name, i),
              is_hybrid(model) && (i + 1) % model.attention_interval != 0);
  }
  add_norm(weights, model, name + "norm", model.width);
  if (!model.tied) weights.add("lm_head.weight", {model.vocabulary, model.width}, 0, spread);
}

void add_head(Weights& weights, const TinyModel& model) {
  weights.matrix("mtp.fc", model.width, 2 * model.width);
  for (const char* name : {"mtp.pre_fc_norm_embedding", "mtp.pre_fc_norm_hidden", "mtp.norm"}) {
    add_norm(weights, model, name, model.width);
  }
  add_layer(weights, model, "mtp.layers.0.", /*recurrent=*/false);
}

void add_tower(Weights& weights, const TinyModel& model) {
  const std::string name = "model.visual.";
  const auto layer_norm = [&](const std::string& norm) {
    weights.add(norm + ".weight", {kTowerWidth}, 1, 0.2F);
    weights.add(norm + ".bias", {kTowerWidth}, 0, 0.2F);
  };
  weights.add(name + "patch_embed.proj.weight", {kTowerWidth, 3, 2, 16, 16}, 0, 0.03F);
  weights.add(name + "patch_embed.proj.bias", {kTowerWidth}, 0, 0.3F);
  weights.add(name + "pos_embed.weight", {kTowerCells, kTowerWidth}, 0, 0.5F);
  for (int64_t i = 0; i < kTowerBlocks; ++i) {
    const std::string block = fmt::format("{}blocks.{}.", name, i);
    layer_norm(block + "norm1");
    layer_norm(block + "norm2");
    weights.matrix(block + "attn.qkv", 3 * kTowerWidth, kTowerWidth, true);
    weights.matrix(block + "attn.proj", kTowerWidth, kTowerWidth, true);
    weights.matrix(block + "mlp.linear_fc1", kTowerInner, kTowerWidth, true);
    weights.matrix(block + "mlp.linear_fc2", kTowerWidth, kTowerInner, true);
  }
  layer_norm(name + "merger.norm");
  weights.matrix(name + "merger.linear_fc1", 4 * kTowerWidth, 4 * kTowerWidth, true);
  weights.matrix(name + "merger.linear_fc2", model.width, 4 * kTowerWidth, true);
}

Json text_config(const TinyModel& model) {
  Json config{{"model_type", is_hybrid(model) ? "qwen3_5_text" : model.family},
              {"vocab_size", model.vocabulary},
              {"hidden_size", model.width},
              {"intermediate_size", model.inner},
              {"num_hidden_layers", model.layers},
              {"num_attention_heads", model.heads},
              {"num_key_value_heads", model.kv_heads},
              {"head_dim", model.head_size},
              {"rms_norm_eps", 1e-6},
              {"max_position_embeddings", 131072},
              {"tie_word_embeddings", model.tied}};
  if (is_hybrid(model)) {
    const int64_t pairs = model.head_size / 4;
    config.update({{"full_attention_interval", model.attention_interval},
                   {"linear_num_key_heads", model.key_heads},
                   {"linear_num_value_heads", model.value_heads},
                   {"linear_key_head_dim", model.key_size},
                   {"linear_value_head_dim", model.value_size},
                   {"linear_conv_kernel_dim", 4},
                   {"rope_parameters",
                    {{"rope_type", "default"},
                     {"rope_theta", 10000.0},
                     {"partial_rotary_factor", 0.5},
                     {"mrope_section", {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3}}}}});
  } else {
    config["rope_theta"] = 10000.0;
  }
  if (!model.config_patch.empty()) config.merge_patch(parse_json(model.config_patch, "the patch"));
  return config;
}

Json multimodal_config(const TinyModel& model, const std::map<std::string, int64_t>& ids) {
  return {{"model_type", model.family},
          {"tie_word_embeddings", model.tied},
          {"text_config", text_config(model)},
          {"vision_config",
           {{"depth", kTowerBlocks},
            {"hidden_size", kTowerWidth},
            {"intermediate_size", kTowerInner},
            {"num_heads", 2},
            {"num_position_embeddings", kTowerCells},
            {"out_hidden_size", model.width}}},
          {"image_token_id", ids.at("<|image_pad|>")},
          {"vision_start_token_id", ids.at("<|vision_start|>")},
          {"vision_end_token_id", ids.at("<|vision_end|>")}};
}

}  // namespace

fs::path write_tiny_checkpoint(const fs::path& folder, const TinyModel& model) {
  make_folders(folder);
  const std::map<std::string, int64_t> ids = write_tiny_tokenizer(folder, model.family);
  write_file(folder / "config.json",
             dump_json(model.tower ? multimodal_config(model, ids) : text_config(model), 2));
  write_file(folder / "generation_config.json", R"({"do_sample": false})");
  Weights weights(model);
  add_trunk(weights, model);
  if (model.head) add_head(weights, model);
  if (model.tower) add_tower(weights, model);
  weights.write(folder);
  return folder;
}

fs::path write_tiny_bundle(const fs::path& folder, const TinyModel& model,
                           convert::Options options) {
  if (model.head) options.head = convert::Head::kInclude;
  convert::convert_checkpoint(write_tiny_checkpoint(folder.string() + "-checkpoint", model), folder,
                              options);
  return folder;
}

}  // namespace minnow::test
