#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "llm/sampling.h"

namespace minnow::llm {

/// Lowers the logits of tokens that a text already has.
class Penalties {
 public:
  Penalties(const Sampling& sampling, int64_t vocabulary);

  [[nodiscard]] bool active() const { return !counts_.empty(); }

  /// Each call's `history` extends the last one's.
  void apply(std::span<const TokenId> history, std::span<float> logits);
  /// Takes back the last `tokens` of `history`, which apply() has just been given.
  void retract(std::span<const TokenId> history, size_t tokens);

 private:
  void count(std::span<const TokenId> history);
  void raise_for_ngrams(std::span<const TokenId> window);

  float repeat_;
  float presence_;
  float frequency_;
  size_t window_;
  size_t ngram_;
  float ngram_factor_;

  size_t counted_ = 0;           // Tokens of the history.
  std::vector<int32_t> counts_;  // By token, within the window; -1 if it was never seen.
  std::vector<TokenId> seen_;    // Each once.
  std::vector<float> divisors_;  // By token; only with an n-gram factor.
};

}  // namespace minnow::llm
