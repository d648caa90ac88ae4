#include "llm/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "llm/logit_scan.h"

namespace minnow::llm {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();
constexpr size_t kBlock = 256;  // Weights with one partial sum.
// Filters take a token this much less probable than the best as impossible.
constexpr float kNegligible = 1e-10F;

uint64_t fresh_seed() {
  std::random_device device;
  return static_cast<uint64_t>(device()) << 32 | device();
}

// The item whose share of the running sum holds `target`, which is left as the offset within that
// share. Rounding can carry the target past the end; then it is the last item with any weight.
template <typename Weight>
size_t locate(size_t count, double& target, const Weight& weight) {
  size_t last = 0;
  for (size_t i = 0; i < count; ++i) {
    if (weight(i) == 0) continue;
    if (target < weight(i)) return i;
    target -= weight(i);
    last = i;
  }
  return last;
}

}  // namespace

Sampler::Sampler(Sampling sampling, int64_t vocabulary, int64_t prompt_tokens)
    : sampling_(std::move(sampling)),
      penalties_(sampling_, vocabulary),
      reply_penalties_({.presence_penalty = sampling_.reply_presence_penalty,
                        .frequency_penalty = sampling_.reply_frequency_penalty},
                       vocabulary),
      prompt_tokens_(prompt_tokens),
      inverse_temperature_(1 / std::max(sampling_.temperature, 1e-6F)),
      random_state_(sampling_.seed ? *sampling_.seed : fresh_seed()) {
  if (sampling_.top_k >= vocabulary) sampling_.top_k = 0;
  std::erase_if(sampling_.logit_bias, [&](const auto& bias) { return bias.first >= vocabulary; });
  for (const Filter filter : sampling_.order) {
    if (is_active(filter, sampling_)) filters_.push_back(filter);
  }
}

std::optional<TokenId> Sampler::choose(std::span<const float> logits,
                                       std::span<const TokenId> history, const Mask& mask) {
  logits = adjust(logits, history, mask);
  if (sampling_.temperature == 0) {
    const auto best = static_cast<TokenId>(arg_max(logits));
    return best < 0 ? std::nullopt : std::optional(best);
  }
  std::optional<double> entropy;  // Of the whole vocabulary, if the first filter needs it.
  if (!filters_.empty() && filters_[0] == Filter::kTopK) {
    gather_top(logits);
    if (candidates_.empty()) return std::nullopt;
  } else {
    const float top = largest(logits);
    if (top == kLowest) return std::nullopt;
    weigh(logits, top);
    if (filters_.empty()) return draw_weighted();
    if (filters_[0] == Filter::kTypical) {
      entropy = std::log(total_weight_) +
                inverse_temperature_ * weighted_gap(logits, top, weights_) / total_weight_;
    }
    gather_for(filters_[0], entropy.value_or(0));
  }
  for (const Filter filter : filters_) {
    apply_filter(filter, sampling_, candidates_, std::exchange(entropy, std::nullopt));
  }
  return draw_candidate();
}

std::span<const float> Sampler::adjust(std::span<const float> logits,
                                       std::span<const TokenId> history, const Mask& mask) {
  const bool penalises = penalties_.active() || reply_penalties_.active();
  if (!penalises && sampling_.logit_bias.empty() && !mask) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [id, bias] : sampling_.logit_bias) adjusted_[id] += bias;
  penalties_.apply(history, adjusted_);
  reply_penalties_.apply(history.subspan(prompt_tokens_), adjusted_);
  if (mask) mask(adjusted_);
  return adjusted_;
}

// One sweep with a heap of the best so far, which hold their logits until the end.
void Sampler::gather_top(std::span<const float> logits) {
  candidates_.clear();
  float floor = kLowest;
  for_each_above(logits, floor, [&](size_t index) {
    if (std::ssize(candidates_) == sampling_.top_k) {
      std::ranges::pop_heap(candidates_, precedes);
      candidates_.pop_back();
    }
    candidates_.push_back({static_cast<TokenId>(index), logits[index]});
    std::ranges::push_heap(candidates_, precedes);
    if (std::ssize(candidates_) == sampling_.top_k) floor = candidates_[0].probability;
  });
  if (candidates_.empty()) return;
  std::ranges::sort_heap(candidates_, precedes);
  const float top = candidates_[0].probability;
  for (Candidate& candidate : candidates_) {
    candidate.probability = std::exp((candidate.probability - top) * inverse_temperature_);
  }
}

void Sampler::weigh(std::span<const float> logits, float top) {
  weights_.resize(logits.size());
  block_weights_.clear();
  total_weight_ = 0;
  for (size_t begin = 0; begin < logits.size(); begin += kBlock) {
    const size_t size = std::min(kBlock, logits.size() - begin);
    block_weights_.push_back(exponentiate(logits.subspan(begin, size), top, inverse_temperature_,
                                          std::span(weights_).subspan(begin, size)));
    total_weight_ += block_weights_.back();
  }
}

// Returns the probability of the tokens that it gathers.
double Sampler::gather_above(float weight) {
  candidates_.clear();
  double sum = 0;
  for_each_above(weights_, weight, [&](size_t index) {
    const double probability = weights_[index] / total_weight_;
    candidates_.push_back({static_cast<TokenId>(index), static_cast<float>(probability)});
    sum += probability;
  });
  return sum;
}

// Gathers at least the tokens that the filter could keep, to spare sorting the whole vocabulary.
void Sampler::gather_for(Filter filter, double entropy) {
  if (filter == Filter::kMinP) {
    const double floor =
        std::max<double>(sampling_.min_p, sampling_.min_probability * total_weight_);
    gather_above(0.99F * static_cast<float>(std::min(floor, 1.0)));
  } else if (filter == Filter::kTopP) {
    float floor = 1.0F / 256;
    while (gather_above(floor) < sampling_.top_p && floor > kNegligible) floor /= 8;
  } else if (filter == Filter::kTypical) {
    // What is gathered must hold the mass without the tokens that lie further above the typical
    // probability than the floor lies below it.
    const double typical = std::exp(-entropy);
    for (double reach = 16;; reach *= 8) {
      const auto floor = static_cast<float>(typical / reach * total_weight_);
      double mass = gather_above(std::min(floor, 0.5F));
      for (const Candidate& one : candidates_)
        mass -= one.probability > typical * reach ? one.probability : 0;
      if (mass >= sampling_.typical || floor <= kNegligible) break;
    }
  } else {
    gather_above(kNegligible);
  }
  std::ranges::sort(candidates_, [](const auto& a, const auto& b) { return precedes(a, b); });
}

TokenId Sampler::draw_candidate() {
  double target = uniform();
  const auto weight = [&](size_t i) { return candidates_[i].probability; };
  return candidates_[locate(candidates_.size(), target, weight)].id;
}

TokenId Sampler::draw_weighted() {
  double target = uniform() * total_weight_;
  const size_t begin =
      kBlock * locate(block_weights_.size(), target, [&](size_t i) { return block_weights_[i]; });
  const size_t size = std::min(kBlock, weights_.size() - begin);
  return static_cast<TokenId>(begin +
                              locate(size, target, [&](size_t i) { return weights_[begin + i]; }));
}

// SplitMix64, in [0, 1). The standard library's distributions differ between implementations.
double Sampler::uniform() {
  uint64_t bits = random_state_ += 0x9E3779B97F4A7C15ULL;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
  return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

}  // namespace minnow::llm
