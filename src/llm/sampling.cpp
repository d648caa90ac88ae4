#include "llm/sampling.h"

#include <algorithm>

#include "base/checked.h"

namespace minnow::llm {
void SamplingOptions::validate() const {
  require_within("temperature", temperature, 0, 1000);
  require_within("top_p", top_p, 0, 1);
  require_within("min_p", min_p, 0, 1);
  require_within("typical", typical, 0, 1);
  require_within("tail_free", tail_free, 0, 1);
  require_within("repeat_penalty", repeat_penalty, 0.01F, kMaxPenalty);
  require_within("presence_penalty", presence_penalty, -kMaxBias, kMaxBias);
  require_within("frequency_penalty", frequency_penalty, -kMaxBias, kMaxBias);
  if (top_k.value_or(0) < 0) {
    throw Error(ErrorCode::kInvalidArgument, "top_k must be 0 (off) or more, not {}", *top_k);
  }
  if (penalty_window.value_or(0) < 0) {
    throw Error(ErrorCode::kInvalidArgument, "penalty_window must be 0 (all) or more, not {}",
                *penalty_window);
  }
  for (const auto& [id, bias] : logit_bias) {
    if (id < 0) throw Error(ErrorCode::kInvalidArgument, "logit_bias: {} is not a token id", id);
    if (bias != kBanned) require_within("logit_bias", std::optional(bias), -kMaxBias, kMaxBias);
  }
}

void Sampling::drop_penalties() {
  repeat_penalty = 1;
  presence_penalty = 0;
  frequency_penalty = 0;
  ngram_factor = 1;
}

Sampling Sampling::with(const SamplingOptions& options) const {
  options.validate();
  Sampling result = *this;
  const bool draws =
      options.draws || options.top_k > 0 || options.top_p.value_or(1) < 1 || options.min_p > 0.0F;
  result.temperature = options.temperature.value_or(temperature == 0 && draws ? 1 : temperature);
  if (options.temperature == 0.0F) result.drop_penalties();
  result.top_k = options.top_k.value_or(top_k);
  result.top_p = options.top_p.value_or(top_p);
  result.typical = options.typical.value_or(typical);
  result.tail_free = options.tail_free.value_or(tail_free);
  // A bundle lists only the filters that it uses.
  const auto enlist = [&order = result.order](Filter filter) {
    if (std::ranges::count(order, filter) == 0) order.push_back(filter);
  };
  if (options.tail_free) enlist(Filter::kTailFree);
  if (options.typical) enlist(Filter::kTypical);
  result.penalty_window = options.penalty_window.value_or(penalty_window);
  if (options.min_p) {
    result.min_p = *options.min_p;
    result.min_probability = 0;
  } else if (result.temperature > temperature && min_probability > 0) {
    // A flatter distribution would sink below an absolute floor, and leave less to choose from.
    result.min_p = std::exchange(result.min_probability, 0);
  }
  result.repeat_penalty = options.repeat_penalty.value_or(result.repeat_penalty);
  if (options.presence_penalty) {
    result.presence_penalty = 0;
    result.reply_presence_penalty = *options.presence_penalty;
  }
  if (options.frequency_penalty) {
    result.frequency_penalty = 0;
    result.reply_frequency_penalty = *options.frequency_penalty;
  }
  if (options.seed) result.seed = options.seed;
  result.logit_bias.insert(result.logit_bias.end(), options.logit_bias.begin(),
                           options.logit_bias.end());
  return result;
}

}  // namespace minnow::llm
