#include "llm/penalties.h"

#include <algorithm>

namespace minnow::llm {

Penalties::Penalties(const Sampling& sampling, int64_t vocabulary)
    : repeat_(sampling.repeat_penalty),
      presence_(sampling.presence_penalty),
      frequency_(sampling.frequency_penalty),
      window_(sampling.penalty_window > 0 ? sampling.penalty_window : SIZE_MAX),
      ngram_(sampling.ngram),
      ngram_factor_(sampling.ngram_factor) {
  const bool by_ngram = ngram_factor_ > 1;
  if (repeat_ != 1 || presence_ != 0 || frequency_ != 0 || by_ngram) counts_.assign(vocabulary, -1);
  seen_.reserve(counts_.size());
  if (by_ngram) divisors_.resize(vocabulary);
}

void Penalties::count(std::span<const TokenId> history) {
  for (; counted_ < history.size(); ++counted_) {
    const TokenId token = history[counted_];
    if (counts_[token] < 0) seen_.push_back(token);
    counts_[token] = std::max(counts_[token], 0) + 1;
    if (counted_ >= window_) --counts_[history[counted_ - window_]];
  }
}

void Penalties::retract(std::span<const TokenId> history, size_t tokens) {
  while (counted_ > history.size() - tokens) {
    --counted_;
    if (counted_ >= window_) ++counts_[history[counted_ - window_]];
    --counts_[history[counted_]];
  }
}

// A token that once followed the text's last n tokens is penalised by the factor n times, and as
// hard as can be if it would complete a whole n-gram.
void Penalties::raise_for_ngrams(std::span<const TokenId> window) {
  for (const TokenId token : seen_) divisors_[token] = repeat_;
  for (size_t i = 1; i < window.size(); ++i) {
    float divisor = repeat_;
    for (size_t n = 1; n < ngram_ && n <= i && window[i - n] == window[window.size() - n]; ++n) {
      divisor = n + 1 == ngram_ ? kMaxPenalty : std::min(divisor * ngram_factor_, kMaxPenalty);
    }
    divisors_[window[i]] = std::max(divisors_[window[i]], divisor);
  }
}

void Penalties::apply(std::span<const TokenId> history, std::span<float> logits) {
  if (!active()) return;
  count(history);
  if (!divisors_.empty()) raise_for_ngrams(history.last(std::min(history.size(), window_)));
  for (const TokenId token : seen_) {
    if (counts_[token] == 0) continue;
    const float divisor = divisors_.empty() ? repeat_ : divisors_[token];
    float& logit = logits[token];
    logit = logit >= 0 ? logit / divisor : logit * divisor;
    logit -= presence_ + frequency_ * static_cast<float>(counts_[token]);
  }
}

}  // namespace minnow::llm
