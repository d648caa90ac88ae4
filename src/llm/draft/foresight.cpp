#include "llm/draft/foresight.h"

#include "base/error.h"
#include "llm/sampler.h"

namespace minnow::llm {

Foresight::Foresight(const DraftRequest& request, float sharpness)
    : request_(request),
      sharpness_(sharpness),
      constraint_(request.constraint != nullptr ? request.constraint->fork() : nullptr) {}

std::optional<Guess> Foresight::next(std::span<const float> logits) {
  MINNOW_ASSERT(request_.sampler != nullptr && count_ < guessed_.size());
  Sampler::Mask mask;
  if (constraint_) {
    if (count_ > 0) constraint_->advance(guessed_[count_ - 1]);
    mask = [this](std::span<float> all) { constraint_->mask(all); };
  }
  const std::optional<Candidate> best = request_.sampler->foresee(
      logits, request_.history, std::span(guessed_).first(count_), mask, sharpness_);
  if (!best) return std::nullopt;
  guessed_[count_++] = best->id;
  return Guess{best->id, best->probability};
}

}  // namespace minnow::llm
