#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "base/monitor.h"
#include "text/tokenizer/tokenizer.h"

namespace minnow::llm {

using text::TokenId;

constexpr float kMaxPenalty = 10;  // Of a repeat, with any n-gram factor.
constexpr float kMaxBias = 1e6F;
constexpr float kBanned = -std::numeric_limits<float>::infinity();

/// Added to tokens' logits. A bias is within kMaxBias of 0, or is kBanned.
using LogitBias = std::vector<std::pair<TokenId, float>>;

/// What a user may ask of the sampler. Whatever is unset stays as it was.
struct SamplingOptions {
  std::optional<float> temperature;  // 0 is greedy.
  std::optional<int> top_k;          // 0 is off.
  std::optional<float> top_p;
  std::optional<float> min_p;  // A fraction of the highest probability.
  std::optional<float> repeat_penalty;
  std::optional<float> presence_penalty;  // This and the next count only the reply's tokens.
  std::optional<float> frequency_penalty;
  std::optional<uint64_t> seed;  // Unset means a fresh one for each reply.
  LogitBias logit_bias;
  // These three mean what they do in Sampling.
  std::optional<float> typical;
  std::optional<float> tail_free;
  std::optional<int> penalty_window;
  bool draws = false;  // Asks for sampling, at the model's temperature if it has one.

  /// Throws kInvalidArgument naming a value that is out of range.
  void validate() const;
};

enum class Filter : uint8_t { kTopK, kTailFree, kTypical, kTopP, kMinP };

/// How a token is chosen: bias and penalties, the filters in order, then a draw. The defaults are
/// plain greedy, and each default switches its step off.
struct Sampling {
  float temperature = 0;  // Of every filter's softmax and of the draw.
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;            // A fraction of the highest probability.
  float min_probability = 0;  // The same as an absolute probability.
  float tail_free = 1;
  float typical = 1;
  std::vector<Filter> order = {Filter::kTopK, Filter::kTailFree, Filter::kTypical, Filter::kTopP,
                               Filter::kMinP};

  float repeat_penalty = 1;  // Of tokens seen, the prompt's included.
  float presence_penalty = 0;
  float frequency_penalty = 0;
  int penalty_window = 0;  // Of the three above, in tokens; 0 is the whole history.
  /// A request's penalties, which replace the model's. They leave the prompt out, or each earlier
  /// turn would count against the token that ends this one.
  float reply_presence_penalty = 0;
  float reply_frequency_penalty = 0;
  int ngram = 8;
  float ngram_factor = 1;  // Raises the repeat penalty of a token that would extend a repeat.

  LogitBias logit_bias;
  std::optional<uint64_t> seed;

  void drop_penalties();

  /// A temperature of 0 drops every penalty that `options` does not itself set. A filter with no
  /// temperature turns greedy choice into sampling at temperature 1. A temperature above the
  /// model's own makes `min_probability` a fraction of the highest probability.
  [[nodiscard]] Sampling with(const SamplingOptions& options) const;
};

}  // namespace minnow::llm
