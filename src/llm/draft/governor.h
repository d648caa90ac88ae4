#pragma once

#include <memory>
#include <vector>

#include "llm/draft/draft_source.h"
#include "llm/draft_policy.h"

// The drafters: policies that decide which guesses the model should check.

namespace minnow::llm {

using DraftSources = std::vector<std::unique_ptr<DraftSource>>;

/// Drafts `depth` tokens at every step, or as many as there are, from the first source that has
/// any.
[[nodiscard]] std::unique_ptr<DraftPolicy> make_fixed_drafter(DraftSources draft_sources,
                                                              int depth);

struct GovernorOptions {
  int depth = 0;  // The most drafts in a pass; 0 means kMaxDraftDepth.
  /// Drafts at least one token whenever there is a guess, even at a loss. A draft source's failure
  /// is then thrown; otherwise that draft source is dropped and the others go on.
  bool insist = false;
};

/// At each step, takes the draft source and the number of drafts that promise the most tokens for
/// the time, or none. It learns acceptance for each conversation, and costs for all its forks
/// together. DraftSources are asked in order, so the cheapest should come first.
[[nodiscard]] std::unique_ptr<DraftPolicy> make_governor(DraftSources draft_sources,
                                                         const GovernorOptions& options = {});

}  // namespace minnow::llm
