#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "llm/draft/draft_source.h"
#include "llm/reply.h"
#include "llm/settings.h"

namespace minnow::llm {

/// Turns a drafter's logits into a line of guesses, as the reply will turn the model's into tokens:
/// with its penalties, its constraint, its filters and its random numbers.
class Foresight {
 public:
  /// `request` must outlive it. `sharpness` is as for Sampler::foresee().
  explicit Foresight(const DraftRequest& request, float sharpness = 1);

  /// The guess that follows the earlier ones, of which there are fewer than kMaxDraftDepth. Gives
  /// nothing if the logits offer no token that is allowed.
  [[nodiscard]] std::optional<Guess> next(std::span<const float> logits);

 private:
  const DraftRequest& request_;
  float sharpness_;
  std::unique_ptr<TokenConstraint> constraint_;  // It is past all guesses but the last.
  std::array<TokenId, kMaxDraftDepth> guessed_{};
  size_t count_ = 0;
};

}  // namespace minnow::llm
