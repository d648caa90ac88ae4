#include "llm/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "base/finite.h"
#include "llm/logit_scan.h"

namespace minnow::llm {
namespace {

using Shares = std::map<TokenId, double>;

constexpr int kCandidates = 603;  // Ends in a partial block and a partial vector.
const Shares kShares = {{602, 0.4}, {0, 0.25}, {300, 0.2}, {64, 0.1}, {255, 0.05}};

std::vector<float> logits_of(const Shares& shares) {
  std::vector<float> logits(kCandidates, -40);
  for (const auto& [id, share] : shares) logits[id] = static_cast<float>(std::log(share) + 3);
  return logits;
}

// `wanted` need not sum to 1.
void expect_draws(Sampling sampling, const Shares& wanted) {
  constexpr int kDraws = 6000;
  sampling.seed = 7;
  Sampler sampler(sampling, kCandidates);
  const std::vector<float> logits = logits_of(kShares);
  Shares found;
  for (int i = 0; i < kDraws; ++i) found[*sampler.choose(logits, {})] += 1.0 / kDraws;
  double total = 0;
  for (const auto& entry : wanted) total += entry.second;
  ASSERT_EQ(found.size(), wanted.size());
  for (const auto& [id, weight] : wanted) {
    const double share = weight / total;
    EXPECT_NEAR(found[id], share, 4 * std::sqrt(share * (1 - share) / kDraws) + 1e-9) << id;
  }
}

std::vector<float> penalised(const Sampling& sampling, const std::vector<TokenId>& history) {
  std::vector<float> logits = {8, -8, 8, 8, 8};
  Penalties penalties(sampling, 5);
  std::vector<float> scratch = logits;
  penalties.apply(std::span(history).first(1), scratch);  // It counts as the history grows.
  penalties.apply(history, logits);
  return logits;
}

TEST(LogitScan, AgreesWithPlainLoops) {
  std::mt19937 random(1);
  for (const size_t size : {1, 3, 4, 17, 64, 131}) {
    std::vector<float> values(size);
    for (float& value : values) value = static_cast<float>(random() % 1000) / 20 - 30;
    const auto top = std::ranges::max_element(values);
    EXPECT_EQ(arg_max(values), top - values.begin());
    EXPECT_EQ(largest(values), *top);
    std::vector<float> weights(size);
    exponentiate(values, *top, 1.5F, weights);
    for (size_t i = 0; i < size; ++i) {
      EXPECT_NEAR(weights[i] / std::exp(1.5 * (values[i] - *top)), 1, 2e-5);
    }
    EXPECT_TRUE(all_finite(values));
    for (const size_t at : {size_t{0}, size - 1}) {
      for (const float special : {NAN, INFINITY, -INFINITY}) {
        std::vector<float> damaged = values;
        damaged[at] = special;
        EXPECT_FALSE(all_finite(damaged));
      }
    }
  }
}

TEST(Sampler, DrawsFromTheSoftmax) {
  expect_draws({.temperature = 1}, kShares);
  expect_draws({.temperature = 0.5F}, {{602, 16}, {0, 6.25}, {300, 4}, {64, 1}, {255, 0.25}});
  expect_draws({.temperature = 1e-30F}, {{602, 1}});
  expect_draws({}, {{602, 1}});
}

TEST(Sampler, Filters) {
  const Shares best_two = {{602, 0.4}, {0, 0.25}};
  const Shares best_three = {{602, 0.4}, {0, 0.25}, {300, 0.2}};
  expect_draws({.temperature = 1, .top_k = 2}, best_two);
  expect_draws({.temperature = 1, .top_k = 5000}, kShares);
  expect_draws({.temperature = 1, .top_p = 0.7F}, best_three);  // The one that crosses stays.
  expect_draws({.temperature = 1, .top_p = 0}, {{602, 1}});
  expect_draws({.temperature = 1, .min_p = 0.45F}, best_three);
  expect_draws({.temperature = 1, .min_probability = 0.22F}, best_two);
  expect_draws({.temperature = 1, .min_probability = 0.9F}, {{602, 1}});
  // The entropy is 1.42, and the surprises are 0.92, 1.39, 1.61, 2.30 and 3.00.
  expect_draws({.temperature = 1, .typical = 0.4F}, {{0, 0.25}, {300, 0.2}});
  // The second differences are 0.1, 0.05 and 0.05.
  expect_draws({.temperature = 1, .tail_free = 0.9F}, best_two);
}

TEST(Sampler, EachFilterSeesWhatTheLastLeft) {
  Sampling sampling{.temperature = 1, .top_k = 2, .top_p = 0.6F};
  expect_draws(sampling, {{602, 1}});
  sampling.order = {Filter::kTopP, Filter::kTopK};
  expect_draws(sampling, {{602, 0.4}, {0, 0.25}});
}

TEST(Sampler, GatheringOnlyTheHeadChangesNoChoice) {
  std::mt19937 random(3);
  std::normal_distribution<float> bell(0, 3);
  std::vector<float> logits(kCandidates);
  for (Sampling sampling :
       {Sampling{.top_p = 0.97F}, {.min_p = 0.01F}, {.typical = 0.5F}, {.typical = 0.97F}}) {
    sampling.temperature = 0.8F;
    sampling.seed = 5;
    Sampler direct(sampling, kCandidates);
    sampling.top_k = kCandidates - 1;  // Sorts all but the banned token.
    Sampler sorted(sampling, kCandidates);
    for (int round = 0; round < 50; ++round) {
      for (float& logit : logits) logit = bell(random);
      logits[9] = -INFINITY;
      EXPECT_EQ(direct.choose(logits, {}), sorted.choose(logits, {}));
    }
  }
}

TEST(Sampler, BiasAndBans) {
  expect_draws({.temperature = 1,
                .top_k = 2,
                .logit_bias = {{602, -INFINITY}, {255, std::log(10.0F)}, {9999, 1}}},
               {{255, 0.5}, {0, 0.25}});
  const auto forbid_all = [](std::span<float> logits) { std::ranges::fill(logits, -INFINITY); };
  for (const Sampling& sampling :
       {Sampling{}, {.temperature = 1}, {.temperature = 1, .top_k = 3}}) {
    EXPECT_FALSE(Sampler(sampling, kCandidates).choose(logits_of(kShares), {}, forbid_all));
  }
}

TEST(Sampler, ASeedMeansTheSameEverywhere) {
  // The tokens with the least SplitMix64 outputs, from the published first three of the seed 0.
  Sampler sampler({.temperature = 1, .seed = 0}, 256);
  const std::vector<float> flat(256, 1);
  for (const TokenId wanted : {172, 95, 85}) EXPECT_EQ(sampler.choose(flat, {}), wanted);
}

TEST(Sampler, ForeseesDrawsFromOtherLogitsAndChangesNone) {
  const Sampling sampling{
      .temperature = 1, .frequency_penalty = 0.01F, .penalty_window = 5, .seed = 3};
  Sampler watched(sampling, kCandidates);
  Sampler alone(sampling, kCandidates);
  const std::vector<float> logits = logits_of(kShares);
  const std::vector<float> rough =
      logits_of({{602, 0.3}, {0, 0.3}, {300, 0.2}, {64, 0.15}, {255, 0.05}});
  std::vector<TokenId> history;
  int right = 0;
  for (int round = 0; round < 500; ++round) {
    const std::vector<TokenId> guessed = {602, 0};
    const auto third = watched.foresee(rough, history, guessed, nullptr, 1).value_or(Candidate{-1});
    for (int i = 0; i < 3; ++i) {
      const std::optional<TokenId> token = watched.choose(logits, history);
      ASSERT_EQ(token, alone.choose(logits, history));
      history.push_back(token.value_or(0));
    }
    right += third.id == history.back() ? 1 : 0;
  }
  EXPECT_GT(right, 400);  // The likeliest token would be right 200 times.
}

TEST(Penalties, FollowTheirDefinitions) {
  using Logits = std::vector<float>;
  const std::vector<TokenId> history = {0, 1, 2, 2};
  EXPECT_EQ(penalised({.repeat_penalty = 2}, history), (Logits{4, -16, 4, 8, 8}));
  EXPECT_EQ(penalised({.presence_penalty = 1, .frequency_penalty = 2}, history),
            (Logits{5, -11, 3, 8, 8}));
  EXPECT_EQ(penalised({.repeat_penalty = 2, .penalty_window = 3}, history),
            (Logits{8, -16, 4, 8, 8}));
  // Token 3 would repeat "2 3"; then, "0 2 3", a whole 3-gram.
  const Sampling by_ngram{.repeat_penalty = 2, .ngram = 3, .ngram_factor = 2};
  EXPECT_EQ(penalised(by_ngram, {0, 2, 3, 4, 2}), (Logits{4, -8, 4, 2, 4}));
  EXPECT_EQ(penalised(by_ngram, {0, 2, 3, 0, 2}), (Logits{4, -8, 4, 0.8F, 8}));
}

}  // namespace
}  // namespace minnow::llm
