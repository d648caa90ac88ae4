#include "text/output/reply_form.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <tuple>

#include "base/json.h"
#include "text/chat_template.h"

namespace minnow::text {
namespace {

constexpr ReasoningForm kReasoningForms[] = {
    // Qwen, DeepSeek, LFM2 and most others.
    {.open = "<think>", .before_close = "\n", .close = "</think>", .gap = "\n\n"},
    // Mistral.
    {.open = "[THINK]", .close = "[/THINK]", .tags = {"[THINK]", "[/THINK]"}},
    // Gemma 4.
    {.open = "<|channel>",
     .label = "thought",
     .before_close = "\n",
     .close = "<channel|>",
     .request = "<|think|>",
     .tags = {"<|channel>", "<channel|>"}},
    // gpt-oss.
    {.open = "analysis<|message|>",
     .close = kMessageEnd,
     .gap = "<|start|>assistant<|channel|>",
     .channel = kMessageChannel,
     .answer = "final<|message|>",
     .tags = {kMessageChannel, kMessageBody, kMessageStart, kMessageEnd, kMessageType}},
};

// Where a template shows the signs of two rows, the later one holds.
constexpr CallForm kCallForms[] = {
    // Llama 3.
    {.signs = {R"(>{"name":"look","parameters":{"key":"Zqx"}}<)"},
     .arguments_key = R"("parameters")",
     .one_per_turn = true},
    // Qwen3. The template's instructions count too, since some write no calls, or write them
    // carelessly.
    {.signs = {R"(<tool_call>{"name":)", R"(<tool_call>{"arguments":)"},
     .open = "<tool_call>",
     .close = "</tool_call>",
     .may_lack_tag = true},
    // Qwen3.5.
    {.signs = {"<tool_call><function=look><parameter=key>Zqx</parameter></function></tool_call>"},
     .layout = CallLayout::kElements,
     .open = "<tool_call>",
     .close = "</tool_call>",
     .may_lack_tag = true},
    // generic_calls().
    {.open = "<tool_call>", .close = "</tool_call>", .may_lack_tag = true},
    // arguments_only().
    {.layout = CallLayout::kArguments, .one_per_turn = true},
    // gpt-oss.
    {.signs = {"to=functions.look"},
     .layout = CallLayout::kNamed,
     .open = kMessageChannel,
     .before_name = "commentary to=functions.",
     .after_name = " <|constrain|>json<|message|>",
     .one_per_turn = true,
     .has_channel = true},
    // Gemma 4.
    {.signs = {"<|tool_call>call:look{"},
     .layout = CallLayout::kNamed,
     .open = "<|tool_call>",
     .close = "<tool_call|>",
     .before_name = "call:",
     .notation = {Notation::Kind::kMarked, R"(<|"|>)"},
     .follows_from_tags = true,
     .tags = {"<|tool_call>", "<tool_call|>", R"(<|"|>)"}},
    // FunctionGemma.
    {.signs = {"<start_function_call>call:look{"},
     .layout = CallLayout::kNamed,
     .open = "<start_function_call>",
     .close = "<end_function_call>",
     .before_name = "call:",
     .notation = {Notation::Kind::kMarked, "<escape>"},
     .follows_from_tags = true,
     .tags = {"<start_function_call>", "<end_function_call>", "<escape>"}},
    // LFM2.
    {.signs = {"<|tool_call_start|>[look("},
     .layout = CallLayout::kNamed,
     .open = "<|tool_call_start|>",
     .close = "<|tool_call_end|>",
     .notation = {Notation::Kind::kPython},
     .is_list = true,
     .follows_from_tags = true,
     .tags = {"<|tool_call_start|>", "<|tool_call_end|>"}},
    // Mistral, up to Small 3.1.
    {.signs = {R"([TOOL_CALLS][{"name":"look")"},
     .open = "[TOOL_CALLS]",
     .before_id = R"("id")",
     .is_list = true,
     .tags = {"[TOOL_CALLS]"}},
    // Mistral, from Small 3.2.
    {.signs = {"[TOOL_CALLS]look[ARGS]", "[TOOL_CALLS]look[CALL_ID]"},
     .layout = CallLayout::kNamed,
     .open = "[TOOL_CALLS]",
     .after_name = "[ARGS]",
     .before_id = "[CALL_ID]",
     .tags = {"[TOOL_CALLS]", "[ARGS]", "[CALL_ID]"}},
};
constexpr const CallForm& kTaggedJsonCalls = kCallForms[1];

static_assert(ReplyForm::kFirstTagByte + 2 * std::tuple_size_v<FormTags> <= 256);

std::optional<TokenId> token_of_tag(const Tokenizer* tokenizer, std::string_view tag) {
  if (tokenizer == nullptr || tag.empty()) return std::nullopt;
  const std::vector<TokenId> ids = tokenizer->encode(tag);
  if (ids.size() != 1 || tokenizer->bytes(ids[0]) != tag) return std::nullopt;
  return ids[0];
}

/// A form's first two tags are enough to know it by.
bool has_tags(const Tokenizer* tokenizer, const FormTags& tags) {
  return token_of_tag(tokenizer, tags[0]) && token_of_tag(tokenizer, tags[1]);
}

// A model that was tuned from another family's keeps that family's tokens, but has `<think>`.
const ReasoningForm& find_reasoning_form(std::string_view source, const Tokenizer* tokenizer) {
  const auto is_written = [&](std::string_view tag) {
    return source.find(tag) != std::string_view::npos;
  };
  for (const ReasoningForm& form : kReasoningForms) {
    if (!has_tags(tokenizer, form.tags)) continue;
    const bool may_think =
        is_written(think_tags().close) || token_of_tag(tokenizer, think_tags().close);
    if (is_written(form.tags[0]) || !may_think) return form;
  }
  return think_tags();
}

/// Without white space; empty if the template refuses.
std::string sample_call(const ChatTemplate& chat_template) {
  const Json chat = parse_json(R"([{"role": "user", "content": "Hi"},
      {"role": "assistant", "tool_calls": [
          {"id": "call00001", "name": "look", "arguments": {"key": "Zqx"}}]},
      {"role": "tool", "tool_call_id": "call00001", "content": "Found"}])",
                               "chat");
  const Json tools = parse_json(R"([{"type": "function", "function": {"name": "look",
      "description": "Looks up.", "parameters": {"type": "object", "required": ["key"],
      "properties": {"key": {"type": "string", "description": "What."}}}}}])",
                                "tools");
  try {
    std::string text = chat_template.render(chat, {.tools = &tools}).text;
    std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
    return text;
  } catch (const Error&) {
    return {};
  }
}

const CallForm& find_call_form(const ChatTemplate& chat_template, const ReasoningForm& reasoning,
                               const Tokenizer* tokenizer) {
  if (chat_template.knows_tools()) {
    const std::string text = sample_call(chat_template);
    const auto shows = [&](std::string_view sign) {
      return !sign.empty() && text.find(sign) != std::string::npos;
    };
    for (auto form = std::rbegin(kCallForms); form != std::rend(kCallForms); ++form) {
      if (form->has_channel && !reasoning.has_channels()) continue;
      if (std::ranges::any_of(form->signs, shows)) return *form;
    }
    if (chat_template.knows_tool_calls(/*with_tools=*/true)) return generic_calls();
    if (shows(kTaggedJsonCalls.open) || chat_template.is_made_for_tools()) return kTaggedJsonCalls;
  }
  for (const CallForm& form : kCallForms) {
    if (form.follows_from_tags && has_tags(tokenizer, form.tags)) return form;
  }
  return generic_calls();
}

}  // namespace

std::span<const CallForm> call_forms() { return kCallForms; }
const CallForm& generic_calls() { return kCallForms[3]; }
const CallForm& arguments_only() { return kCallForms[4]; }
const CallForm& channel_calls() { return kCallForms[5]; }
const ReasoningForm& think_tags() { return kReasoningForms[0]; }

const ReplyForm::Tag* ReplyForm::find_tag(TokenId id) const {
  const auto found = std::ranges::find(tags, id, &Tag::id);
  return found == tags.end() ? nullptr : &*found;
}

std::string ReplyForm::with_tag_bytes(std::string_view text) const {
  std::string bytes(text);
  for (size_t i = 0; i < tags.size(); ++i) {
    const std::string_view tag = tags[i].text;
    for (size_t at = bytes.find(tag); at != std::string::npos; at = bytes.find(tag, at)) {
      bytes.replace(at, tag.size(), 1, static_cast<char>(kFirstTagByte + i));
    }
  }
  return bytes;
}

ReplyForm find_reply_form(const ChatTemplate& chat_template, std::string_view source,
                          const Tokenizer* tokenizer) {
  ReplyForm form{.reasoning = &find_reasoning_form(source, tokenizer)};
  form.calls = &find_call_form(chat_template, *form.reasoning, tokenizer);
  const auto add = [&](const FormTags& tags, bool are_of_calls) {
    for (const std::string_view tag : tags) {
      if (const auto id = token_of_tag(tokenizer, tag))
        form.tags.push_back({tag, *id, are_of_calls});
    }
  };
  add(form.reasoning->tags, false);
  add(form.calls->tags, true);
  return form;
}

std::vector<std::string> assistant_markup(const Tokenizer& tokenizer) {
  std::vector<std::string> markup = tokenizer.markup();
  const auto add = [&](const FormTags& tags) {
    for (const std::string_view tag : tags) {
      if (token_of_tag(&tokenizer, tag) && std::ranges::count(markup, tag) == 0) {
        markup.emplace_back(tag);
      }
    }
  };
  for (const ReasoningForm& form : kReasoningForms) {
    if (!form.has_channels()) add(form.tags);
  }
  for (const CallForm& form : kCallForms) add(form.tags);
  return markup;
}

}  // namespace minnow::text
