#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

/// Notices a text that goes round in circles, word for word or with small changes. Sound reasoning
/// quotes itself too, as when it checks a draft, so a phrase is stale only from its fourth use.
class LoopDetector {
 public:
  /// Each call's `text` extends the last one's. True once three quarters of the latest 256 tokens
  /// end stale phrases.
  [[nodiscard]] bool loops(std::span<const text::TokenId> text);

 private:
  static constexpr size_t kWindow = 256;

  size_t counted_ = 0;          // Tokens of the text.
  std::vector<uint8_t> uses_;   // By a phrase's hash. Collisions are too rare to fill the window.
  std::bitset<kWindow> stale_;  // By a token's place in the text, modulo the window.
};

}  // namespace minnow::llm
