#include "text/tokenizer/token_roles.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_set>

#include "base/ascii.h"
#include "base/utf8.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/unicode.h"

namespace minnow::text {
namespace {

/// Elements that models write, or read, within a turn.
constexpr std::string_view kMarkup =
    " think thinking thought reasoning answer response tool_call tool_calls tool_response"
    " tool_responses arg_key arg_value seed:think seed:tool_call ";

/// More elements of that kind, which are control only if a file says so.
constexpr std::string_view kToolMarkup =
    " tool tools tool_use tool_result tool_results tool_output function functions function_call"
    " function_calls function_response function_result function_results observation scratch_pad ";

/// Gemma's vocabulary has these as added tokens. Elsewhere `<s>` and `<img>` are control.
constexpr std::string_view kHtml =
    " table caption thead tbody tfoot tr th td h1 h2 h3 h4 h5 h6 blockquote strong em b i u s sub"
    " sup code a html body img span bbox ul li div iframe footer ";

/// Whether `text` is `<name>` or `</name>` for one of `names`, each of which has spaces around it.
bool is_element(std::string_view text, std::string_view names) {
  if (text.size() < 3 || !text.starts_with('<') || !text.ends_with('>')) return false;
  text.remove_suffix(1);
  text.remove_prefix(text.starts_with("</") ? 2 : 1);
  return is_among(text, names);
}

bool is_tag(std::string_view text) {
  return text.size() > 2 && ((text.starts_with('<') && text.ends_with('>')) ||
                             (text.starts_with('[') && text.ends_with(']')));
}

bool is_barred(std::string_view text) {
  return (text.starts_with("<|") && text.ends_with("|>")) ||
         (text.starts_with("<｜") && text.ends_with("｜>"));
}

/// Whether it is a word between signs, such as `<step>` or `◁think▷`.
bool is_marker(std::string_view text) {
  const auto is_sign = [](char32_t code) { return !is_word_char(code) && !is_white_space(code); };
  if (text.empty() || !is_sign(first_char(text).code) || !is_sign(last_char(text))) return false;
  for (; !text.empty(); text.remove_prefix(first_char(text).bytes)) {
    if (is_word_char(first_char(text).code)) return true;
  }
  return false;
}

bool contains(const std::vector<TokenId>& ids, TokenId id) {
  return std::ranges::find(ids, id) != ids.end();
}

}  // namespace

void guess_special_tokens(Description& description) {
  const bool has_html = description.has_added("<table>");
  for (AddedToken& token : description.added) {
    token.special |= is_tag(token.text) && !(has_html && is_element(token.text, kHtml));
  }
}

void settle_control_tokens(Description& description) {
  for (AddedToken& token : description.added) {
    token.special =
        ((token.special || is_barred(token.text)) && !is_element(token.text, kMarkup)) ||
        contains(description.stop_ids, token.id) || contains(description.prefix_ids, token.id);
  }
}

void settle_markup_tokens(Description& description, const TokenizerHints& hints) {
  std::vector<AddedToken> markers;
  for (const AddedToken& token : description.added) {
    if (!token.special && is_marker(token.text)) {
      markers.push_back({.id = token.id, .text = token.text});
    }
  }
  std::vector<TokenId> found;
  AddedTokenMatcher(std::move(markers))
      .split(hints.template_text + description.chat.chat_template, {}, found,
             [](std::string_view /*between*/) {});
  const std::unordered_set<TokenId> written(found.begin(), found.end());
  for (AddedToken& token : description.added) {
    const std::string name = lower_case(token.text);
    token.markup = !token.special && (written.contains(token.id) || is_element(name, kMarkup) ||
                                      is_element(name, kToolMarkup));
  }
}

std::vector<TokenId> complete_stop_ids(const Description& description) {
  std::vector<TokenId> ids;
  const auto add = [&](TokenId id) {
    if (!contains(ids, id)) ids.push_back(id);
  };
  const auto add_named = [&](std::initializer_list<std::string_view> names) {
    for (const AddedToken& token : description.added) {
      if (token.special && std::ranges::find(names, token.text) != names.end()) add(token.id);
    }
  };
  for (const TokenId id : description.stop_ids) add(id);
  add_named({"<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>", "</s>",
             "<eos>", "<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>", "<|EOT|>",
             "<end_of_utterance>"});
  // In gpt-oss `<|end|>` closes only one channel of the reply.
  if (description.has_added("<|channel|>")) {
    add_named({"<|return|>", "<|call|>"});
  } else {
    add_named({"<|end|>"});
  }
  // Gemma ends its calls by opening their results.
  add_named({"<|tool_response>", "<start_function_response>"});
  // GLM ends its turn by opening the next.
  if (description.has_added("[gMASK]")) add_named({"<|user|>", "<|observation|>"});
  return ids;
}

TokenId guess_bos(const Description& description, const TokenizerHints& hints) {
  if (hints.model_type == "smollm3") return kNoToken;  // Llama 3's vocabulary, without its BOS.
  for (const char* name :
       {"<|begin_of_text|>", "<｜begin▁of▁sentence｜>", "[CLS]", "<bos>", "<s>"}) {
    if (description.has_added(name)) return description.added_id(name);
  }
  return kNoToken;
}

}  // namespace minnow::text
