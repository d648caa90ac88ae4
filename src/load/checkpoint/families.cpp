#include "load/checkpoint/families.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <tuple>

namespace minnow::load {
namespace {

void refuse_unsupported(const Config& config) {
  const std::string activation = config.text("hidden_act", "silu");
  if (activation != "silu" && activation != "swish") throw config.unsupported("hidden_act");
  if (config.flag("use_sliding_window", false)) throw config.unsupported("use_sliding_window");
  if (config.flag("rope_interleaved", false)) throw config.unsupported("rope_interleaved");
  if (!config.flag("attn_output_gate", true)) throw config.unsupported("attn_output_gate");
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
  const LayerSpec layer{
      .mixer = attention, .mlp = {config.size("intermediate_size")}, .norms = norm};
  return {.width = config.size("hidden_size"),
          .head_size = attention.head_size,
          .rotary = read_rotary(config, attention.head_size, habits),
          .layers = std::vector<LayerSpec>(count, layer),
          .final_norm = norm,
          .head_layer = layer};
}

DecoderSpec attention_only(const Config& config, const AttentionSpec& attention) {
  DecoderSpec spec = stack_of(config, attention, read_norm(config));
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
  DecoderSpec spec = stack_of(config, attention, norm, {.default_share = 0.25, .three_axes = true});

  const auto types = read_layer_types(config, {"full_attention", "linear_attention"});
  const int64_t interval = config.size("full_attention_interval", 4);
  for (int64_t i = 0; i < std::ssize(spec.layers); ++i) {
    const bool is_delta = types.empty() ? (i + 1) % interval != 0 : types[i] == "linear_attention";
    if (is_delta) spec.layers[i].mixer = read_delta(config);
  }
  return spec;
}

constexpr std::array kFamilies{
    Family{.model_type = "llama", .describe = describe_llama},
    Family{.model_type = "qwen2", .describe = describe_llama},
    Family{.model_type = "qwen3", .describe = describe_qwen3},
    Family{.model_type = "qwen3_5", .describe = describe_qwen3_5, .may_have_tower = true},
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
