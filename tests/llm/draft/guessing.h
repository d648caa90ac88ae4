#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "llm/draft/draft_source.h"
#include "llm/sampler.h"

namespace minnow::llm {

/// Up to `count` guesses at what follows `history`, all but the last of which must be committed.
inline std::vector<Guess> guesses_of(DraftSource& draft_source, std::span<const TokenId> history,
                                     int count, std::string_view scope = {}) {
  const auto last = static_cast<int32_t>(history.size() - 1);
  std::vector<Guess> guesses;
  Sampler greedy({}, 0);
  draft_source.guess({history, {last, last, last}, count, &greedy, nullptr, scope},
                     [&](const Guess& guess) {
                       guesses.push_back(guess);
                       return std::ssize(guesses) < count;
                     });
  return guesses;
}

inline std::vector<TokenId> tokens_of(const std::vector<Guess>& guesses) {
  std::vector<TokenId> tokens;
  tokens.reserve(guesses.size());
  for (const Guess& guess : guesses) tokens.push_back(guess.token);
  return tokens;
}

}  // namespace minnow::llm
