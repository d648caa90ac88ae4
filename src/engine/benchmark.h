#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "llm/model.h"

namespace minnow::engine {

struct BenchmarkOptions {
  int64_t prompt_tokens = 512;  // Either count may be 0.
  int64_t decode_tokens = 128;  // Decoded after the prompt.
  int repeat = 5;
  int verify_rows = 0;   // If not 0, a pass over this many tokens is timed too.
  bool head = false;     // If set, so is a guess of the bundle's MTP head, whether it fits or not.
  int image_side = 0;    // If not 0, so is the encoding of a square picture.
  bool profile = false;  // Adds a round in which every op is timed.
};

struct BenchmarkResult {
  std::vector<double> prefill_rates;  // Tokens a second, one for each round.
  std::vector<double> decode_rates;
  std::optional<double> verify_cost;  // In single decode steps.
  std::optional<double> head_cost;    // Of one guess, likewise.
  std::optional<double> image_seconds;
  std::vector<StepTiming> prefill_profile;  // Slowest first.
  std::vector<StepTiming> decode_profile;
};

/// Times prefill and greedy decoding after a warm-up. Each round starts from an empty state, and
/// nothing is drafted. Throws kContextFull if the tokens do not fit.
[[nodiscard]] BenchmarkResult benchmark(const std::shared_ptr<const llm::Model>& model,
                                        const BenchmarkOptions& options,
                                        const Monitor& monitor = {});

/// `values` is not empty.
[[nodiscard]] double median(std::vector<double> values);

}  // namespace minnow::engine
