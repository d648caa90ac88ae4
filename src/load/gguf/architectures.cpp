#include "load/gguf/architectures.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "base/json.h"
#include "load/gguf/gguf_rotary.h"

namespace minnow::load {
namespace {

constexpr const char* kLayersKey = "block_count";
constexpr const char* kHeadLayersKey = "nextn_predict_layers";
constexpr const char* kKvHeadsKey = "attention.head_count_kv";
constexpr const char* kWindowKey = "attention.sliding_window";
constexpr int64_t kMostHeadSize = 4096;

// Zero, if it is absent, or else as Config::size().
int64_t size_or_zero(const Config& config, const char* key) {
  return config.number(key, 0) == 0 ? 0 : config.size(key);
}

// A key may have one value, or one for each layer. It is 0 for a layer that has no such part.
int64_t layer_size(const Config& config, const char* key, size_t layer) {
  const std::vector<int64_t> sizes = config.integers(key);
  if (sizes.size() <= 1) return config.size(key);
  if (layer >= sizes.size() || sizes[layer] < 0 || sizes[layer] > 1 << 24) {
    throw config.fault(key, fmt::format("has no usable size for layer {}", layer));
  }
  return sizes[layer];
}

// Whether the layer is of the commoner kind. If `key` does not list them, the last of every
// `interval` is not.
bool is_common_layer(const Config& config, const char* key, size_t layer, int64_t interval) {
  const Json* stated = config.find(key);
  if (stated == nullptr || !stated->is_array()) {
    return (static_cast<int64_t>(layer) + 1) % config.size(key, interval) != 0;
  }
  if (layer >= stated->size()) throw config.fault(key, "must have an entry for each layer");
  return (*stated)[layer] != false && (*stated)[layer] != 0;
}

int64_t read_head_size(const Config& config) {
  const char* const key = "attention.key_length";
  const int64_t size =
      config.has(key) ? config.size(key)
                      : config.size("embedding_length") /
                            std::max<int64_t>(layer_size(config, "attention.head_count", 0), 1);
  if (size < 2 || size > kMostHeadSize) {
    throw config.fault(key, fmt::format("must be from 2 to {}, not {}", kMostHeadSize, size));
  }
  config.require_size("attention.value_length", size);
  return size;
}

std::variant<MlpSpec, ExpertsSpec> read_mlp(const Config& config, size_t layer) {
  const int64_t count = size_or_zero(config, "expert_count");
  const char* const key = count > 0 && config.has("expert_feed_forward_length")
                              ? "expert_feed_forward_length"
                              : "feed_forward_length";
  const MlpSpec mlp{layer_size(config, key, layer)};
  if (count == 0) return mlp;
  const int64_t chosen = config.size("expert_used_count");
  if (chosen > count) throw config.fault("expert_used_count", "is more than 'expert_count'");
  return ExpertsSpec{.count = count, .chosen = chosen, .rescaled = true, .each = mlp};
}

// The converter has added 1 to any gains that were stored less it.
LayerSpec read_layer(const Config& config, size_t layer, bool head_norms) {
  const int64_t heads = layer_size(config, "attention.head_count", layer);
  const int64_t kv_heads = config.has(kKvHeadsKey) ? layer_size(config, kKvHeadsKey, layer) : heads;
  if (kv_heads > 0 && heads % kv_heads != 0) {
    throw config.fault(kKvHeadsKey, "does not divide 'attention.head_count'");
  }
  const double epsilon = config.positive("attention.layer_norm_rms_epsilon", 1e-6);
  return {.mixer = AttentionSpec{.heads = heads,
                                 .kv_heads = kv_heads,
                                 .head_size = read_head_size(config),
                                 .head_norms = head_norms},
          .mlp = read_mlp(config, layer),
          .norms = {.epsilon = static_cast<float>(epsilon)}};
}

AttentionSpec& attention_of(LayerSpec& layer) { return std::get<AttentionSpec>(layer.mixer); }

// Every layer has attention. Text has the same position on each axis of a model that sees, so one
// axis serves.
DecoderSpec attention_stack(const GgufModel& model, bool head_norms, double usual_theta = 1e4) {
  const Config& config = model.network;
  const int64_t stored = config.size(kLayersKey);
  const int64_t layers = stored - size_or_zero(config, kHeadLayersKey);
  if (layers < 1 || stored > static_cast<int64_t>(gguf::Metadata::kLongestSetting)) {
    throw config.unsupported(kLayersKey);
  }
  if (!config.flag("attention.causal", true)) throw config.unsupported("attention.causal");
  DecoderSpec spec{.width = config.size("embedding_length"), .head_size = read_head_size(config)};
  spec.rotaries = {read_gguf_rotary(model, spec.head_size, usual_theta)};
  for (int64_t i = 0; i < layers; ++i) spec.layers.push_back(read_layer(config, i, head_norms));
  spec.final_norm = spec.layers[0].norms;
  return spec;
}

// 0 if there is none, or if no text that the model was made for would fill it.
int64_t read_window(const Config& config, int64_t usual = 0) {
  const int64_t window = config.has(kWindowKey) ? size_or_zero(config, kWindowKey) : usual;
  return window < gguf_trained_length(config).value_or(INT64_MAX) ? window : 0;
}

// The converter moves the rows of the queries and keys, so that each pair of a head is adjacent.
DecoderSpec llama_decoder(const GgufModel& model) {
  // The second is Ollama's name for the first.
  for (const char* key : {"attention.temperature_scale", "rope.scaling_beta", "attention.scale"}) {
    if (model.network.number(key, 0) != 0) throw model.network.unsupported(key);
  }
  DecoderSpec spec = attention_stack(model, /*head_norms=*/false);
  spec.rotaries[0].interleaved = true;
  return spec;
}

// Every fourth layer has no positions.
DecoderSpec smollm3_decoder(const GgufModel& model) {
  DecoderSpec spec = llama_decoder(model);
  spec.rotaries.push_back({.frequencies = {0}});
  for (size_t i = 3; i < spec.layers.size(); i += 4) attention_of(spec.layers[i]).rotary = 1;
  return spec;
}

DecoderSpec qwen2_decoder(const GgufModel& model) {
  return attention_stack(model, /*head_norms=*/false);
}

DecoderSpec qwen3_decoder(const GgufModel& model) {
  return attention_stack(model, /*head_norms=*/true);
}

DecoderSpec qwen35_decoder(const GgufModel& model) {
  const Config& config = model.network;
  DeltaSpec delta{.key_heads = config.size("ssm.group_count"),
                  .value_heads = config.size("ssm.time_step_rank"),
                  .key_size = config.size("ssm.state_size"),
                  .taps = config.size("ssm.conv_kernel"),
                  .stores_rates = true};
  if (delta.value_heads % delta.key_heads != 0) {
    throw config.fault("ssm.group_count", "does not divide 'ssm.time_step_rank'");
  }
  delta.value_size = config.size("ssm.inner_size") / delta.value_heads;
  // Only Ollama's files have the key.
  delta.heads_alternate =
      delta.value_heads > delta.key_heads && config.flag("ssm.v_head_reordered", true);
  DecoderSpec spec = attention_stack(model, /*head_norms=*/true);
  const int64_t interval = config.size("full_attention_interval", 4);
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    attention_of(spec.layers[i]).gated = true;
    if (is_common_layer(config, "attention.recurrent_layers", i, interval)) {
      spec.layers[i].mixer = delta;
    } else {
      spec.head_layer = spec.layers[i];
    }
  }
  return spec;
}

DecoderSpec phi3_decoder(const GgufModel& model) {
  DecoderSpec spec = attention_stack(model, /*head_norms=*/false);
  for (LayerSpec& layer : spec.layers) attention_of(layer).window = read_window(model.network);
  return spec;
}

// No key gives the scale of the scores, which is unusual in the 27B models. As in llama.cpp, those
// are known by their depth.
void add_gemma_traits(const Config& config, size_t layers_of_27b, double usual_logit_cap,
                      DecoderSpec& spec) {
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.width));
  spec.logit_cap = static_cast<float>(config.number("final_logit_softcapping", usual_logit_cap));
  for (LayerSpec& layer : spec.layers) {
    AttentionSpec& attention = attention_of(layer);
    if (spec.layers.size() == layers_of_27b) {
      attention.scale =
          std::sqrt(static_cast<float>(attention.heads) / static_cast<float>(spec.width));
    }
    if (!std::holds_alternative<MlpSpec>(layer.mlp)) throw config.unsupported("expert_count");
    std::get<MlpSpec>(layer.mlp).activation = UnaryFn::kGeluTanh;
    layer.post_norms = true;
  }
}

DecoderSpec gemma2_decoder(const GgufModel& model) {
  const Config& config = model.network;
  DecoderSpec spec = attention_stack(model, /*head_norms=*/false);
  add_gemma_traits(config, 46, 30, spec);
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    AttentionSpec& attention = attention_of(spec.layers[i]);
    attention.cap = static_cast<float>(config.positive("attn_logit_softcapping", 50));
    if (is_common_layer(config, "attention.sliding_window_pattern", i, 2)) {
      attention.window = read_window(config, 4096);
    }
  }
  return spec;
}

// The sliding layers have a rotary embedding of their own, which is never stretched.
DecoderSpec gemma3_decoder(const GgufModel& model) {
  const Config& config = model.network;
  if (model.file.find("dense.0.weight") != nullptr) {
    throw Error(ErrorCode::kUnsupported,
                "{}: this is EmbeddingGemma, which Minnow does not read from GGUF",
                model.file.path().string());
  }
  const char* const ollama_theta_key = "rope.global.freq_base";
  DecoderSpec spec =
      attention_stack(model, /*head_norms=*/true, config.positive(ollama_theta_key, 1e6));
  add_gemma_traits(config, 62, 0, spec);
  // Ollama's files with that key state Gemma 2's cap on the logits, which Gemma 3 does not have.
  if (config.has(ollama_theta_key)) spec.logit_cap = 0;
  // Ollama's files of the models that see leave out the scaling that all of those have.
  if (config.has("vision.block_count") && !config.has("rope.scaling.factor")) {
    for (float& frequency : spec.rotaries[0].frequencies) frequency /= 8;
  }
  if (size_or_zero(config, kWindowKey) == 0) return spec;
  const double theta =
      config.positive("rope.freq_base_swa", config.positive("rope.local.freq_base", 1e4));
  spec.rotaries.push_back({plain_frequencies(theta, std::ssize(spec.rotaries[0].frequencies))});
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    if (!is_common_layer(config, "attention.sliding_window_pattern", i, 6)) continue;
    attention_of(spec.layers[i]).window = read_window(config);
    attention_of(spec.layers[i]).rotary = 1;
  }
  return spec;
}

// A layer with no heads for keys is a convolution.
DecoderSpec lfm2_decoder(const GgufModel& model) {
  DecoderSpec spec = attention_stack(model, /*head_norms=*/true);
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    AttentionSpec& attention = attention_of(spec.layers[i]);
    attention.window = read_window(model.network);
    // Ollama's files state the config's size, from before the model's own adjustment of it.
    const gguf::Tensor* down = model.file.find(fmt::format("blk.{}.ffn_down.weight", i));
    if (down != nullptr && down->shape.back() <= 1 << 24) {
      spec.layers[i].mlp = MlpSpec{down->shape.back()};
    }
    if (attention.kv_heads > 0) continue;
    spec.layers[i].mixer = ShortConvSpec{
        .taps = model.network.size("shortconv.l_cache"),
        .biased = model.file.find(fmt::format("blk.{}.shortconv.conv.bias", i)) != nullptr};
  }
  return spec;
}

struct KnownArchitecture {
  std::string_view name;
  std::string_view model_type;
  DecoderSpec (*describe)(const GgufModel& model);
};

constexpr auto kArchitectures = std::to_array<KnownArchitecture>({
    {"gemma2", "gemma2", gemma2_decoder},
    {"gemma3", "gemma3", gemma3_decoder},
    {"lfm2", "lfm2", lfm2_decoder},
    {"llama", "llama", llama_decoder},
    {"mistral3", "mistral", llama_decoder},
    {"phi3", "phi3", phi3_decoder},
    {"qwen2", "qwen2", qwen2_decoder},
    {"qwen2vl", "qwen2_vl", qwen2_decoder},
    {"qwen3", "qwen3", qwen3_decoder},
    {"qwen35", "qwen3_5", qwen35_decoder},
    {"qwen3moe", "qwen3_moe", qwen3_decoder},
    {"qwen3vl", "qwen3_vl", qwen3_decoder},
    {"qwen3vlmoe", "qwen3_vl_moe", qwen3_decoder},
    {"smollm3", "smollm3", smollm3_decoder},
});

}  // namespace

GgufDecoder describe_decoder(const GgufModel& model) {
  std::string names;
  for (const KnownArchitecture& known : kArchitectures) {
    if (known.name == model.architecture) {
      return {
          .spec = known.describe(model),
          .model_type = known.model_type,
          .trained_length = gguf_trained_length(model.network),
          .has_head = known.name == "qwen35" && size_or_zero(model.network, kHeadLayersKey) > 0};
    }
    names += fmt::format("{}, ", known.name);
  }
  throw Error(ErrorCode::kUnsupported,
              "{}: its architecture is {:.80}, which Minnow does not read from GGUF; it reads {}"
              "and bert",
              model.file.path().string(), model.architecture, names);
}

}  // namespace minnow::load
