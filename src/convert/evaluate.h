#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "llm/model.h"

// How well a model predicts a text, and how closely it follows another model.

namespace minnow::convert {

struct EvalOptions {
  int64_t window = 512;    // The text is cut into runs of this many tokens, each scored afresh.
  int64_t max_tokens = 0;  // The most that are scored; 0 for the whole text.
  Monitor monitor;
};

struct Evaluation {
  struct Comparison {
    double kl = 0;    // The mean of KL(reference || model), in nats.
    double top1 = 0;  // The share of positions at which both rank the same token first.
    double reference_perplexity = 0;
  };

  double perplexity = 0;
  int64_t tokens = 0;  // Those scored: all of the text's, less the first unless a BOS precedes it.
  std::optional<Comparison> against;
};

/// `reference` may be null. Throws kInvalidArgument if the text is too short to score, or if the
/// two models do not share a vocabulary.
[[nodiscard]] Evaluation evaluate(const std::shared_ptr<const llm::Model>& model,
                                  const std::shared_ptr<const llm::Model>& reference,
                                  std::string_view text, const EvalOptions& options = {});

}  // namespace minnow::convert
