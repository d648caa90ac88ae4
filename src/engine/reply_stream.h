#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/function_ref.h"
#include "base/json_fwd.h"
#include "base/monitor.h"
#include "engine/chat_request.h"
#include "engine/token_scores.h"
#include "llm/reply.h"
#include "text/output/tool_call_parser.h"

// The scheduler's thread posts each token and goes on. The caller's thread collects them, takes the
// tool calls out of the text, and hands on events. A model that writes
//
//   <think>Easy.</think>Sure.<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>
//
// gives a Token for each of its tokens, and among them Reasoning{"Easy."}, Text{"Sure."} and
// ToolCall{"add", "{\"a\":1}"}, and last Finished, whose reply has the ending kToolCalls.

namespace minnow::engine {

using text::ToolCall;

enum class Ending : uint8_t { kEndToken, kStopString, kToolCalls, kLength, kCancelled };

/// "stop", "tool_calls", "length" or "cancelled".
[[nodiscard]] std::string_view finish_reason(Ending ending);

/// The sum of one choice's events.
struct ChatReply {
  std::string text;
  std::string reasoning;
  std::vector<ToolCall> calls;
  std::vector<llm::TokenId> ids;    // An end token is the last of them.
  std::vector<ScoredToken> scores;  // If they were asked for: of each token but an end token.
  Ending ending = Ending::kLength;
  std::optional<std::string> stop_string;  // The one that ended it, if any.
  llm::ReplyStats stats;
};

/// As a list of {"name", "arguments"}, the arguments being objects.
[[nodiscard]] Json calls_json(std::span<const ToolCall> calls);

// What an event points to lasts only while the event is being handled.

/// It comes before any text that the token adds.
struct Token {
  llm::TokenId id = 0;
  const ScoredToken* score = nullptr;  // Null if it has none.
  std::span<const float> logits;       // Before any penalty or mask; empty unless they are kept.
};
/// Whole UTF-8, and never empty.
struct Reasoning {
  std::string text;
};
/// Likewise, of the answer.
struct Text {
  std::string text;
};
struct Finished {
  const ChatReply* reply = nullptr;
};
using ReplyEvent = std::variant<Token, Reasoning, Text, ToolCall, Finished>;

/// A prompt as the model reads it.
struct ReadPrompt {
  std::string text;
  std::vector<llm::TokenId> ids;
};

/// The replies to one request, from ChatModel::start. One thread at a time may use it, and the
/// request's Monitor is called on that thread. Destroying it cancels what is unfinished.
///
/// The model runs ahead of the events. Once the Monitor's token is cancelled no further token is
/// delivered, and each unfinished reply ends, as kCancelled, with just what was.
class ReplyStream {
 public:
  /// Choices are numbered from 0, those of the first prompt first.
  using Handler = FunctionRef<void(int choice, const ReplyEvent&)>;

  ReplyStream(ReplyStream&&) noexcept = default;
  ~ReplyStream();

  [[nodiscard]] const std::vector<ReadPrompt>& prompts() const { return prompts_; }
  [[nodiscard]] int choices() const { return static_cast<int>(choices_.size()); }
  [[nodiscard]] bool ended() const { return unfinished_ == 0; }

  /// Hands over all that has come, waiting up to `seconds` if nothing has. It throws what a reply
  /// failed with, or what `handle` throws; the stream is then of no further use.
  void pull(double seconds, Handler handle);

  /// Pulls until the end, and gives the reply of a request that has one choice.
  [[nodiscard]] ChatReply finish(FunctionRef<void(const ReplyEvent&)> handle);

 private:
  friend class ChatModel;
  struct Link;
  struct Step;
  struct End;
  struct Choice {
    text::ToolCallParser parser;
    ChatReply reply;
    bool is_cut = false;  // Whether a token has been withheld since a cancellation.
  };

  explicit ReplyStream(Monitor monitor);

  /// Adds a choice, and sets the callbacks by which `job` will feed it.
  void connect(Job& job, const ChatRequest& request, const text::Tokenizer& tokenizer,
               text::ToolCallParser parser);
  /// Also passes the wish on to the jobs.
  bool is_cancelled();
  void take(Step& step, Handler handle);
  void take(End& end, Handler handle);
  void deliver(int choice, text::ParsedText parsed, Handler handle);

  Monitor monitor_;
  std::shared_ptr<Link> link_;
  std::vector<ReadPrompt> prompts_;
  std::vector<Choice> choices_;
  int unfinished_ = 0;
};

}  // namespace minnow::engine
