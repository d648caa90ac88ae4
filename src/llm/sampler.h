#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "llm/filters.h"
#include "llm/penalties.h"
#include "llm/sampling.h"

namespace minnow::llm {

/// Chooses the tokens of one reply.
///
/// A draw is a race (the Gumbel-max trick). Each token gets an exponential waiting time, which
/// depends only on the seed, the number of the draw and the token's id. The time is divided by the
/// token's probability, and the first to arrive wins: that has exactly the right distribution.
/// With probabilities 0.6, 0.3 and 0.1 and times 1.5, 0.3 and 0.9, the second wins, at 1 against
/// 2.5 and 9. A drafter whose probabilities are 0.5, 0.2 and 0.3 can run the same race ahead of
/// time, and finds the same winner.
class Sampler {
 public:
  /// Rules tokens out by setting their logits to minus infinity.
  using Mask = std::function<void(std::span<float>)>;

  Sampler(Sampling sampling, int64_t vocabulary, int64_t prompt_tokens = 0);

  /// `logits` are finite. `history`, the prompt and the reply so far, extends that of the last
  /// call. Gives nothing if every token is ruled out.
  [[nodiscard]] std::optional<TokenId> choose(std::span<const float> logits,
                                              std::span<const TokenId> history,
                                              const Mask& mask = nullptr);

  /// Whether choose(), with no mask, always gives the token of the largest logit.
  [[nodiscard]] bool is_greedy() const {
    return sampling_.temperature == 0 && !penalises() && sampling_.logit_bias.empty();
  }

  /// What choose() is likely to give after `history` and then `guessed`, if `logits` estimate those
  /// that it will get, with the probability that this is right. The logits may stop short of the
  /// vocabulary's end, and are taken to be `sharpness` times too flat. It changes no later choice.
  [[nodiscard]] std::optional<Candidate> foresee(std::span<const float> logits,
                                                 std::span<const TokenId> history,
                                                 std::span<const TokenId> guessed, const Mask& mask,
                                                 float sharpness);

 private:
  [[nodiscard]] bool penalises() const { return penalties_.active() || reply_penalties_.active(); }
  std::span<const float> adjust(std::span<const float> logits, std::span<const TokenId> history,
                                size_t guessed, const Mask& mask);
  void gather_top(std::span<const float> logits, int64_t count, float floor,
                  float inverse_temperature);
  void weigh(std::span<const float> logits, float top);
  double gather_above(float weight);
  void gather_for(Filter filter, double entropy);
  TokenId draw_candidate();
  TokenId draw_weighted();

  Sampling sampling_;
  std::vector<Filter> filters_;  // Those that are active.
  Penalties penalties_;
  Penalties reply_penalties_;
  int64_t vocabulary_;
  int64_t prompt_tokens_;
  float inverse_temperature_;
  uint64_t seed_;
  uint64_t draws_ = 0;

  std::vector<float> adjusted_;
  std::vector<Candidate> candidates_;
  std::vector<float> weights_;  // Of the whole vocabulary; the greatest is 1.
  double total_weight_ = 0;
  std::vector<TokenId> foreseen_history_;
};

}  // namespace minnow::llm
