#pragma once

#include <optional>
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

/// Keeps at least one candidate, and normalises. They are sorted by precedes(), before and after.
/// They may be only the head of a distribution; the typical filter then needs the whole's
/// `entropy`.
void apply_filter(Filter filter, const Sampling& sampling, std::vector<Candidate>& candidates,
                  std::optional<double> entropy = {});

}  // namespace minnow::llm
