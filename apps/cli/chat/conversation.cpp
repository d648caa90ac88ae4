#include "cli/chat/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "cli/chat/chat_file.h"
#include "cli/chat/context_window.h"
#include "cli/reply_printer.h"

namespace minnow::cli {
namespace {

// With less room than this, a reply would soon be cut short.
constexpr int64_t kReplyRoomTokens = 512;
constexpr int64_t kReplyRoomShare = 8;  // Or one part in so many of a short context.

Json assistant_message(const engine::ChatReply& reply) {
  Json message = engine::make_message(engine::Role::kAssistant, reply.text);
  if (!reply.reasoning.empty()) message["reasoning_content"] = reply.reasoning;
  return message;
}

std::string speed(int64_t tokens, double seconds) {
  if (tokens <= 0 || seconds <= 0) return "";
  return fmt::format(", {:.1f} tokens/s", static_cast<double>(tokens) / seconds);
}

Table reply_rows(const engine::ChatReply& reply) {
  const llm::ReplyStats& stats = reply.stats;
  const int64_t read = stats.prompt_tokens - stats.cached_tokens;
  const auto made = static_cast<int64_t>(reply.ids.size());
  Table rows{
      {"Last prompt", fmt::format("{} tokens; {} were new, read in {:.2f} s{}", stats.prompt_tokens,
                                  read, stats.prefill_seconds, speed(read, stats.prefill_seconds))},
      {"Last reply", fmt::format("{} in {:.2f} s{}", counted(reply.ids.size(), "token"),
                                 stats.decode_seconds, speed(made - 1, stats.decode_seconds))}};
  if (stats.drafted > 0) {
    rows.push_back({"Drafts", fmt::format("{} of {} were right", stats.accepted, stats.drafted)});
  }
  return rows;
}

}  // namespace

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool ends_with_role(const Json& messages, engine::Role role) {
  return !messages.empty() && engine::ChatMessage(messages.back()).role() == role;
}

Conversation::Conversation(engine::ChatModel& model, ChatSettings& settings, Console& console,
                           Ask ask)
    : model_(model), settings_(settings), console_(console), ask_(std::move(ask)) {}

Json Conversation::messages() const {
  Json messages = messages_;
  if (unanswered_) messages.push_back(*unanswered_);
  return messages;
}

engine::ChatRequest Conversation::request_for(Json messages) const {
  engine::ChatRequest request = settings_.now().request;
  request.picture_decoder = decoder_;
  request.input = engine::Messages(std::move(messages));
  return request;
}

// A chat that is too long even to be counted fills the context, and can lose turns like any other.
int64_t Conversation::count_tokens(Json messages) const {
  try {
    return model_.count_tokens(request_for(std::move(messages)));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kContextFull) throw;
    return model_.model().context();
  }
}

// It throws what that turn would throw, unless that is only for its length.
int64_t Conversation::tokens_with_next_turn(Json messages,
                                            std::span<const std::string> image_urls) const {
  if (!ends_with_role(messages, engine::Role::kUser)) {
    messages.push_back(engine::user_message("?", image_urls));
  }
  return count_tokens(std::move(messages));
}

void Conversation::forget_last_reply() {
  unanswered_.reset();
  last_reply_.reset();
}

void Conversation::replace(Json messages) {
  tokens_with_next_turn(messages);
  messages_ = std::move(messages);
  dropped_ = 0;
  forget_last_reply();
}

void Conversation::set_system(const std::optional<std::string>& text) {
  Json messages = messages_;
  text ? set_system_message(messages, *text) : remove_system_messages(messages);
  tokens_with_next_turn(without_turns(messages, dropped_));
  messages_ = std::move(messages);
}

void Conversation::attach_picture(std::string url) {
  tokens_with_next_turn(Json::array(), {&url, 1});
  pictures_.push_back(std::move(url));
}

int64_t Conversation::attach_document(const std::string& quoted) {
  const auto tokens_of = [this](const std::string& text) {
    return model_.count_tokens(request_for(Json::array({engine::user_message(text + "?", {})})));
  };
  const int64_t with = tokens_of(documents_ + quoted);
  const int64_t tokens = with - tokens_of(documents_);
  if (const int64_t context = model_.model().context(); with >= context) {
    throw Error(ErrorCode::kInvalidArgument,
                "it has {} tokens, and the context holds {} with the rest of the message and the "
                "reply; attach a part of it, or raise --context",
                tokens, context);
  }
  documents_ += quoted;
  return tokens;
}

bool Conversation::may_drop(const std::string& turns) {
  if (settings_.now().when_full != WhenFull::kAsk) {
    return settings_.now().when_full == WhenFull::kDrop;
  }
  const std::string answer = lower_case(ask_(
      fmt::format("The context of {} tokens is full. Drop the oldest {}? [Y]es, [n]o, or [a]lways",
                  model_.model().context(), turns)));
  if (is_among(answer, " a always ")) settings_.set("when_full", "drop");
  return answer.empty() || is_among(answer, " y yes a always ");
}

// Returns how many turns the model should not read.
size_t Conversation::make_room(const Json& messages) {
  const llm::Model& model = model_.model();
  const int64_t longest = settings_.now().request.max_tokens.value_or(model.settings().max_tokens);
  const Room room{model.context(),
                  std::min({longest, kReplyRoomTokens, model.context() / kReplyRoomShare})};
  const bool ran_out = last_reply_ && fills_context(*last_reply_, room.context);
  if (!ran_out && count_tokens(without_turns(messages, dropped_)) + room.reply <= room.context) {
    return dropped_;
  }
  const size_t wanted = turns_to_drop(messages, dropped_, room,
                                      [this](Json kept) { return count_tokens(std::move(kept)); });
  const std::string turns = counted(wanted - dropped_, "turn");
  if (wanted == dropped_ || !may_drop(turns)) return dropped_;
  check_cancel(console_.monitor().cancel);
  console_.warn(fmt::format(
      "dropped the oldest {}, which the model no longer reads; /save still keeps every turn",
      turns));
  return wanted;
}

// Makes `messages` and their answer the chat, unless it is stopped before it has any text.
bool Conversation::answer(Json messages) {
  const size_t dropped = make_room(messages);
  check_cancel(console_.monitor().cancel);
  engine::ChatRequest request = request_for(without_turns(messages, dropped));
  ReplyPrinter printer(console_, request, settings_.now().wraps);
  engine::ReplyStream stream = model_.start(std::move(request), console_.monitor());
  engine::ChatReply reply =
      stream.finish([&](const engine::ReplyEvent& event) { printer.show(event); });
  printer.finish(reply, model_.model().context());
  if (reply.ending == engine::Ending::kCancelled) {
    console_.note("Stopped. /retry answers again.");
    if (reply.text.empty()) return false;
  } else if (fills_context(reply, model_.model().context()) &&
             count_turns(messages) > dropped + 1) {
    console_.note("/retry can drop the oldest turns, and answer again.");
  }
  messages.push_back(assistant_message(reply));
  messages_ = std::move(messages);
  dropped_ = dropped;
  console_.print("\n");
  if (settings_.now().shows_stats) console_.aside(format_table(reply_rows(reply)) + "\n");
  last_reply_ = std::move(reply);
  return true;
}

void Conversation::send_unanswered() {
  if (answer(messages())) unanswered_.reset();
}

void Conversation::say(const std::string& text) {
  unanswered_ =
      engine::user_message(std::exchange(documents_, {}) + text, std::exchange(pictures_, {}));
  send_unanswered();
}

void Conversation::retry() {
  settings_.advance_seed();
  if (unanswered_) return send_unanswered();
  Json messages = messages_;
  if (ends_with_role(messages, engine::Role::kAssistant)) messages.erase(messages.size() - 1);
  if (std::ranges::all_of(messages, engine::is_system_message)) {
    throw Error(ErrorCode::kInvalidArgument, "there is nothing to answer again yet");
  }
  answer(std::move(messages));
}

std::string Conversation::undo() {
  if (!pictures_.empty() || !documents_.empty()) {
    pictures_.clear();
    documents_.clear();
    return "what was attached";
  }
  if (std::exchange(unanswered_, std::nullopt)) return "the message that had no reply";
  const size_t turns = count_turns(messages_);
  if (turns == 0) throw Error(ErrorCode::kInvalidArgument, "there is nothing to undo");
  const auto start = static_cast<std::ptrdiff_t>(start_of_turn(messages_, turns - 1));
  messages_.erase(messages_.begin() + start, messages_.end());
  // With nothing left for the model to read, the dropped turns come back, as far as they fit.
  if (dropped_ + 1 >= turns) dropped_ = 0;
  forget_last_reply();
  return fmt::format("the last turn, which leaves {}", counted(turns - 1, "turn"));
}

void Conversation::clear() {
  messages_.erase(std::find_if_not(messages_.begin(), messages_.end(), engine::is_system_message),
                  messages_.end());
  dropped_ = 0;
  pictures_.clear();
  documents_.clear();
  forget_last_reply();
  model_.clear_cache();
}

Table Conversation::statistics() const {
  const llm::Model& model = model_.model();
  const size_t turns = count_turns(messages_);
  const int64_t used = last_reply_ ? last_reply_->stats.prompt_tokens + std::ssize(last_reply_->ids)
                       : messages_.empty()
                           ? 0
                           : tokens_with_next_turn(without_turns(messages_, dropped_));
  Table rows{{"Context", fmt::format("{} of {} tokens ({}%)", used, model.context(),
                                     100 * used / model.context())},
             {"Turns", dropped_ == 0 ? fmt::to_string(turns)
                                     : fmt::format("{}; the model reads the last {}", turns,
                                                   turns - dropped_)}};
  if (last_reply_) std::ranges::move(reply_rows(*last_reply_), std::back_inserter(rows));
  const Backend& backend = *model.backend();
  rows.push_back({"Runs on", fmt::format("{} ({}), with {}", backend.name(), backend.device(),
                                         counted(backend.threads(), "thread"))});
  return rows;
}

}  // namespace minnow::cli
