#include "load/chat_format.h"

#include "text/output/reply_form.h"
#include "text/prompt_keys.h"

namespace minnow::load {
namespace {

std::string text_of_first(const text::Tokenizer& tokenizer, std::span<const text::TokenId> ids) {
  return ids.empty() ? "" : std::string(tokenizer.bytes(ids[0]));
}

}  // namespace

llm::ChatFormat make_chat_format(text::TemplateSource source, const text::Tokenizer& tokenizer,
                                 const Json& prompt_keys) {
  source.tokenizer = &tokenizer;
  source.markup = text::assistant_markup(tokenizer);
  if (source.bos_token.empty()) source.bos_token = text_of_first(tokenizer, tokenizer.prefix_ids());
  if (source.eos_token.empty()) source.eos_token = text_of_first(tokenizer, tokenizer.stop_ids());
  const bool has_jinja = !source.chat.empty();
  if (!has_jinja) source.chat = text::template_from_prompt_keys(prompt_keys);
  return {.chat_template = text::ChatTemplate(source), .writes_prefix = has_jinja};
}

}  // namespace minnow::load
