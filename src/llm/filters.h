#pragma once

#include <vector>

#include "llm/sampling.h"

namespace minnow::llm {

struct Candidate {
  TokenId id = 0;
  float probability = 0;
};

/// The more probable first, and of equals the lower id.
[[nodiscard]] inline bool precedes(const Candidate& a, const Candidate& b) {
  return a.probability > b.probability || (a.probability == b.probability && a.id < b.id);
}

/// Whether the filter's setting can remove anything.
[[nodiscard]] bool is_active(Filter filter, const Sampling& sampling);

/// Scales the probabilities to a sum of 1.
void normalise(std::vector<Candidate>& candidates);

/// Keeps at least one candidate, and normalises. They are sorted by precedes(), before and after.
void apply_filter(Filter filter, const Sampling& sampling, std::vector<Candidate>& candidates);

}  // namespace minnow::llm
