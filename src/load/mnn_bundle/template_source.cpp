#include "load/mnn_bundle/template_source.h"

#include "base/json.h"
#include "load/chat_format.h"
#include "text/named_templates.h"

namespace minnow::load {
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

text::NamedTemplates jinja_sources(const Bundle& bundle, const text::Tokenizer& tokenizer) {
  text::NamedTemplates found{.chat = tokenizer.stored_chat().chat_template};
  const Json* jinja = bundle.find("jinja");
  if (jinja != nullptr && jinja->contains("chat_template") &&
      !jinja->at("chat_template").is_null()) {
    found = text::read_named_templates(jinja->at("chat_template"),
                                       bundle.source_of("jinja") + ": jinja.chat_template");
  }
  found.tools = jinja_text(bundle, "tool_template", found.tools);
  return found;
}

void append_strings(const Json& value, std::string& text) {
  if (value.is_string()) text += value.get_ref<const std::string&>() + "\n";
  if (!value.is_structured()) return;
  for (const Json& item : value) append_strings(item, text);
}

}  // namespace

text::TokenizerHints tokenizer_hints(const Bundle& bundle) {
  text::TokenizerHints hints{.model_type = bundle.text("model_type").value_or("")};
  for (const char* key : {"jinja", "bos", "prompt_template", "system_prompt_template",
                          "user_prompt_template", "assistant_prompt_template"}) {
    if (const Json* value = bundle.find(key)) append_strings(*value, hints.template_text);
  }
  return hints;
}

llm::ChatFormat load_chat_format(const Bundle& bundle, const text::Tokenizer& tokenizer) {
  const text::StoredChat& stored = tokenizer.stored_chat();
  const text::NamedTemplates jinja = jinja_sources(bundle, tokenizer);
  text::TemplateSource source{.chat = jinja.chat,
                              .tools = jinja.tools,
                              .bos_token = jinja_text(bundle, "bos", stored.bos),
                              .eos_token = jinja_text(bundle, "eos", stored.eos),
                              .context = jinja_member(bundle, "context", Json::value_t::object)};
  try {
    return make_chat_format(std::move(source), tokenizer, bundle.config());
  } catch (const Error& error) {
    const bool in_tokenizer =
        !jinja.chat.empty() && jinja.chat == stored.chat_template && jinja.tools.empty();
    throw error.within(in_tokenizer ? bundle.tokenizer_file().string()
                                    : bundle.file("llm_config", "llm_config.json").string());
  }
}

}  // namespace minnow::load
