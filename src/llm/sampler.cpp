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
// A guess is among so many of the best tokens, whose logits are within this distance of the top;
// or within that many times the temperature, if it is above 1.
constexpr int64_t kMostContenders = 512;
constexpr float kContendersReach = 8;

uint64_t fresh_seed() {
  std::random_device device;
  return static_cast<uint64_t>(device()) << 32 | device();
}

// The output `index` of SplitMix64. The standard library's generators cannot skip ahead, and its
// distributions differ between implementations.
uint64_t split_mix(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * 0x9E3779B97F4A7C15ULL;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL;
  return bits ^ (bits >> 31);
}

/// One draw.
class TokenRace {
 public:
  TokenRace(uint64_t seed, uint64_t draw) : key_(split_mix(seed, draw)) {}

  /// Exponentially distributed, and above 0.
  [[nodiscard]] double wait_of(TokenId token) const { return -std::log1p(-uniform(token)); }

  void enter(TokenId token, double weight) {
    // A wait is at least its uniform number, so few tokens need the logarithm.
    if (weight == 0 || uniform(token) >= best_time_ * weight) return;
    if (const double time = wait_of(token) / weight; time < best_time_) {
      best_time_ = time;
      winner_ = token;
    }
  }

  [[nodiscard]] TokenId winner() const { return winner_; }

 private:
  /// Strictly between 0 and 1.
  [[nodiscard]] double uniform(TokenId token) const {
    return (static_cast<double>(static_cast<int64_t>(split_mix(key_, token) >> 12)) + 0.5) *
           0x1p-52;
  }

  uint64_t key_;
  double best_time_ = HUGE_VAL;
  TokenId winner_ = 0;
};

}  // namespace

Sampler::Sampler(Sampling sampling, int64_t vocabulary, int64_t prompt_tokens)
    : sampling_(std::move(sampling)),
      penalties_(sampling_, vocabulary),
      reply_penalties_({.presence_penalty = sampling_.reply_presence_penalty,
                        .frequency_penalty = sampling_.reply_frequency_penalty},
                       vocabulary),
      vocabulary_(vocabulary),
      prompt_tokens_(prompt_tokens),
      inverse_temperature_(1 / std::max(sampling_.temperature, 1e-6F)),
      seed_(sampling_.seed ? *sampling_.seed : fresh_seed()) {
  if (sampling_.top_k >= vocabulary) sampling_.top_k = 0;
  std::erase_if(sampling_.logit_bias, [&](const auto& bias) { return bias.first >= vocabulary; });
  for (const Filter filter : sampling_.order) {
    if (is_active(filter, sampling_)) filters_.push_back(filter);
  }
}

std::optional<TokenId> Sampler::choose(std::span<const float> logits,
                                       std::span<const TokenId> history, const Mask& mask) {
  logits = adjust(logits, history, 0, mask);
  if (sampling_.temperature == 0) {
    const auto best = static_cast<TokenId>(arg_max(logits));
    return best < 0 ? std::nullopt : std::optional(best);
  }
  std::optional<double> entropy;  // Of the whole vocabulary, if the first filter needs it.
  if (!filters_.empty() && filters_[0] == Filter::kTopK) {
    gather_top(logits, sampling_.top_k, kLowest, inverse_temperature_);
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

// In the race a token's score is its logit plus the temperature times its Gumbel number. The
// model's logits differ from these by about 1, so a softmax of the scores says how safe the lead
// is.
std::optional<Candidate> Sampler::foresee(std::span<const float> logits,
                                          std::span<const TokenId> history,
                                          std::span<const TokenId> guessed, const Mask& mask,
                                          float sharpness) {
  if (penalises() && !guessed.empty()) {
    foreseen_history_.assign(history.begin(), history.end());
    foreseen_history_.insert(foreseen_history_.end(), guessed.begin(), guessed.end());
    history = foreseen_history_;
  }
  logits = adjust(logits, history, guessed.size(), mask);
  const float temperature = sampling_.temperature / sharpness;
  const float top = largest(logits);
  const float floor = top - kContendersReach * std::max(temperature, 1.0F);
  gather_top(logits, kMostContenders, floor, inverse_temperature_ * sharpness);
  if (candidates_.empty()) return std::nullopt;

  const auto odds_of = [&](TokenId token) { return std::exp(double{logits[token]} - top); };
  double all_odds = 0;
  double weights = 0;
  for (const Candidate& one : candidates_) {
    all_odds += odds_of(one.id);
    weights += one.probability;
  }
  if (temperature == 0) return Candidate{candidates_[0].id, static_cast<float>(1 / all_odds)};
  for (Candidate& one : candidates_) one.probability /= static_cast<float>(weights);
  for (const Filter filter : filters_) apply_filter(filter, sampling_, candidates_);

  const TokenRace race(seed_, draws_ + guessed.size());
  double filtered_odds = all_odds;
  for (Candidate& one : candidates_) {
    filtered_odds -= odds_of(one.id);
    const auto luck = static_cast<float>(-std::log(race.wait_of(one.id)));
    one.probability = logits[one.id] - top + temperature * luck;  // From here on, its score.
  }
  const Candidate best = *std::ranges::min_element(candidates_, precedes);
  double odds = filtered_odds > 0 ? filtered_odds * std::exp(-double{best.probability}) : 0;
  for (const Candidate& one : candidates_) odds += std::exp(one.probability - best.probability);
  return Candidate{best.id, static_cast<float>(1 / odds)};
}

// The last `guessed` tokens of the history are not remembered.
std::span<const float> Sampler::adjust(std::span<const float> logits,
                                       std::span<const TokenId> history, size_t guessed,
                                       const Mask& mask) {
  if (!penalises() && sampling_.logit_bias.empty() && !mask) return logits;
  adjusted_.assign(logits.begin(), logits.end());
  adjusted_.resize(vocabulary_, kLowest);
  for (const auto& [id, bias] : sampling_.logit_bias) adjusted_[id] += bias;
  const auto penalise = [&](Penalties& penalties, size_t first) {
    if (!penalties.active()) return;
    penalties.apply(history.subspan(first), adjusted_);
    penalties.retract(history.subspan(first), guessed);
  };
  penalise(penalties_, 0);
  penalise(reply_penalties_, prompt_tokens_);
  if (mask) mask(adjusted_);
  return adjusted_;
}

// Gathers the best `count` above `floor`. It is one sweep with a heap of the best so far, which
// hold their logits until the end.
void Sampler::gather_top(std::span<const float> logits, int64_t count, float floor,
                         float inverse_temperature) {
  candidates_.clear();
  for_each_above(logits, floor, [&](size_t index) {
    if (std::ssize(candidates_) == count) {
      std::ranges::pop_heap(candidates_, precedes);
      candidates_.pop_back();
    }
    candidates_.push_back({static_cast<TokenId>(index), logits[index]});
    std::ranges::push_heap(candidates_, precedes);
    if (std::ssize(candidates_) == count) floor = candidates_[0].probability;
  });
  if (candidates_.empty()) return;
  std::ranges::sort_heap(candidates_, precedes);
  const float top = candidates_[0].probability;
  for (Candidate& candidate : candidates_) {
    candidate.probability = std::exp((candidate.probability - top) * inverse_temperature);
  }
}

void Sampler::weigh(std::span<const float> logits, float top) {
  weights_.resize(logits.size());
  total_weight_ = 0;
  for (size_t begin = 0; begin < logits.size(); begin += kBlock) {
    const size_t size = std::min(kBlock, logits.size() - begin);
    total_weight_ += exponentiate(logits.subspan(begin, size), top, inverse_temperature_,
                                  std::span(weights_).subspan(begin, size));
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
  TokenRace race(seed_, draws_++);
  for (const Candidate& one : candidates_) race.enter(one.id, one.probability);
  return race.winner();
}

TokenId Sampler::draw_weighted() {
  TokenRace race(seed_, draws_++);
  for (TokenId token = 0; token < std::ssize(weights_); ++token) race.enter(token, weights_[token]);
  return race.winner();
}

}  // namespace minnow::llm
