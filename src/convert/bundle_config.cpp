#include "convert/bundle_config.h"

#include <algorithm>

#include "base/json.h"
#include "convert/rotary.h"
#include "convert/tokenizer_config.h"
#include "convert/tower_graph.h"

namespace minnow::convert {
namespace {

// What MNN's exporter long wrote: it keeps greedy decoding from repeating itself for ever.
constexpr double kMildPenalty = 1.1;

Config generation_config(const Checkpoint& checkpoint) {
  return Config::read_if_present(checkpoint.folder / "generation_config.json");
}

int64_t checked_token(const Checkpoint& checkpoint, const Config& config, const char* key,
                      int64_t id) {
  if (id < 0 || id >= checkpoint.vocabulary) {
    throw config.fault(
        key, fmt::format("has {}, outside the vocabulary of {}", id, checkpoint.vocabulary));
  }
  return id;
}

void add_sampling(Json& keys, const Config& generation) {
  const bool samples =
      generation.flag("do_sample", false) && generation.number("temperature", 1) > 0;
  const double penalty =
      generation.positive("repetition_penalty", generation.has("do_sample") ? 1 : kMildPenalty);
  // Where MNN has renamed a key, the older name is the one that every release reads.
  if (penalty != 1) keys["penalty"] = penalty;
  if (!samples) {
    // Unlike "greedy", this type lets the sampling keys that a user adds take effect.
    keys["sampler_type"] = "penalty";
    keys["penalty"] = penalty;
    return;
  }
  keys["sampler_type"] = "mixed";
  Json order = Json::array();
  if (generation.has("presence_penalty")) {
    keys["presence_penalty"] = generation.number("presence_penalty");
  }
  if (penalty != 1 || keys.contains("presence_penalty")) order.push_back("penalty");
  if (const double top_k = generation.number("top_k", 50); top_k >= 1) {
    keys["topK"] = static_cast<int64_t>(std::min(top_k, 1e9));
    order.push_back("topK");
  }
  if (const double top_p = generation.positive("top_p", 1); top_p < 1) {
    keys["topP"] = top_p;
    order.push_back("topP");
  }
  keys["temperature"] = generation.number("temperature", 1);
  order.push_back("temperature");
  keys["mixed_samplers"] = std::move(order);
}

std::vector<double> channel_values(const Config& processor, const char* key) {
  std::vector<double> values = processor.numbers(key);
  if (values.size() < 2) values.resize(3, values.empty() ? 0.5 : values[0]);
  if (values.size() != 3) throw processor.fault(key, "must have a value for each of 3 channels");
  return values;
}

// Older processors have the limits as keys of their own; newer ones call the areas "edges".
void add_pixel_limits(Json& keys, const Config& processor) {
  for (const auto& [older, newer] :
       {std::pair{"min_pixels", "shortest_edge"}, {"max_pixels", "longest_edge"}}) {
    const Config holder = processor.has(older) ? processor : processor.section("size");
    const char* key = processor.has(older) ? older : newer;
    if (!holder.has(key)) continue;
    keys[fmt::format("image_{}", older)] =
        static_cast<int64_t>(std::clamp<double>(holder.positive(key), 1, INT32_MAX));
  }
}

void add_vision(Json& keys, const Checkpoint& checkpoint) {
  constexpr double kWhite = 255;
  const Config combined = Config::read_if_present(checkpoint.folder / "processor_config.json");
  const Config processor =
      combined.has("image_processor")
          ? combined.section("image_processor")
          : Config::read_if_present(checkpoint.folder / "preprocessor_config.json");
  keys["is_visual"] = true;
  for (const double mean : channel_values(processor, "image_mean")) {
    keys["image_mean"].push_back(mean * kWhite);
  }
  for (const double deviation : channel_values(processor, "image_std")) {
    if (deviation <= 0) throw processor.fault("image_std", "must be above 0");
    keys["image_norm"].push_back(1 / (deviation * kWhite));
  }
  add_pixel_limits(keys, processor);
  keys["image_size"] = 420;  // What MNN stretches a picture to when it is given no size.
  keys["num_grid_per_side"] = position_table_side(checkpoint);
  for (const auto& [ours, theirs] : {std::pair{"vision_start", "vision_start_token_id"},
                                     {"vision_end", "vision_end_token_id"},
                                     {"image_pad", "image_token_id"}}) {
    keys[ours] =
        checked_token(checkpoint, checkpoint.config, theirs, checkpoint.config.size(theirs));
  }
}

Json jinja_keys(const Checkpoint& checkpoint, const text::StoredChat& chat) {
  Json keys{{"chat_template", chat.chat_template}};
  const std::string tools = read_templates(checkpoint.folder).tools;
  if (!tools.empty()) keys["tool_template"] = tools;
  if (!chat.bos.empty()) keys["bos"] = chat.bos;
  if (!chat.eos.empty()) keys["eos"] = chat.eos;
  const TokenizerConfig settings = read_tokenizer_config(checkpoint.folder, checkpoint.vocabulary);
  const std::string templates = chat.chat_template + tools;
  for (const auto& [name, token] : settings.named_tokens) {
    if (name == "bos_token" || name == "eos_token") continue;
    if (templates.find(name) != std::string::npos) keys["context"][name] = token;
  }
  return keys;
}

}  // namespace

text::TokenizerExport read_chat_settings(const Checkpoint& checkpoint,
                                         const text::Tokenizer& tokenizer) {
  const TokenizerConfig settings = read_tokenizer_config(checkpoint.folder, checkpoint.vocabulary);
  text::TokenizerExport result{
      .chat = {read_templates(checkpoint.folder).chat, settings.token_named("bos_token"),
               settings.token_named("eos_token")},
      .extra = settings.extra};
  const auto add_stop = [&](int64_t id) {
    if (std::ranges::count(result.stop_ids, id) == 0) {
      result.stop_ids.push_back(static_cast<text::TokenId>(id));
    }
  };
  if (!result.chat.eos.empty()) {
    if (const auto id = tokenizer.find(result.chat.eos)) add_stop(*id);
  }
  const char* const key = "eos_token_id";
  for (const Config& config :
       {generation_config(checkpoint), checkpoint.config, checkpoint.text_config}) {
    for (const int64_t id : config.integers(key)) {
      add_stop(checked_token(checkpoint, config, key, id));
    }
  }
  for (const text::TokenId id : tokenizer.stop_ids()) add_stop(id);
  return result;
}

Json run_config(const Checkpoint& checkpoint) {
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
  add_sampling(keys, generation_config(checkpoint));
  return keys;
}

Json model_config(const Checkpoint& checkpoint, const text::StoredChat& chat) {
  const Config& config = checkpoint.text_config;
  Json keys{{"model_type", checkpoint.family.model_type},
            {"hidden_size", checkpoint.width},
            {"layer_nums", config.size("num_hidden_layers")},
            {"attention_mask", "float"},
            {"attention_type", "full"},
            {"is_mrope", checkpoint.family.three_axis_rope}};
  if (const auto length = trained_length(config)) keys["max_position_embeddings"] = *length;
  if (checkpoint.has_tower()) add_vision(keys, checkpoint);
  if (!chat.chat_template.empty()) keys["jinja"] = jinja_keys(checkpoint, chat);
  return keys;
}

}  // namespace minnow::convert
