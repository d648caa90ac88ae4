#include "llm/prompt.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "base/utf8.h"
#include "llm/media_prompt.h"
#include "llm/model.h"
#include "text/jinja/markup.h"
#include "text/message.h"
#include "text/output/reasoning_splitter.h"

namespace minnow::llm {
namespace {

using text::make_message;
using text::Role;

void add_prefix(const text::Tokenizer& tokenizer, std::vector<TokenId>& ids) {
  const std::span<const TokenId> prefix = tokenizer.prefix_ids();
  if (std::ranges::mismatch(prefix, ids).in1 != prefix.end()) {
    ids.insert(ids.begin(), prefix.begin(), prefix.end());
  }
}

// Encoding takes time and memory in proportion, and real text has about four bytes a token.
void check_bytes(const Model& model, std::string_view text) {
  constexpr int64_t kBytesPerToken = 32;
  const int64_t limit = kBytesPerToken * std::max(model.context(), kMaxDefaultContext);
  if (std::ssize(text) <= limit) return;
  throw Error(
      ErrorCode::kContextFull,
      "prompt is too long: it has {} bytes, and the limit is {}; the context holds {} tokens",
      text.size(), limit, model.context());
}

// Each message takes a token at least, and rendering takes far more memory than that.
void check_message_count(const Model& model, const Json& messages) {
  if (std::ssize(messages) <= std::max(model.context(), kMaxDefaultContext)) return;
  throw Error(ErrorCode::kContextFull,
              "prompt is too long: it has {} messages, and the context holds {} tokens",
              messages.size(), model.context());
}

// A `<think>` that a user typed at the prompt's end opens nothing.
bool ends_in_reasoning(const text::MarkedText& prompt, const text::ReasoningForm& form) {
  if (form.has_channels() || !text::opens_reasoning(prompt.text, form)) return false;
  const size_t tag = prompt.text.rfind(form.open);
  return std::ranges::none_of(prompt.literal, [&](const text::ByteRange& range) {
    return range.begin <= tag && tag < range.end;
  });
}

/// An assistant's message that the reply goes on with.
struct Continued {
  std::string text;
  std::string answer;  // What follows any reasoning.
  bool in_reasoning = false;

  Continued(const text::ChatMessage& message, const text::ReasoningForm& form)
      : text(message.text()) {
    if (message.role() != Role::kAssistant || form.has_channels()) {
      answer = text;
      return;
    }
    text::ReasoningSplitter splitter(/*starts_in_reasoning=*/false, form);
    answer = splitter.push(text).answer;
    in_reasoning = splitter.in_reasoning();
    answer += splitter.finish().answer;
  }
};

/// Renders one chat, and variants of it that show where later chats will part from it.
class ChatRenderer {
 public:
  ChatRenderer(const Model& model, const Chat& chat)
      : model_(model), chat_(chat), messages_(*chat.messages) {
    if (model.facts().sees_images) marker_ = model.vision().marker(model.tokenizer());
    const std::string& system = model.settings().system_prompt;
    if (!system.empty() && messages_.is_array() && !messages_.empty() &&
        !text::is_system_message(messages_[0])) {
      messages_.insert(messages_.begin(), make_message(Role::kSystem, system));
    }
    if (chat.context != nullptr) context_ = *chat.context;
    std::optional<bool> thinking = chat.thinking;
    if (!thinking && !context_.contains("enable_thinking")) thinking = model.settings().thinking;
    if (thinking && (context_.is_null() || context_.is_object()))
      context_["enable_thinking"] = *thinking;
  }

  [[nodiscard]] text::MarkedText text() const {
    return render(messages_, chat_.continue_final_message);
  }

  /// The last message, which is `unfinished` reasoning, as the model would have begun it. Templates
  /// take any message for a whole one, and may put an empty thought before it.
  [[nodiscard]] text::MarkedText text_in_reasoning(std::string_view unfinished) const {
    (void)render(messages_, false);  // It refuses a last message that is malformed.
    Json context = context_;
    context["enable_thinking"] = true;
    text::MarkedText prompt = model_.chat_template().render(
        Json(messages_.begin(), messages_.end() - 1),
        {.tools = chat_.tools, .context = &context, .image_text = marker_.in_message});
    unfinished = trimmed_start(unfinished);
    const text::ReasoningForm& form = *model_.chat_template().reply_form().reasoning;
    if (text::opens_reasoning(prompt.text, form)) {
      unfinished.remove_prefix(form.open.size());
      if (unfinished.starts_with(form.label)) unfinished.remove_prefix(form.label.size());
      unfinished = trimmed_start(unfinished);
    }
    text::jinja::TextBuilder whole;
    whole.append(text::jinja::Text(std::move(prompt)));
    whole.append(
        text::jinja::Markup(text::assistant_markup(model_.tokenizer())).own_text(unfinished));
    return whole.release();
  }

  [[nodiscard]] std::vector<TokenId> encode(const text::MarkedText& text) const {
    std::vector<TokenId> ids = encode_with_slots(model_.tokenizer(), text, marker_);
    if (!model_.chat_format().writes_prefix) add_prefix(model_.tokenizer(), ids);
    return ids;
  }

  /// How many of `ids` stay when the chat goes on. Templates rewrite earlier turns, for one thing
  /// by dropping their reasoning.
  [[nodiscard]] int64_t shared_with_next_turn(const std::vector<TokenId>& ids) const {
    Json longer = messages_;
    if (!chat_.continue_final_message) longer.push_back(make_message(Role::kAssistant, kOtherText));
    longer.push_back(make_message(Role::kUser, kOtherText));
    return shared_with(longer, ids);
  }

  /// How many stay when the first user message is replaced, and when the last one is.
  [[nodiscard]] std::vector<int64_t> shared_with_edits(const std::vector<TokenId>& ids) const {
    std::vector<ptrdiff_t> users;
    for (ptrdiff_t i = 0; i < std::ssize(messages_); ++i) {
      if (text::ChatMessage(messages_[i]).role() != Role::kUser) continue;
      if (users.size() == 2) users.pop_back();
      users.push_back(i);
    }
    std::vector<int64_t> lengths;
    for (const ptrdiff_t user : users) {
      Json edited(messages_.begin(), messages_.begin() + user);
      edited.push_back(make_message(Role::kUser, kOtherText));
      lengths.push_back(shared_with(edited, ids));
    }
    return lengths;
  }

 private:
  static constexpr std::string_view kOtherText = "\u2063";  // No real message starts with it.

  [[nodiscard]] text::MarkedText render(const Json& messages, bool continues) const {
    return model_.chat_template().render(messages, {.tools = chat_.tools,
                                                    .context = &context_,
                                                    .continue_final_message = continues,
                                                    .image_text = marker_.in_message});
  }

  [[nodiscard]] int64_t shared_with(const Json& messages, const std::vector<TokenId>& ids) const {
    try {
      const std::vector<TokenId> other = encode(render(messages, false));
      return std::ranges::mismatch(ids, other).in1 - ids.begin();
    } catch (const Error&) {
      return 0;  // The template will refuse such a chat when it really comes, too.
    }
  }

  const Model& model_;
  const Chat& chat_;
  Json messages_;
  Json context_;
  MediaMarker marker_;
};

// A retry must run the last row again, for its logits.
Prompt finish(const Model& model, Prompt prompt) {
  if (prompt.ids().empty()) throw Error(ErrorCode::kInvalidArgument, "the prompt is empty");
  model.check_tokens(prompt.ids());
  const int64_t all_but_last = prompt.transcript.size() - 1;
  if (prompt.turn_end == 0 || prompt.turn_end > all_but_last) prompt.turn_end = all_but_last;
  prompt.branch_points.push_back(all_but_last);
  return prompt;
}

}  // namespace

Prompt chat_prompt(const Model& model, const Chat& chat) {
  MINNOW_ASSERT(chat.messages != nullptr);
  check_message_count(model, *chat.messages);
  // First, since a model that cannot see says why.
  std::vector<std::shared_ptr<const MediaLayout>> layouts;
  layouts.reserve(chat.images.size());
  for (const std::shared_ptr<const image::Image>& image : chat.images) {
    layouts.push_back(std::make_shared<const MediaLayout>(model.vision().layout(*image)));
  }
  const ChatRenderer renderer(model, chat);
  Prompt prompt{.form = model.chat_template().reply_form()};
  std::optional<Continued> last;
  if (chat.continue_final_message && chat.messages->is_array() && !chat.messages->empty()) {
    last.emplace(text::ChatMessage(chat.messages->back()), *prompt.form.reasoning);
  }
  text::MarkedText rendered = last && last->in_reasoning && chat.messages->size() > 1
                                  ? renderer.text_in_reasoning(last->text)
                                  : renderer.text();
  check_bytes(model, rendered.text);
  prompt.starts_in_reasoning = ends_in_reasoning(rendered, *prompt.form.reasoning);
  if (last) {
    if (!trimmed(last->text).empty()) prompt.starts_in_reasoning = last->in_reasoning;
    prompt.answer_start = std::move(last->answer);
  }
  prompt.transcript.ids = renderer.encode(rendered);
  prompt.text = std::move(rendered.text);
  prompt.images = chat.images;
  prompt.starts_turn = !chat.continue_final_message;
  if (!model.can_cut_state() && prompt.transcript.size() < model.context()) {
    prompt.turn_end = renderer.shared_with_next_turn(prompt.ids());
    prompt.branch_points = renderer.shared_with_edits(prompt.ids());
  }
  fill_slots(prompt, layouts);
  return finish(model, std::move(prompt));
}

Prompt raw_prompt(const Model& model, std::string_view text) {
  check_bytes(model, text);
  Prompt prompt{.text = std::string(text), .transcript = {model.tokenizer().encode(text)}};
  add_prefix(model.tokenizer(), prompt.transcript.ids);
  return finish(model, std::move(prompt));
}

Prompt ids_prompt(const Model& model, std::vector<TokenId> ids) {
  std::string bytes;
  for (const TokenId id : ids) bytes += model.tokenizer().bytes(id);
  return finish(model, {.text = repair_utf8(bytes), .transcript = {std::move(ids)}});
}

void check_fits(const Model& model, const Prompt& prompt) {
  const int64_t tokens = prompt.transcript.size();
  if (tokens < model.context()) return;
  throw Error(ErrorCode::kContextFull,
              "prompt is too long: it has {} tokens, and the context holds {} with the reply; "
              "shorten it{}",
              tokens, model.context(),
              model.facts().trained_length == model.context()
                  ? ": the model was trained on no more, though --context can go beyond"
                  : " or raise --context");
}

}  // namespace minnow::llm
