#include "load/checkpoint/chat_settings.h"

#include <algorithm>

#include "base/json.h"
#include "load/checkpoint/tokenizer_config.h"

namespace minnow::load {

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

Json template_variables(const Checkpoint& checkpoint, std::string_view templates) {
  const TokenizerConfig settings = read_tokenizer_config(checkpoint.folder, checkpoint.vocabulary);
  Json variables = Json::object();
  for (const auto& [name, token] : settings.named_tokens) {
    if (name == "bos_token" || name == "eos_token") continue;
    if (templates.find(name) != std::string_view::npos) variables[name] = token;
  }
  return variables;
}

}  // namespace minnow::load
