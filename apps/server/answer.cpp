#include "server/answer.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <variant>

#include "server/history.h"
#include "server/waiting.h"

namespace minnow::server {
namespace {

// Of all of a request's pictures, which stay decoded while it waits: ten photos from a phone.
constexpr int64_t kMaxRequestPixels = int64_t{1} << 27;
// Of all of its choices. Each takes some 600 bytes while the answer is written.
constexpr int64_t kMaxScores = int64_t{1} << 20;

/// It uses up the messages, and leaves the numbers that formats read.
engine::ChatRequest take_chat_request(TextRequest& request, const llm::Model& model) {
  engine::ChatRequest chat = std::move(request.chat);
  request.chat = {.choices = chat.choices, .logprobs = chat.logprobs};
  chat.limits = {kMaxRequestPixels, kMaxScores};
  chat.output.tools = engine::Tools(request.tools.functions());
  if (std::holds_alternative<engine::Messages>(chat.input)) {
    drop_billing_lines(request.messages);
    drop_unseen_pictures(request.messages, model.facts().sees_images);
    chat.input = engine::Messages(std::move(request.messages));
  }
  return chat;
}

double per_second(int64_t tokens, double seconds) {
  return tokens > 0 && seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

/// Builds an Answer from events, and tells a stream of each change.
class Assembler {
 public:
  /// `stream` may be null.
  Assembler(Answer& answer, int choices_per_prompt, AnswerFormat* stream)
      : answer_(answer),
        choices_per_prompt_(choices_per_prompt),
        stream_(stream),
        unfinished_(answer.choices.size()) {}

  void take(int index, const engine::ReplyEvent& event) {
    std::visit([&](const auto& typed) { take(answer_.choices[index], typed); }, event);
  }

 private:
  static Scores unplaced_scores(const Choice& choice) {
    if (choice.blocks.empty()) return choice.scores;
    const Block& last = choice.blocks.back();
    return Scores(choice.scores).subspan(last.first_score + last.score_count);
  }

  static void take(Choice& choice, const engine::Token& token) {
    if (token.score != nullptr) choice.scores.push_back(*token.score);
  }

  void take(Choice& choice, const engine::Reasoning& piece) {
    add(choice, Block::Kind::kReasoning, piece.text);
  }

  void take(Choice& choice, const engine::Text& piece) {
    add(choice, Block::Kind::kText, piece.text);
  }

  void take(Choice& choice, const engine::ToolCall& call) {
    add(choice, Block::Kind::kCall, call.arguments, call.name);
  }

  void add(Choice& choice, Block::Kind kind, std::string_view text, std::string name = {}) {
    const Scores scores = unplaced_scores(choice);
    if (choice.blocks.empty() || choice.blocks.back().kind != kind || kind == Block::Kind::kCall) {
      if (stream_ != nullptr && !choice.blocks.empty()) stream_->close_block(answer_, choice);
      choice.blocks.push_back({.kind = kind,
                               .id = random_id(""),
                               .name = std::move(name),
                               .first_score = choice.scores.size() - scores.size()});
      if (stream_ != nullptr) stream_->open_block(answer_, choice);
    }
    choice.blocks.back().text += text;
    choice.blocks.back().score_count += scores.size();
    if (stream_ != nullptr) stream_->extend_block(answer_, choice, text, scores);
  }

  void take(Choice& choice, const engine::Finished& finished) {
    const engine::ChatReply& reply = *finished.reply;
    if (reply.ending == Ending::kCancelled) throw shutting_down();
    if (choice.count(Block::Kind::kReasoning) == std::ssize(choice.blocks)) {
      add(choice, Block::Kind::kText, "");
    }
    choice.stop_string = reply.stop_string.value_or("");
    choice.ending = reply.ending;
    choice.ids = reply.ids;
    count(choice, reply);
    if (stream_ == nullptr) return;
    stream_->close_block(answer_, choice);
    stream_->end_choice(answer_, choice, unplaced_scores(choice));
  }

  void count(const Choice& choice, const engine::ChatReply& reply) {
    const llm::ReplyStats& stats = reply.stats;
    Usage& usage = answer_.usage;
    if (choice.index % choices_per_prompt_ == 0) usage.cached += stats.cached_tokens;
    usage.generated += std::ssize(reply.ids);
    usage.reasoning += stats.reasoning_tokens;
    total_.drafted += stats.drafted;
    total_.accepted += stats.accepted;
    total_.prefill_seconds = std::max(total_.prefill_seconds, stats.prefill_seconds);
    total_.decode_seconds = std::max(total_.decode_seconds, stats.decode_seconds);
    if (--unfinished_ > 0) return;
    // A reply's first token comes with its prefill.
    const int64_t decoded = usage.generated - std::ssize(answer_.choices);
    answer_.speed = {
        {"prefill_s", total_.prefill_seconds},
        {"decode_s", total_.decode_seconds},
        {"prefill_tok_s", per_second(usage.prompt - usage.cached, total_.prefill_seconds)},
        {"decode_tok_s", per_second(decoded, total_.decode_seconds)},
        {"drafted", total_.drafted},
        {"accepted", total_.accepted}};
  }

  Answer& answer_;
  int choices_per_prompt_;
  AnswerFormat* stream_;
  size_t unfinished_;
  llm::ReplyStats total_;
};

// The engine would refuse it too, but could not name the field.
void check_bias_tokens(const Field& body, const TextRequest& request, const llm::Model& model) {
  for (const auto& [id, by] : request.chat.sampling.logit_bias) {
    if (id < model.architecture().vocabulary) continue;
    body["logit_bias"].refuse(fmt::format("has the token {}, but the vocabulary has only {}", id,
                                          model.architecture().vocabulary));
  }
}

engine::ReplyStream start_replies(const Call& call, const Field& body, TextRequest& request,
                                  engine::ChatModel& loaded) {
  const ServerOptions& options = call.service.options;
  check_bias_tokens(body, request, loaded.model());
  engine::ChatRequest chat = take_chat_request(request, loaded.model());
  if (options.adjust_job)
    chat.adjust_job = std::bind_front(options.adjust_job, std::cref(*body.json()));
  return loaded.start(std::move(chat), {.on_warning = options.warn});
}

Answer outline(const engine::ReplyStream& replies, const std::string& model, bool is_raw) {
  Answer answer{.id = random_id(""), .model = model, .created = unix_seconds()};
  answer.prompt_ids = replies.prompts().front().ids;
  for (const engine::ReadPrompt& prompt : replies.prompts()) {
    answer.usage.prompt += std::ssize(prompt.ids);
    if (is_raw) answer.prompts.push_back(prompt.text);
  }
  for (int index = 0; index < replies.choices(); ++index)
    answer.choices.push_back({.index = index});
  return answer;
}

}  // namespace

std::string Choice::joined(Block::Kind kind) const {
  std::string text;
  for (const Block& block : blocks) {
    if (block.kind == kind) text += block.text;
  }
  return text;
}

int64_t Choice::count(Block::Kind kind) const {
  return std::ranges::count(blocks, kind, &Block::kind);
}

void answer(Call& call, const Field& body, TextRequest& request, AnswerFormat& format) {
  request.chat.cache_scope = call.read_cache_scope();
  const std::span<const std::string> skipped = request.tools.skipped();
  request.ignored.insert(request.ignored.end(), skipped.begin(), skipped.end());
  call.check_unread(request.ignored);
  engine::PooledModel& served = call.service.find_model(request.model, engine::ModelKind::kChat);
  call.summary = served.id;
  const engine::Engine::Lease loaded = call.acquire(served);
  if (request.prepare) std::exchange(request.prepare, {})(*loaded);
  const bool is_raw = std::holds_alternative<engine::RawPrompts>(request.chat.input);
  engine::ReplyStream replies = start_replies(call, body, request, *loaded);
  call.exchange.check_wanted();
  Answer result = outline(replies, served.id, is_raw);
  call.release_body();

  if (request.stream) {
    call.start_stream();
    format.begin(result);
  }
  Assembler assembler(result, request.chat.choices, request.stream ? &format : nullptr);
  for (bool first = true; !replies.ended();) {
    call.keep_up([&] { format.keep_alive(result); });
    replies.pull(kClientCheckSeconds, [&](int choice, const engine::ReplyEvent& event) {
      if (std::exchange(first, false)) call.service.metrics.time_first_token(call.clock.seconds());
      assembler.take(choice, event);
    });
  }
  const Usage& usage = result.usage;
  call.summary += fmt::format(", {} tokens in ({} cached), {} out", usage.prompt, usage.cached,
                              usage.generated);
  if (!request.stream) return call.respond(format.whole(result));
  format.end(result);
  call.flush();
}

int64_t count_prompt_tokens(Call& call, TextRequest& request) {
  request.chat.cache_scope = call.read_cache_scope();
  call.check_unread(request.tools.skipped());
  const engine::Engine::Lease loaded =
      call.acquire(call.service.find_model(request.model, engine::ModelKind::kChat));
  return count_prompt_tokens(std::move(request), *loaded);
}

int64_t count_prompt_tokens(TextRequest request, const engine::ChatModel& loaded) {
  return loaded.count_tokens(take_chat_request(request, loaded.model()));
}

int64_t drop_oldest_turns(TextRequest& request, const engine::ChatModel& loaded, int64_t limit) {
  const Json& messages = request.messages;
  // A turn starts with a user's message, so that no tool's result loses its call.
  std::vector<size_t> starts = {0};
  for (size_t i = 1; i < messages.size(); ++i) {
    if (engine::ChatMessage(messages[i]).role() == engine::Role::kUser) starts.push_back(i);
  }
  if (starts.size() == 1) return 0;
  const auto kept_from = [&](size_t start) {
    Json kept = Json::array();
    for (size_t i = 0; i < messages.size(); ++i) {
      if (i >= start || engine::is_system_message(messages[i])) kept.push_back(messages[i]);
    }
    return kept;
  };
  request.chat.picture_decoder = std::make_shared<engine::PictureDecoder>();
  const auto is_too_long = [&](size_t start) {
    TextRequest trial{.chat = request.chat, .messages = kept_from(start), .tools = request.tools};
    try {
      return count_prompt_tokens(std::move(trial), loaded) > limit;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kContextFull) throw;
      return true;
    }
  };
  if (!is_too_long(0)) return 0;
  Json kept = kept_from(*std::partition_point(starts.begin() + 1, starts.end() - 1, is_too_long));
  const auto dropped = static_cast<int64_t>(messages.size() - kept.size());
  request.messages = std::move(kept);
  return dropped;
}

}  // namespace minnow::server
