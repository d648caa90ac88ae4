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

/// Chooses the tokens of one reply. It takes one random number for each token that it draws, so a
/// seed gives the same choices however the logits were computed.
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

 private:
  std::span<const float> adjust(std::span<const float> logits, std::span<const TokenId> history,
                                const Mask& mask);
  void gather_top(std::span<const float> logits);
  void weigh(std::span<const float> logits, float top);
  double gather_above(float weight);
  void gather_for(Filter filter, double entropy);
  TokenId draw_candidate();
  TokenId draw_weighted();
  double uniform();

  Sampling sampling_;
  std::vector<Filter> filters_;  // Those that are active.
  Penalties penalties_;
  Penalties reply_penalties_;
  int64_t prompt_tokens_;
  float inverse_temperature_;
  uint64_t random_state_;

  std::vector<float> adjusted_;
  std::vector<Candidate> candidates_;
  std::vector<float> weights_;  // Of the whole vocabulary; the greatest is 1.
  std::vector<float> block_weights_;
  double total_weight_ = 0;
};

}  // namespace minnow::llm
