#include "convert/bundle_config.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/qwen_pictures.h"
#include "load/checkpoint/rotary.h"
#include "load/checkpoint/tokenizer_config.h"
#include "load/checkpoint/tower_graph.h"

namespace minnow::convert {
namespace {

void add_sampling(Json& keys, const load::GenerationDefaults& asked) {
  // Where MNN has renamed a key, the older name is the one that every release reads.
  if (asked.repeat_penalty != 1) keys["penalty"] = asked.repeat_penalty;
  if (!asked.samples) {
    // Unlike "greedy", this type lets the sampling keys that a user adds take effect.
    keys["sampler_type"] = "penalty";
    keys["penalty"] = asked.repeat_penalty;
    return;
  }
  keys["sampler_type"] = "mixed";
  Json order = Json::array();
  if (asked.presence_penalty) keys["presence_penalty"] = *asked.presence_penalty;
  if (asked.repeat_penalty != 1 || asked.presence_penalty) order.push_back("penalty");
  if (asked.top_k > 0) {
    keys["topK"] = asked.top_k;
    order.push_back("topK");
  }
  if (asked.top_p < 1) {
    keys["topP"] = asked.top_p;
    order.push_back("topP");
  }
  keys["temperature"] = asked.temperature;
  order.push_back("temperature");
  keys["mixed_samplers"] = std::move(order);
}

void add_vision(Json& keys, const load::Checkpoint& checkpoint) {
  const load::QwenPictures pictures = load::read_qwen_pictures(checkpoint);
  keys["is_visual"] = true;
  keys["image_mean"] = pictures.pixels.mean;
  keys["image_norm"] = pictures.pixels.scale;
  if (pictures.min_pixels) keys["image_min_pixels"] = *pictures.min_pixels;
  if (pictures.max_pixels) keys["image_max_pixels"] = *pictures.max_pixels;
  keys["image_size"] = 420;  // What MNN stretches a picture to when it is given no size.
  keys["num_grid_per_side"] = load::position_table_side(checkpoint);
  for (const auto& [ours, theirs] : {std::pair{"vision_start", "vision_start_token_id"},
                                     {"vision_end", "vision_end_token_id"}}) {
    keys[ours] =
        load::checked_token(checkpoint, checkpoint.config, theirs, checkpoint.config.size(theirs));
  }
  keys["image_pad"] = pictures.marker;
}

Json jinja_keys(const load::Checkpoint& checkpoint, const text::StoredChat& chat) {
  Json keys{{"chat_template", chat.chat_template}};
  const std::string tools = load::read_templates(checkpoint.folder).tools;
  if (!tools.empty()) keys["tool_template"] = tools;
  if (!chat.bos.empty()) keys["bos"] = chat.bos;
  if (!chat.eos.empty()) keys["eos"] = chat.eos;
  Json variables = load::template_variables(
      load::read_tokenizer_config(checkpoint.folder, checkpoint.vocabulary),
      chat.chat_template + tools);
  if (!variables.empty()) keys["context"] = std::move(variables);
  return keys;
}

}  // namespace

void refuse_unwritable(const load::Checkpoint& checkpoint) {
  const auto refuse_if = [&](bool has, std::string_view what) {
    if (!has) return;
    throw Error(ErrorCode::kUnsupported,
                "{}: this {} model has {}, which Minnow cannot write as an MNN bundle; `minnow "
                "run` and `minnow serve` take the checkpoint itself",
                checkpoint.folder.string(), checkpoint.family.model_type, what);
  };
  const load::DecoderSpec& spec = checkpoint.spec();
  for (const load::LayerSpec& layer : spec.layers) {
    refuse_if(std::holds_alternative<load::ExpertsSpec>(layer.mlp), "a mixture of experts");
    if (const auto* attention = std::get_if<load::AttentionSpec>(&layer.mixer)) {
      refuse_if(attention->window > 0, "a sliding window");
      const float share = attention->scale * std::sqrt(static_cast<float>(attention->head_size));
      refuse_if(share != 0 && std::abs(share - 1) > 1e-6F, "attention with a scale of its own");
    }
  }
  for (const load::Rotary& rotary : spec.rotaries) {
    refuse_if(!rotary.long_frequencies.empty(), "longrope's two sets of frequencies");
  }
  refuse_if(spec.deepstack_layers > 0, "a vision tower with deepstack");
  refuse_if(checkpoint.has_tower() && checkpoint.family.tower != &load::kQwen3_5Tower,
            "a vision tower other than Qwen3.5's");
}

Json run_config(const load::Checkpoint& checkpoint) {
  const Json machine{{"backend_type", "cpu"}, {"thread_num", 4}, {"memory", "low"}};
  Json keys{{"llm_model", "llm.mnn"},
            {"llm_weight", "llm.mnn.weight"},
            {"tokenizer_file", kTokenizerFile},
            {"precision", "low"}};
  keys.update(machine);
  if (checkpoint.has_tower()) {
    keys["mllm"] = machine;
    keys["mllm"]["precision"] = "normal";
  }
  add_sampling(keys, load::read_generation_defaults(checkpoint.folder));
  return keys;
}

Json model_config(const load::Checkpoint& checkpoint, const text::StoredChat& chat) {
  const load::Config& config = checkpoint.text_config;
  Json keys{{"model_type", checkpoint.family.model_type},
            {"hidden_size", checkpoint.width},
            {"layer_nums", config.size("num_hidden_layers")},
            {"attention_mask", "float"},
            {"attention_type", "full"},
            {"is_mrope", checkpoint.spec().position_axes() > 1}};
  if (const auto length = load::trained_length(config)) keys["max_position_embeddings"] = *length;
  if (checkpoint.has_tower()) add_vision(keys, checkpoint);
  if (!chat.chat_template.empty()) keys["jinja"] = jinja_keys(checkpoint, chat);
  return keys;
}

}  // namespace minnow::convert
