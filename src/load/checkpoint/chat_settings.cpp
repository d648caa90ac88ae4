#include "load/checkpoint/chat_settings.h"

#include <algorithm>

#include "base/json.h"

namespace minnow::load {
namespace {

// What MNN's exporter long wrote: it keeps greedy decoding from repeating itself for ever.
constexpr double kMildPenalty = 1.1;

Config generation_config(const std::filesystem::path& folder) {
  return Config::read_if_present(folder / "generation_config.json");
}

}  // namespace

GenerationDefaults read_generation_defaults(const std::filesystem::path& folder) {
  const Config config = generation_config(folder);
  GenerationDefaults asked{
      .repeat_penalty =
          config.positive("repetition_penalty", config.has("do_sample") ? 1 : kMildPenalty),
      .samples = config.flag("do_sample", false) && config.number("temperature", 1) > 0};
  if (!asked.samples) return asked;
  asked.temperature = config.number("temperature", 1);
  asked.top_k = static_cast<int64_t>(std::clamp(config.number("top_k", 50), 0.0, 1e9));
  asked.top_p = std::min(config.positive("top_p", 1), 1.0);
  if (config.has("presence_penalty")) asked.presence_penalty = config.number("presence_penalty");
  return asked;
}

int64_t checked_token(const Checkpoint& checkpoint, const Config& config, const char* key,
                      int64_t id) {
  if (id < 0 || id >= checkpoint.vocabulary) {
    throw config.fault(
        key, fmt::format("has {}, outside the vocabulary of {}", id, checkpoint.vocabulary));
  }
  return id;
}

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
       {generation_config(checkpoint.folder), checkpoint.config, checkpoint.text_config}) {
    for (const int64_t id : config.integers(key)) {
      add_stop(checked_token(checkpoint, config, key, id));
    }
  }
  for (const text::TokenId id : tokenizer.stop_ids()) add_stop(id);
  return result;
}

Json template_variables(const TokenizerConfig& settings, std::string_view templates) {
  Json variables = Json::object();
  for (const auto& [name, token] : settings.named_tokens) {
    if (name == "bos_token" || name == "eos_token") continue;
    if (templates.find(name) != std::string_view::npos) variables[name] = token;
  }
  return variables;
}

}  // namespace minnow::load
