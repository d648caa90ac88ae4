#include "engine/reply_stream.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/json.h"
#include "base/mailbox.h"

namespace minnow::engine {
namespace {

// A token may be cancelled from a signal handler, which can wake nobody, so it is polled.
constexpr double kCancelCheckSeconds = 0.01;

struct ProgressLetter {
  std::string task;
  Progress counts;  // Its own `task` is not used, since that is only a view.
};

struct WarningLetter {
  std::string message;
};

Ending ending_of(const llm::Reply& reply, bool has_calls) {
  if (reply.finish_reason == llm::FinishReason::kCancelled) return Ending::kCancelled;
  if (reply.finish_reason == llm::FinishReason::kLength) return Ending::kLength;
  if (has_calls) return Ending::kToolCalls;
  return reply.stop_string ? Ending::kStopString : Ending::kEndToken;
}

}  // namespace

/// An llm::Delta that owns its data.
struct ReplyStream::Step {
  int choice = 0;
  std::optional<llm::TokenId> token;
  std::string reasoning;
  std::string text;
  std::optional<ScoredToken> score;
  std::vector<float> logits;
};

struct ReplyStream::End {
  int choice = 0;
  llm::Reply reply;
  std::exception_ptr failure;
};

/// Jobs hold on to it, since they may outlast the stream.
struct ReplyStream::Link {
  Mailbox<std::variant<ProgressLetter, WarningLetter, Step, End>> mailbox;
  CancelToken cancel;
};

std::string_view finish_reason(Ending ending) {
  switch (ending) {
    case Ending::kToolCalls: return "tool_calls";
    case Ending::kLength: return "length";
    case Ending::kCancelled: return "cancelled";
    case Ending::kEndToken:
    case Ending::kStopString: break;
  }
  return "stop";
}

Json calls_json(std::span<const ToolCall> calls) {
  Json list = Json::array();
  for (const ToolCall& call : calls) {
    list.push_back({{"name", call.name}, {"arguments", parse_json(call.arguments, "a tool call")}});
  }
  return list;
}

ReplyStream::ReplyStream(Monitor monitor)
    : monitor_(std::move(monitor)), link_(std::make_shared<Link>()) {
  is_cancelled();
}

ReplyStream::~ReplyStream() {
  if (link_) link_->cancel.cancel();
}

void ReplyStream::connect(Job& job, const ChatRequest& request, const text::Tokenizer& tokenizer,
                          text::ToolCallParser parser) {
  const int choice = unfinished_++;
  choices_.push_back({std::move(parser)});
  job.monitor.cancel = &link_->cancel;
  if (monitor_.on_progress) {
    job.monitor.on_progress = [link = link_](const Progress& now) {
      link->mailbox.post(ProgressLetter{std::string(now.task), now});
    };
  }
  job.monitor.on_warning = [link = link_](std::string_view message) {
    link->mailbox.post(WarningLetter{std::string(message)});
  };
  job.options.delivers_logits = request.logprobs || request.keep_logits;
  job.options.on_delta = [link = link_, choice, tokenizer, logprobs = request.logprobs,
                          ends = !request.ignore_eos,
                          keeps_logits = request.keep_logits](const llm::Delta& delta) {
    Step step{choice, delta.token, std::string(delta.reasoning), std::string(delta.text)};
    const bool is_end = ends && std::ranges::count(tokenizer.stop_ids(), delta.token) > 0;
    if (logprobs && delta.token && !is_end) {
      step.score = score_token(tokenizer, *delta.token, delta.logits, *logprobs);
    }
    if (keeps_logits) step.logits.assign(delta.logits.begin(), delta.logits.end());
    link->mailbox.post(std::move(step));
  };
  job.on_done = [link = link_, choice](llm::Reply reply, const std::exception_ptr& failure) {
    link->mailbox.post(End{choice, std::move(reply), failure});
  };
}

bool ReplyStream::is_cancelled() {
  if (monitor_.cancel != nullptr && monitor_.cancel->cancelled()) link_->cancel.cancel();
  return link_->cancel.cancelled();
}

void ReplyStream::pull(double seconds, Handler handle) {
  is_cancelled();
  for (auto& letter : link_->mailbox.collect(seconds)) {
    if (auto* step = std::get_if<Step>(&letter)) {
      take(*step, handle);
    } else if (auto* end = std::get_if<End>(&letter)) {
      take(*end, handle);
    } else if (const auto* warning = std::get_if<WarningLetter>(&letter)) {
      monitor_.warn(warning->message);
    } else if (!is_cancelled()) {
      auto& [task, progress] = std::get<ProgressLetter>(letter);
      progress.task = task;
      monitor_.on_progress(progress);
    }
  }
}

ChatReply ReplyStream::finish(FunctionRef<void(const ReplyEvent&)> handle) {
  MINNOW_ASSERT(choices() == 1);
  while (!ended()) pull(kCancelCheckSeconds, [&](int, const ReplyEvent& event) { handle(event); });
  return std::move(choices_[0].reply);
}

void ReplyStream::take(Step& step, Handler handle) {
  Choice& choice = choices_[step.choice];
  ChatReply& reply = choice.reply;
  if (step.token && is_cancelled()) choice.is_cut = true;
  if (choice.is_cut) return;
  if (step.token) {
    reply.ids.push_back(*step.token);
    const ScoredToken* score =
        step.score ? &reply.scores.emplace_back(*std::move(step.score)) : nullptr;
    handle(step.choice, Token{*step.token, score, step.logits});
  }
  if (!step.reasoning.empty()) {
    reply.reasoning += step.reasoning;
    handle(step.choice, Reasoning{std::move(step.reasoning)});
  }
  deliver(step.choice, choice.parser.push(step.text), handle);
}

void ReplyStream::take(End& end, Handler handle) {
  if (end.failure) std::rethrow_exception(end.failure);
  Choice& choice = choices_[end.choice];
  ChatReply& reply = choice.reply;
  if (choice.is_cut) {
    end.reply.finish_reason = llm::FinishReason::kCancelled;
    end.reply.stop_string.reset();
  }
  const bool cut_short = end.reply.finish_reason != llm::FinishReason::kStop;
  deliver(end.choice, choice.parser.finish(cut_short), handle);
  reply.ending = ending_of(end.reply, !reply.calls.empty());
  reply.stop_string = std::move(end.reply.stop_string);
  reply.stats = end.reply.stats;
  --unfinished_;
  handle(end.choice, Finished{&reply});
}

void ReplyStream::deliver(int choice, text::ParsedText parsed, Handler handle) {
  ChatReply& reply = choices_[choice].reply;
  if (!parsed.content.empty()) {
    reply.text += parsed.content;
    handle(choice, Text{std::move(parsed.content)});
  }
  for (ToolCall& call : parsed.calls) {
    reply.calls.push_back(call);
    handle(choice, std::move(call));
  }
}

}  // namespace minnow::engine
