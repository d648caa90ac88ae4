#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::engine {

struct TokenScore {
  std::string bytes;  // They may be part of a character.
  float logprob = 0;
};

/// A generated token and the likeliest ones in its place, by the model's own distribution: before
/// any temperature, penalty or constraint.
struct ScoredToken {
  TokenScore chosen;
  std::vector<TokenScore> likeliest;  // In falling order.
};

[[nodiscard]] ScoredToken score_token(const text::Tokenizer& tokenizer, text::TokenId token,
                                      std::span<const float> logits, int alternatives);

/// The bytes if they are whole UTF-8, and otherwise OpenAI's spelling, such as `bytes:\xf0\x9f`.
[[nodiscard]] std::string spelling(const TokenScore& score);

/// As OpenAI lists them for chats and responses.
[[nodiscard]] Json scores_json(std::span<const ScoredToken> scores);

}  // namespace minnow::engine
