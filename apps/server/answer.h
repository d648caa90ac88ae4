#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/reply_stream.h"
#include "server/call.h"
#include "server/text_request.h"

// Runs a TextRequest. Each route supplies only the format of the answer.

namespace minnow::server {

using engine::Ending;
using Scores = std::span<const engine::ScoredToken>;

/// A stretch of a reply that is all of one kind.
struct Block {
  enum class Kind : uint8_t { kReasoning, kText, kCall };

  Kind kind = Kind::kText;
  std::string id;    // Unique; each format adds its own prefix.
  std::string name;  // Of the tool.
  std::string text;  // Of a call, the arguments as JSON.
  // Its part of Choice::scores.
  size_t first_score = 0;
  size_t score_count = 0;
};

struct Choice {
  int index = 0;
  std::vector<Block> blocks;  // Once it has ended, there is at least one text or call.
  std::vector<engine::ScoredToken> scores;
  std::vector<llm::TokenId> ids;      // Once it has ended.
  Ending ending = Ending::kEndToken;  // Never kCancelled.
  std::string stop_string;

  [[nodiscard]] std::string joined(Block::Kind kind) const;
  [[nodiscard]] int64_t count(Block::Kind kind) const;
};

/// Of all the choices. Each prompt counts once, and its count is known from the start.
struct Usage {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;
};

struct Answer {
  std::string id;  // Each format adds its own prefix.
  std::string model;
  int64_t created = 0;
  std::vector<std::string> prompts;      // Their text, if they are raw.
  std::vector<llm::TokenId> prompt_ids;  // Of the first prompt.
  std::vector<Choice> choices;           // Those of the first prompt first.
  Usage usage;
  Json speed;  // The `minnow` extension, once all have ended.
};

/// How a route writes an answer. Only a stream is told of it as it grows.
class AnswerFormat {
 public:
  virtual ~AnswerFormat() = default;

  virtual void begin(const Answer& answer) = 0;
  // These three concern the choice's last block. A call's text comes in one piece.
  virtual void open_block(const Answer& /*answer*/, const Choice& /*choice*/) {}
  virtual void extend_block(const Answer& answer, const Choice& choice, std::string_view text,
                            Scores scores) = 0;
  virtual void close_block(const Answer& /*answer*/, const Choice& /*choice*/) {}
  /// `scores` are of the tokens that no text has come with.
  virtual void end_choice(const Answer& /*answer*/, const Choice& /*choice*/, Scores /*scores*/) {}
  virtual void end(const Answer& answer) = 0;
  /// May send an event that changes nothing, for clients whose timers do not count comments.
  virtual void keep_alive(const Answer& /*answer*/) {}

  [[nodiscard]] virtual Json whole(const Answer& answer) const = 0;
};

/// Whatever can be refused is refused before a stream starts. It uses up the body and all that
/// `request` holds but its tools and its numbers, so the format must have read what it needs.
void answer(Call& call, const Field& body, TextRequest& request, AnswerFormat& format);

[[nodiscard]] int64_t count_prompt_tokens(Call& call, TextRequest& request);

/// The same for a model that is loaded. It reads no field, and uses nothing up.
[[nodiscard]] int64_t count_prompt_tokens(TextRequest request, const engine::ChatModel& loaded);

/// Drops the oldest turns, but no system message and never the last turn, until the prompt has at
/// most `limit` tokens. Returns how many messages went.
int64_t drop_oldest_turns(TextRequest& request, const engine::ChatModel& loaded, int64_t limit);

}  // namespace minnow::server
