#include "llm/template_source.h"

#include "base/json.h"

namespace minnow::llm {
namespace {

// A member of the `jinja` object, if it is there; it must be of the given type.
const Json* jinja_member(const Bundle& bundle, const char* name, Json::value_t type) {
  const Json* jinja = bundle.find("jinja");
  if (jinja == nullptr || !jinja->contains(name) || (*jinja)[name].is_null()) return nullptr;
  const Json& value = (*jinja)[name];
  if (value.type() != type) {
    throw Error(ErrorCode::kBadModel, "{}: jinja.{} must be of type {}, not {}",
                bundle.source_of("jinja"), name, Json(type).type_name(), value.type_name());
  }
  return &value;
}

std::string jinja_text(const Bundle& bundle, const char* name, const std::string& stored) {
  const Json* value = jinja_member(bundle, name, Json::value_t::string);
  return value != nullptr ? value->get<std::string>() : stored;
}

std::string text_of_first(const text::Tokenizer& tokenizer, std::span<const text::TokenId> ids) {
  return ids.empty() ? "" : std::string(tokenizer.bytes(ids[0]));
}

std::string jinja_source(const Bundle& bundle, const text::Tokenizer& tokenizer) {
  return jinja_text(bundle, "chat_template", tokenizer.stored_chat().chat_template);
}

}  // namespace

bool has_jinja_template(const Bundle& bundle, const text::Tokenizer& tokenizer) {
  return !jinja_source(bundle, tokenizer).empty();
}

text::ChatTemplate load_chat_template(const Bundle& bundle, const text::Tokenizer& tokenizer) {
  const text::StoredChat& stored = tokenizer.stored_chat();
  const std::string source = jinja_source(bundle, tokenizer);
  std::string bos = jinja_text(bundle, "bos", stored.bos);
  std::string eos = jinja_text(bundle, "eos", stored.eos);
  if (bos.empty()) bos = text_of_first(tokenizer, tokenizer.prefix_ids());
  if (eos.empty()) eos = text_of_first(tokenizer, tokenizer.stop_ids());
  const Json* context = jinja_member(bundle, "context", Json::value_t::object);
  try {
    if (source.empty()) return text::ChatTemplate::from_prompt_keys(bundle.config());
    return text::ChatTemplate::from_jinja(source, bos, eos, context);
  } catch (const Error& error) {
    const bool in_tokenizer = !source.empty() && source == stored.chat_template;
    throw error.within(in_tokenizer ? bundle.tokenizer_file().string()
                                    : bundle.file("llm_config", "llm_config.json").string());
  }
}

}  // namespace minnow::llm
