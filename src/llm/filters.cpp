#include "llm/filters.h"

#include <algorithm>
#include <cmath>

namespace minnow::llm {
namespace {

void normalise(std::vector<Candidate>& candidates) {
  double total = 0;
  for (const Candidate& candidate : candidates) total += candidate.probability;
  for (Candidate& candidate : candidates) {
    candidate.probability = static_cast<float>(candidate.probability / total);
  }
}

void keep_first(std::vector<Candidate>& candidates, size_t count) {
  candidates.resize(std::clamp<size_t>(count, 1, candidates.size()));
}

// The candidate that crosses `mass` is kept.
void keep_mass(std::vector<Candidate>& candidates, float mass) {
  size_t count = 0;
  for (double sum = 0; count < candidates.size() && sum < mass; ++count) {
    sum += candidates[count].probability;
  }
  keep_first(candidates, count);
}

void keep_at_least(std::vector<Candidate>& candidates, float floor) {
  const auto above = [&](const Candidate& candidate) { return candidate.probability >= floor; };
  keep_first(candidates, std::ranges::partition_point(candidates, above) - candidates.begin());
}

// Cuts where the sorted probabilities' second difference has spent the share `z` of its total.
void cut_tail(std::vector<Candidate>& candidates, float z) {
  const auto bend = [&](size_t i) {
    return std::abs(static_cast<double>(candidates[i].probability) -
                    2.0 * candidates[i + 1].probability + candidates[i + 2].probability);
  };
  double total = 0;
  for (size_t i = 0; i + 2 < candidates.size(); ++i) total += bend(i);
  if (total == 0) return;
  size_t count = 0;
  for (double sum = 0; count + 2 < candidates.size(); ++count) {
    sum += bend(count);
    if (sum >= z * total) break;
  }
  keep_first(candidates, count);
}

double entropy_of(const std::vector<Candidate>& candidates) {
  double entropy = 0;
  for (const Candidate& one : candidates) {
    if (one.probability > 0) entropy -= one.probability * std::log(one.probability);
  }
  return entropy;
}

// Keeps those whose surprise is nearest the entropy. In sorted order they are consecutive, so a
// window grows from the nearest one.
void keep_typical(std::vector<Candidate>& candidates, float mass, double entropy) {
  const auto excess = [&](const Candidate& one) { return -std::log(one.probability) - entropy; };
  auto end = std::ranges::partition_point(candidates,
                                          [&](const Candidate& one) { return excess(one) < 0; });
  auto begin = end;
  double sum = 0;
  do {
    const bool upward = end == candidates.end() ||
                        (begin != candidates.begin() && -excess(begin[-1]) <= excess(*end));
    sum += upward ? (--begin)->probability : (end++)->probability;
  } while (sum < mass && end - begin < std::ssize(candidates));
  candidates.erase(end, candidates.end());
  candidates.erase(candidates.begin(), begin);
}

}  // namespace

bool is_active(Filter filter, const Sampling& sampling) {
  switch (filter) {
    case Filter::kTopK: return sampling.top_k > 0;
    case Filter::kTailFree: return sampling.tail_free < 1;
    case Filter::kTypical: return sampling.typical < 1;
    case Filter::kTopP: return sampling.top_p < 1;
    case Filter::kMinP: return sampling.min_p > 0 || sampling.min_probability > 0;
  }
  return false;
}

void apply_filter(Filter filter, const Sampling& sampling, std::vector<Candidate>& candidates,
                  std::optional<double> entropy) {
  switch (filter) {
    case Filter::kTopK: keep_first(candidates, sampling.top_k); break;
    case Filter::kTailFree: cut_tail(candidates, sampling.tail_free); break;
    case Filter::kTypical:
      keep_typical(candidates, sampling.typical, entropy ? *entropy : entropy_of(candidates));
      break;
    case Filter::kTopP: keep_mass(candidates, sampling.top_p); break;
    case Filter::kMinP:
      keep_at_least(candidates,
                    std::max(sampling.min_p * candidates[0].probability, sampling.min_probability));
      break;
  }
  normalise(candidates);
}

}  // namespace minnow::llm
