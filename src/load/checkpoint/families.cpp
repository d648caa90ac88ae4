#include "load/checkpoint/families.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <tuple>

#include "base/checked.h"
#include "load/checkpoint/qwen_pictures.h"
#include "load/checkpoint/siglip_pictures.h"
#include "load/checkpoint/tensor_names.h"

namespace minnow::load {
namespace {

void refuse_unsupported(const Config& config) {
  if (config.flag("use_sliding_window", false)) throw config.unsupported("use_sliding_window");
  if (config.flag("rope_interleaved", false)) throw config.unsupported("rope_interleaved");
  if (!config.flag("attn_output_gate", true)) throw config.unsupported("attn_output_gate");
}

// Gemma has a key of its own for it, and pays no heed to the usual one.
UnaryFn read_activation(const Config& config) {
  const char* const key = config.has("hidden_activation") ? "hidden_activation" : "hidden_act";
  const std::string name = config.text(key, "silu");
  if (name == "silu" || name == "swish") return UnaryFn::kSilu;
  if (name == "gelu_pytorch_tanh") return UnaryFn::kGeluTanh;
  throw config.unsupported(key);
}

// 0 if there is none, or if no text that the model was made for would fill it.
int64_t read_window(const Config& config) {
  if (!config.has("sliding_window")) return 0;
  const int64_t window = config.size("sliding_window");
  return window < trained_length(config).value_or(INT64_MAX) ? window : 0;
}

// With no `usual_head_size`, the heads share out the width.
AttentionSpec read_attention(const Config& config, std::optional<int64_t> usual_head_size = {}) {
  const int64_t heads = config.size("num_attention_heads");
  const int64_t kv_heads = config.size("num_key_value_heads", heads);
  if (heads % kv_heads != 0) {
    throw config.fault("num_key_value_heads", "does not divide 'num_attention_heads'");
  }
  const int64_t share = config.size("hidden_size") / heads;
  return {.heads = heads,
          .kv_heads = kv_heads,
          .head_size = config.size("head_dim", usual_head_size.value_or(share))};
}

DeltaSpec read_delta(const Config& config) {
  return {.key_heads = config.size("linear_num_key_heads"),
          .value_heads = config.size("linear_num_value_heads"),
          .key_size = config.size("linear_key_head_dim"),
          .value_size = config.size("linear_value_head_dim"),
          .taps = config.size("linear_conv_kernel_dim", 4)};
}

NormSpec read_norm(const Config& config) {
  return {.epsilon = static_cast<float>(config.positive("rms_norm_eps", 1e-6))};
}

// One for each layer, and each of them `known`; or empty if the config lists none.
std::vector<std::string> read_layer_types(const Config& config,
                                          std::initializer_list<std::string_view> known) {
  const int64_t layers = config.size("num_hidden_layers");
  std::vector<std::string> types = config.texts("layer_types");
  if (!types.empty() && std::ssize(types) != layers) {
    throw config.fault("layer_types", fmt::format("must have {} entries", layers));
  }
  for (const std::string& type : types) {
    if (std::ranges::count(known, type) > 0) continue;
    throw config.fault("layer_types", fmt::format("has '{}', which is unsupported", type));
  }
  return types;
}

// A decoder whose layers are all alike.
DecoderSpec stack_of(const Config& config, const AttentionSpec& attention, const NormSpec& norm,
                     const RotaryHabits& habits = {}) {
  refuse_unsupported(config);
  const int64_t count = config.size("num_hidden_layers");
  const LayerSpec layer{.mixer = attention,
                        .mlp = MlpSpec{config.size("intermediate_size"), read_activation(config)},
                        .norms = norm};
  return {.width = config.size("hidden_size"),
          .head_size = attention.head_size,
          .rotaries = {read_rotary(config, attention.head_size, habits)},
          .layers = std::vector<LayerSpec>(count, layer),
          .final_norm = norm,
          .head_layer = layer};
}

DecoderSpec attention_only(const Config& config, const AttentionSpec& attention,
                           const RotaryHabits& habits = {}) {
  DecoderSpec spec = stack_of(config, attention, read_norm(config), habits);
  std::ignore = read_layer_types(config, {"full_attention"});
  return spec;
}

DecoderSpec describe_llama(const Config& config) {
  return attention_only(config, read_attention(config));
}

DecoderSpec describe_qwen3_5(const Config& config) {
  AttentionSpec attention = read_attention(config, 256);
  attention.head_norms = true;
  attention.gated = true;
  NormSpec norm = read_norm(config);
  norm.gains_from_one = true;
  DecoderSpec spec = stack_of(config, attention, norm,
                              {.default_share = 0.25, .default_sections = {{11, 11, 10}}});

  const auto types = read_layer_types(config, {"full_attention", "linear_attention"});
  const int64_t interval = config.size("full_attention_interval", 4);
  for (int64_t i = 0; i < std::ssize(spec.layers); ++i) {
    const bool is_delta = types.empty() ? (i + 1) % interval != 0 : types[i] == "linear_attention";
    if (is_delta) spec.layers[i].mixer = read_delta(config);
  }
  return spec;
}

DecoderSpec describe_qwen3_vl(const Config& config) {
  AttentionSpec attention = read_attention(config, 128);
  attention.head_norms = true;
  return attention_only(config, attention,
                        {.default_theta = 5e5, .default_sections = {{24, 20, 20}}});
}

// Every layer has the window, unless the layers' types are listed.
DecoderSpec describe_mistral(const Config& config) {
  DecoderSpec spec = stack_of(config, read_attention(config), read_norm(config));
  const auto types = read_layer_types(config, {"full_attention", "sliding_attention"});
  for (size_t i = 0; i < spec.layers.size(); ++i) {
    if (!types.empty() && types[i] == "full_attention") continue;
    std::get<AttentionSpec>(spec.layers[i].mixer).window = read_window(config);
  }
  return spec;
}

DecoderSpec describe_phi3(const Config& config) {
  AttentionSpec attention = read_attention(config);
  attention.window = read_window(config);
  return stack_of(config, attention, read_norm(config), {.yarn_is_longrope = true});
}

void name_phi3_tensors(safetensors::TensorSet& tensors, const Config& config) {
  const AttentionSpec attention = read_attention(config);
  const int64_t width = config.size("hidden_size");
  const int64_t queries = attention.heads * attention.head_size;
  const int64_t keys = attention.kv_heads * attention.head_size;
  const int64_t inner = config.size("intermediate_size");
  split_tensors(tensors, "qkv_proj.weight", {queries + 2 * keys, width},
                {{"q_proj.weight", queries}, {"k_proj.weight", keys}, {"v_proj.weight", keys}});
  split_tensors(tensors, "gate_up_proj.weight", {2 * inner, width},
                {{"gate_proj.weight", inner}, {"up_proj.weight", inner}});
}

// Gemma 2 and 3. The last of every `interval` layers sees the whole text, and the others see a
// window and use the rotary embedding `sliding_rotary`.
DecoderSpec describe_gemma(const Config& config, AttentionSpec attention, int64_t interval,
                           int sliding_rotary) {
  if (config.flag("use_bidirectional_attention", false)) {
    throw config.unsupported("use_bidirectional_attention");
  }
  attention.scale = static_cast<float>(1 / std::sqrt(config.positive("query_pre_attn_scalar")));
  NormSpec norm = read_norm(config);
  norm.gains_from_one = true;
  DecoderSpec spec = stack_of(config, attention, norm);
  spec.embedding_scale = static_cast<float>(std::sqrt(spec.width));
  if (config.has("final_logit_softcapping")) {
    spec.logit_cap = static_cast<float>(config.positive("final_logit_softcapping"));
  }

  AttentionSpec sliding = attention;
  sliding.window = read_window(config);
  sliding.rotary = sliding_rotary;
  const auto types = read_layer_types(config, {"full_attention", "sliding_attention"});
  for (int64_t i = 0; i < std::ssize(spec.layers); ++i) {
    const bool slides = types.empty() ? (i + 1) % interval != 0 : types[i] == "sliding_attention";
    if (slides) spec.layers[i].mixer = sliding;
    spec.layers[i].post_norms = true;
  }
  return spec;
}

DecoderSpec describe_gemma2(const Config& config) {
  AttentionSpec attention = read_attention(config);
  if (config.has("attn_logit_softcapping")) {
    attention.cap = static_cast<float>(config.positive("attn_logit_softcapping"));
  }
  DecoderSpec spec = describe_gemma(config, attention, 2, 0);
  spec.rotaries = {read_rotary(config, spec.head_size)};
  return spec;
}

// The sliding layers have a rotary embedding of their own, which is never stretched.
DecoderSpec describe_gemma3(const Config& config) {
  if (config.has("attn_logit_softcapping")) throw config.unsupported("attn_logit_softcapping");
  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  DecoderSpec spec = describe_gemma(config, attention, config.size("sliding_window_pattern", 6), 1);
  spec.rotaries = {
      read_layer_rotary(config, spec.head_size, {"full_attention", "rope_theta", true, 1e6}),
      read_layer_rotary(config, spec.head_size,
                        {"sliding_attention", "rope_local_base_freq", false, 1e4})};
  return spec;
}

// The stated size is that of an MLP with no gate, which one with a gate matches in weights.
int64_t lfm2_inner_size(const Config& config) {
  const int64_t stated = config.size("block_ff_dim", config.size("intermediate_size"));
  if (!config.flag("block_auto_adjust_ff_dim", true)) return stated;
  const int64_t reduced = 2 * stated / 3;
  const char* const key = "block_ffn_dim_multiplier";
  if (!config.has(key)) return reduced;
  const double scaled = config.positive(key) * static_cast<double>(reduced);
  if (scaled > INT32_MAX) throw config.unsupported(key);
  return round_up(static_cast<int64_t>(scaled), config.size("block_multiple_of", 256));
}

DecoderSpec describe_lfm2(const Config& config) {
  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  const NormSpec norm{.epsilon = static_cast<float>(config.positive("norm_eps", 1e-5))};
  DecoderSpec spec = stack_of(config, attention, norm, {.default_theta = 1e6});

  const ShortConvSpec conv{config.size("conv_L_cache", 3), config.flag("conv_bias", false)};
  const MlpSpec mlp{lfm2_inner_size(config)};
  const auto types = read_layer_types(config, {"full_attention", "conv"});
  const std::vector<int64_t> listed = config.integers("full_attn_idxs");
  for (int64_t i = 0; i < std::ssize(spec.layers); ++i) {
    const bool is_unlisted = config.has("full_attn_idxs") && std::ranges::count(listed, i) == 0;
    if (types.empty() ? is_unlisted : types[i] == "conv") spec.layers[i].mixer = conv;
    spec.layers[i].mlp = mlp;
  }
  return spec;
}

void name_lfm2_tensors(safetensors::TensorSet& tensors, const Config& /*config*/) {
  respell_tensors(tensors, {{"operator_norm.", "input_layernorm."},
                            {"ffn_norm.", "post_attention_layernorm."},
                            {"embedding_norm.", "norm."},
                            {"q_layernorm.", "q_norm."},
                            {"k_layernorm.", "k_norm."},
                            {"self_attn.out_proj.", "self_attn.o_proj."},
                            {"feed_forward.w1.", "mlp.gate_proj."},
                            {"feed_forward.w3.", "mlp.up_proj."},
                            {"feed_forward.w2.", "mlp.down_proj."}});
}

ExpertsSpec read_experts(const Config& config) {
  constexpr int64_t kMostExperts = 1 << 16;
  const char* const key = config.has("num_local_experts") ? "num_local_experts" : "num_experts";
  const ExpertsSpec experts{
      .count = config.size(key, 128),
      .chosen = config.size("num_experts_per_tok", 8),
      .rescaled = config.flag("norm_topk_prob", false),
      .each = {config.size("moe_intermediate_size", 768), read_activation(config)}};
  if (experts.count > kMostExperts) throw config.unsupported(key);
  if (experts.chosen > experts.count) {
    throw config.fault("num_experts_per_tok", fmt::format("is more than '{}'", key));
  }
  return experts;
}

DecoderSpec describe_qwen3_moe(const Config& config) {
  AttentionSpec attention = read_attention(config);
  attention.head_norms = true;
  DecoderSpec spec = attention_only(config, attention);
  const ExpertsSpec experts = read_experts(config);
  const std::vector<int64_t> dense = config.integers("mlp_only_layers");
  const int64_t interval = config.size("decoder_sparse_step", 1);
  for (int64_t i = 0; i < std::ssize(spec.layers); ++i) {
    if ((i + 1) % interval == 0 && std::ranges::count(dense, i) == 0) spec.layers[i].mlp = experts;
  }
  return spec;
}

// Published files have three matrices for each expert. In memory, and so in what some trainers
// save, a layer's experts are stacked in two tensors.
void name_expert_tensors(safetensors::TensorSet& tensors, const Config& config) {
  const ExpertsSpec experts = read_experts(config);
  const int64_t width = config.size("hidden_size");
  const int64_t inner = experts.each.inner;
  std::vector<TensorPiece> gates_and_ups;
  std::vector<TensorPiece> downs;
  for (int64_t i = 0; i < experts.count; ++i) {
    gates_and_ups.push_back({fmt::format("experts.{}.gate_proj.weight", i), inner});
    gates_and_ups.push_back({fmt::format("experts.{}.up_proj.weight", i), inner});
    downs.push_back({fmt::format("experts.{}.down_proj.weight", i), width});
  }
  split_tensors(tensors, "experts.gate_up_proj", {experts.count, 2 * inner, width}, gates_and_ups);
  split_tensors(tensors, "experts.down_proj", {experts.count, width, inner}, downs);
}

// The wrapper may hold any decoder, but the published models all have Llama's.
DecoderSpec describe_idefics3(const Config& config) {
  const std::string type = config.text("model_type", "llama");
  if (type != "llama" && type != "vllama3") throw config.unsupported("model_type");
  return describe_llama(config);
}

constexpr std::string_view kLlamaDefaults = R"({
  "vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008, "num_hidden_layers": 32,
  "num_attention_heads": 32, "max_position_embeddings": 2048})";

constexpr std::string_view kGemma2Defaults = R"({
  "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096, "query_pre_attn_scalar": 256,
  "hidden_activation": "gelu_pytorch_tanh", "attn_logit_softcapping": 50.0,
  "final_logit_softcapping": 30.0})";

constexpr std::string_view kGemma3Defaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096,
  "query_pre_attn_scalar": 256, "hidden_activation": "gelu_pytorch_tanh",
  "max_position_embeddings": 131072})";

constexpr std::array kFamilies{
    Family{.model_type = "gemma2",
           .describe = describe_gemma2,
           .defaults = kGemma2Defaults,
           .ties_by_default = true},
    Family{.model_type = "gemma3",
           .describe = describe_gemma3,
           .defaults = kGemma3Defaults,
           .ties_by_default = true,
           .tower = &kGemma3Tower},
    Family{.model_type = "idefics3",
           .describe = describe_idefics3,
           .defaults = kLlamaDefaults,
           .tower = &kSmolVlmTower},
    Family{.model_type = "lfm2",
           .describe = describe_lfm2,
           .defaults = R"({"num_key_value_heads": 8, "intermediate_size": 12288,
                           "block_ffn_dim_multiplier": 1})",
           .ties_by_default = true,
           .name_tensors = name_lfm2_tensors},
    Family{.model_type = "llama", .describe = describe_llama},
    Family{.model_type = "mistral",
           .describe = describe_mistral,
           .defaults = R"({"num_key_value_heads": 8, "sliding_window": 4096})"},
    Family{.model_type = "phi3",
           .describe = describe_phi3,
           .defaults = R"({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096})",
           .name_tensors = name_phi3_tensors},
    Family{.model_type = "qwen2", .describe = describe_llama},
    Family{.model_type = "qwen3", .describe = describe_qwen3},
    Family{.model_type = "qwen3_5", .describe = describe_qwen3_5, .tower = &kQwen3_5Tower},
    Family{.model_type = "qwen3_moe",
           .describe = describe_qwen3_moe,
           .defaults = R"({"num_key_value_heads": 4, "intermediate_size": 6144})",
           .name_tensors = name_expert_tensors},
    Family{.model_type = "qwen3_vl", .describe = describe_qwen3_vl, .tower = &kQwen3VlTower},
    Family{.model_type = "smolvlm",
           .describe = describe_idefics3,
           .defaults = kLlamaDefaults,
           .tower = &kSmolVlmTower},
};

// A family's weights under another head, such as a classifier's, would convert into nonsense.
void require_generator(const Config& config) {
  const auto generates = [](std::string_view name) {
    return name.ends_with("ForCausalLM") || name.ends_with("ForConditionalGeneration");
  };
  const std::vector<std::string> names = config.texts("architectures");
  if (!names.empty() && std::ranges::none_of(names, generates)) {
    throw config.unsupported("architectures", "only models that generate text can");
  }
}

}  // namespace

DecoderSpec describe_qwen3(const Config& config) {
  AttentionSpec attention = read_attention(config, 128);
  attention.head_norms = true;
  return attention_only(config, attention);
}

const Family& find_family(const Config& config) {
  const std::string type = config.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    // The text half of a multimodal model, saved alone, has the suffix.
    if (type == family.model_type || type == std::string(family.model_type) + "_text") {
      require_generator(config);
      return family;
    }
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  const std::vector<std::string> names = config.texts("architectures");
  throw config.unsupported(
      "model_type", fmt::format("the architecture {}is unsupported, and the supported ones are {}",
                                names.empty() ? "" : names[0] + " ", known));
}

}  // namespace minnow::load
