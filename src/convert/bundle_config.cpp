#include "convert/bundle_config.h"

#include <algorithm>

#include "base/json.h"
#include "load/checkpoint/chat_settings.h"
#include "load/checkpoint/rotary.h"
#include "load/checkpoint/tokenizer_config.h"
#include "load/checkpoint/tower_graph.h"

namespace minnow::convert {
namespace {

// What MNN's exporter long wrote: it keeps greedy decoding from repeating itself for ever.
constexpr double kMildPenalty = 1.1;

void add_sampling(Json& keys, const load::Config& generation) {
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

std::vector<double> channel_values(const load::Config& processor, const char* key) {
  std::vector<double> values = processor.numbers(key);
  if (values.size() < 2) values.resize(3, values.empty() ? 0.5 : values[0]);
  if (values.size() != 3) throw processor.fault(key, "must have a value for each of 3 channels");
  return values;
}

// Older processors have the limits as keys of their own; newer ones call the areas "edges".
void add_pixel_limits(Json& keys, const load::Config& processor) {
  for (const auto& [older, newer] :
       {std::pair{"min_pixels", "shortest_edge"}, {"max_pixels", "longest_edge"}}) {
    const load::Config holder = processor.has(older) ? processor : processor.section("size");
    const char* key = processor.has(older) ? older : newer;
    if (!holder.has(key)) continue;
    keys[fmt::format("image_{}", older)] =
        static_cast<int64_t>(std::clamp<double>(holder.positive(key), 1, INT32_MAX));
  }
}

void add_vision(Json& keys, const load::Checkpoint& checkpoint) {
  constexpr double kWhite = 255;
  const load::Config combined =
      load::Config::read_if_present(checkpoint.folder / "processor_config.json");
  const load::Config processor =
      combined.has("image_processor")
          ? combined.section("image_processor")
          : load::Config::read_if_present(checkpoint.folder / "preprocessor_config.json");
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
  keys["num_grid_per_side"] = load::position_table_side(checkpoint);
  for (const auto& [ours, theirs] : {std::pair{"vision_start", "vision_start_token_id"},
                                     {"vision_end", "vision_end_token_id"},
                                     {"image_pad", "image_token_id"}}) {
    keys[ours] =
        load::checked_token(checkpoint, checkpoint.config, theirs, checkpoint.config.size(theirs));
  }
}

Json jinja_keys(const load::Checkpoint& checkpoint, const text::StoredChat& chat) {
  Json keys{{"chat_template", chat.chat_template}};
  const std::string tools = load::read_templates(checkpoint.folder).tools;
  if (!tools.empty()) keys["tool_template"] = tools;
  if (!chat.bos.empty()) keys["bos"] = chat.bos;
  if (!chat.eos.empty()) keys["eos"] = chat.eos;
  Json variables = load::template_variables(checkpoint, chat.chat_template + tools);
  if (!variables.empty()) keys["context"] = std::move(variables);
  return keys;
}

}  // namespace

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
  add_sampling(keys, load::generation_config(checkpoint));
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
