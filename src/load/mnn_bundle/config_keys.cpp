#include "load/mnn_bundle/config_keys.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>

#include "base/json.h"
#include "base/spelling.h"

namespace minnow::load {
namespace {

enum class Kind : uint8_t { kFlag, kInteger, kNumber, kText, kFile, kList, kObject, kAny };

constexpr double kLargest = 1e9;
constexpr double kTiny = 1e-6;

struct Key {
  std::string_view name;
  Kind kind = Kind::kAny;
  double low = 0;  // The range of a number.
  double high = kLargest;
};

constexpr Key kUsedKeys[] = {
    // Files.
    {"base_dir", Kind::kFile},
    {"llm_config", Kind::kFile},
    {"llm_model", Kind::kFile},
    {"llm_weight", Kind::kFile},
    {"tokenizer_file", Kind::kFile},
    {"embedding_file", Kind::kFile},
    {"ple_embed_file", Kind::kFile},
    {"context_file", Kind::kFile},
    {"visual_model", Kind::kFile},
    {"mtp_model", Kind::kFile},
    // The model.
    {"model_type", Kind::kText},
    {"hidden_size", Kind::kInteger, 1},
    {"max_position_embeddings", Kind::kInteger, 0, 1e18},
    {"attention_mask", Kind::kText},
    {"attention_type", Kind::kText},
    {"sliding_window", Kind::kInteger},
    {"attn_scale", Kind::kNumber, -kLargest},
    {"is_mrope", Kind::kFlag},
    {"mrope_axes", Kind::kInteger, 1, 8},
    {"tie_embeddings"},
    {"ple_embed_dim", Kind::kInteger},
    {"ple_embed_scale", Kind::kNumber},
    {"ple_quant"},
    // Pictures.
    {"is_visual", Kind::kFlag},
    {"image_mean", Kind::kList},
    {"image_norm", Kind::kList},
    {"image_min_pixels", Kind::kInteger, 1},
    {"image_max_pixels", Kind::kInteger, 1},
    {"image_size", Kind::kInteger, 1},
    {"image_max_size", Kind::kInteger, 1},
    {"image_size_unit", Kind::kInteger, 1},
    {"num_grid_per_side", Kind::kInteger, 1},
    {"vision_merge_size", Kind::kInteger, 1},
    {"vision_processor", Kind::kObject},
    // A negative token means that the model has none.
    {"vision_start", Kind::kInteger, -kLargest},
    {"vision_end", Kind::kInteger, -kLargest},
    {"image_pad", Kind::kInteger, -kLargest},
    // The prompt.
    {"jinja", Kind::kObject},
    {"enable_thinking", Kind::kFlag},
    {"bos", Kind::kText},
    {"system_prompt_template", Kind::kText},
    {"user_prompt_template", Kind::kText},
    {"assistant_prompt_template", Kind::kText},
    {"prompt_template", Kind::kText},
    {"system_prompt", Kind::kText},
    {"use_template", Kind::kFlag},
    // Running.
    {"backend_type", Kind::kText},
    {"precision", Kind::kText},
    {"attention_mode", Kind::kInteger},
    {"chunk", Kind::kInteger},
    {"max_new_tokens", Kind::kInteger, -1, 1e18},
    {"reuse_kv", Kind::kFlag},
    {"speculative_type", Kind::kText},
    {"draft_predict_length", Kind::kInteger, 1},
    // Sampling.
    {"sampler_type", Kind::kText},
    {"mixed_samplers", Kind::kList},
    {"penalty_sampler", Kind::kText},
    {"temperature", Kind::kNumber},
    {"top_k", Kind::kInteger, -1},
    {"top_p", Kind::kNumber, 0, 1},
    {"min_p", Kind::kNumber, 0, 1},
    {"tfs_z", Kind::kNumber, 0, 1},
    {"typical", Kind::kNumber, 0, 1},
    {"repetition_penalty", Kind::kNumber},
    {"presence_penalty", Kind::kNumber, -kLargest},
    {"frequency_penalty", Kind::kNumber, -kLargest},
    {"penalty_window", Kind::kInteger},
    {"n_gram", Kind::kInteger, 1, 1024},
    {"ngram_factor", Kind::kNumber, kTiny},
    {"logit_bias", Kind::kObject},
    {"banned_tokens", Kind::kList},
};

constexpr Key kIgnoredKeys[] = {
    // Tuning of MNN's own engine.
    {"thread_num", Kind::kInteger},
    {"memory", Kind::kText},
    {"power", Kind::kText},
    {"mllm", Kind::kObject},
    {"use_mmap", Kind::kFlag},
    {"use_cached_mmap"},
    {"mmap_size"},
    {"kvcache_mmap"},
    {"kvcache_limit"},
    {"tmp_path"},
    {"prefix_cache_path"},
    {"npu_model_dir"},
    {"dynamic_option"},
    {"chunk_limits"},
    {"async"},
    {"prompt_cache"},
    {"max_all_tokens"},
    {"all_logits"},
    {"hidden_states"},
    {"timeout_ms"},
    {"cpu_core_ids"},
    {"cpu_sme2_neon_division_ratio"},
    {"cpu_sme_core_num"},
    {"enable_debug"},
    // Facts that the graphs state better.
    {"layer_nums"},
    {"key_value_shape"},
    {"attention_fused"},
    {"is_single"},
    {"has_deepstack"},
    {"sliding_attn_layers"},
    {"layer_types"},
    {"model_name"},
    {"chat_template"},
    {"mrope_section"},
    {"scale_emb"},
    // Video, and the encoders of other families.
    {"video_pad"},
    {"video_fps"},
    {"video_max_frames"},
    {"video_max_pixels"},
    {"video_max_vision_tokens"},
    {"vision_type"},
    {"patch_size"},
    {"global_image"},
    {"vision_id_start_id"},
    {"vision_id_end_id"},
    {"vision_slice_start_id"},
    {"vision_slice_end_id"},
    // Tuning of MNN's own drafters.
    {"ngram_match_maxlen"},
    {"draft_match_strictness"},
    {"draft_selection_rule"},
    {"ngram_update"},
    {"lookup_file"},
    {"draft_model"},
    {"eagle_model"},
    {"eagle_fc"},
    {"eagle_d2t"},
    {"eagle_depth"},
    {"eagle_topk"},
    {"dflash_model"},
    {"dflash_fc"},
    {"dflash_kvmat"},
    {"dflash_shared_lmhead_input"},
    {"dflash_shift_label"},
    {"dflash_block_size"},
    {"dflash_mask_token_id"},
    {"dflash_target_layer_ids"},
    // Sound, which Minnow neither takes nor makes.
    {"is_audio"},
    {"audio_model"},
    {"audio_pad"},
    {"audio_start"},
    {"audio_end"},
    {"audio_type"},
    {"has_talker"},
    {"talker_max_new_tokens"},
    {"talker_speaker"},
    {"talker_model"},
    {"talker_weight"},
    {"talker_embedding_file"},
    {"predit_model"},
    {"dit_model"},
    {"bigvgan_model"},
    {"spk_dict"},
    {"dit_steps"},
    {"dit_solver"},
};

constexpr std::pair<std::string_view, std::string_view> kOlderSpellings[] = {
    {"topK", "top_k"},
    {"topP", "top_p"},
    {"minP", "min_p"},
    {"tfsZ", "tfs_z"},
    {"penalty", "repetition_penalty"},
    {"quant_qkv", "attention_mode"},
};

// Ignored keys with which a user would expect to change a reply. Exporters put none in config.json.
constexpr std::pair<std::string_view, std::string_view> kAdvice[] = {
    {"chat_template", "it belongs inside 'jinja', in llm_config.json"},
    {"image_size", "use --image-pixels"},
    {"max_all_tokens", "use --context"},
    {"timeout_ms", "use 'max_new_tokens' or --max-tokens"},
    {"draft_model", "use --draft"},
};

constexpr std::string_view kJinjaKeys[] = {"chat_template", "tool_template", "bos", "eos",
                                           "context"};

const Key* find_key(std::span<const Key> keys, std::string_view name) {
  const auto found = std::ranges::find(keys, name, &Key::name);
  return found == keys.end() ? nullptr : &*found;
}

std::string_view current_spelling(std::string_view name) {
  for (const auto& [older, current] : kOlderSpellings) {
    if (name == older) return current;
  }
  return name;
}

std::string suggestion(std::string_view name) {
  const auto distance = [&](const Key& key) { return edit_distance(name, key.name); };
  const Key& nearest = *std::ranges::min_element(kUsedKeys, {}, distance);
  if (distance(nearest) > 2) return "";
  return fmt::format("; did you mean '{}'?", nearest.name);
}

// What the value should have been, if it is not that.
std::optional<std::string> unmet_need(const Key& key, const Json& value) {
  const auto unless = [](bool met, std::string need) {
    return met ? std::nullopt : std::optional(std::move(need));
  };
  switch (key.kind) {
    case Kind::kFlag: return unless(value.is_boolean(), "true or false");
    case Kind::kText:
    case Kind::kFile: return unless(value.is_string(), "a string");
    case Kind::kList: return unless(value.is_array(), "a list");
    case Kind::kObject: return unless(value.is_object(), "an object");
    case Kind::kAny: return std::nullopt;
    case Kind::kInteger:
    case Kind::kNumber: break;
  }
  const bool whole = key.kind == Kind::kInteger;
  const char* const noun = whole ? "a whole number" : "a number";
  if (!value.is_number()) return noun;
  const auto number = value.get<double>();
  if (whole && number != std::floor(number)) return noun;
  return unless(number >= key.low && number <= key.high,
                fmt::format("{} from {} to {}", noun, key.low, key.high));
}

// Why the key is dropped, if it is.
std::optional<std::string> objection(const Json& keys, std::string_view name, const Json& value) {
  const std::string_view current = current_spelling(name);
  const Key* key = find_key(kUsedKeys, current);
  if (key == nullptr) key = find_key(kIgnoredKeys, current);
  if (key == nullptr) return "it is not a known key" + suggestion(name);
  if (const auto need = unmet_need(*key, value)) {
    return fmt::format("it must be {}, not {:.60}", *need, dump_json(value));
  }
  const auto rival = keys.find(current);
  if (current != name && rival != keys.end() && !unmet_need(*key, *rival)) {
    return fmt::format("its newer spelling '{}' is set too", current);
  }
  return std::nullopt;
}

void vet_jinja_keys(Json& jinja, std::string_view source, const Monitor& monitor) {
  Json kept = Json::object();
  for (auto& [name, value] : jinja.items()) {
    if (std::ranges::find(kJinjaKeys, name) != std::end(kJinjaKeys)) {
      kept[name] = std::move(value);
    } else {
      monitor.warn(fmt::format(
          "{}: 'jinja.{:.80}' is ignored: a template's variables belong inside jinja.context",
          source, name));
    }
  }
  jinja = std::move(kept);
}

// Users write the switch at the top, and the template reads it from its context.
void move_thinking_switch(Json& keys) {
  constexpr const char* kSwitch = "enable_thinking";
  if (!keys.contains(kSwitch)) return;
  const Json patch = {{"jinja", {{"context", {{kSwitch, keys[kSwitch]}}}}}, {kSwitch, nullptr}};
  keys.merge_patch(patch);
}

}  // namespace

void vet_keys(Json& keys, std::string_view source, const Monitor& monitor) {
  Json kept = Json::object();
  for (const auto& [name, value] : keys.items()) {
    if (value.is_null()) continue;
    const std::string shown = name.substr(0, 80);
    if (const auto reason = objection(keys, shown, value)) {
      monitor.warn(fmt::format("{}: '{}' is ignored: {}", source, shown, *reason));
    } else {
      kept[std::string(current_spelling(name))] = value;
    }
  }
  if (kept.contains("jinja")) vet_jinja_keys(kept["jinja"], source, monitor);
  move_thinking_switch(kept);
  keys = std::move(kept);
}

std::string_view advice_on_key(std::string_view key) {
  for (const auto& [name, advice] : kAdvice) {
    if (key == name) return advice;
  }
  return {};
}

bool is_ignored_key(std::string_view key) { return find_key(kIgnoredKeys, key) != nullptr; }

bool is_file_key(std::string_view key) {
  const Key* found = find_key(kUsedKeys, key);
  return found != nullptr && found->kind == Kind::kFile;
}

}  // namespace minnow::load
