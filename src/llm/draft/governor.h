#pragma once

#include <memory>
#include <vector>

#include "llm/draft/guesser.h"
#include "llm/drafter.h"

// The drafters: policies that decide which guesses the model should check.

namespace minnow::llm {

/// Drafts `depth` tokens at every step, or as many as the guesser has.
[[nodiscard]] std::unique_ptr<Drafter> make_fixed_drafter(std::unique_ptr<Guesser> guesser,
                                                          int depth);

struct GovernorOptions {
  int depth = 0;  // The most drafts in a pass; 0 means kMaxDraftDepth.
  /// Drafts at least one token whenever there is a guess, even at a loss. A guesser's failure is
  /// then thrown; otherwise that guesser is dropped and the others go on.
  bool insist = false;
};

/// At each step, takes the guesser and the number of drafts that promise the most tokens for the
/// time, or none. It learns acceptance for each conversation, and costs for all its forks together.
/// Guessers are asked in order, so the cheapest should come first.
[[nodiscard]] std::unique_ptr<Drafter> make_governor(std::vector<std::unique_ptr<Guesser>> guessers,
                                                     const GovernorOptions& options = {});

}  // namespace minnow::llm
