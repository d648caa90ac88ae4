#include "llm/forward.h"

#include <algorithm>
#include <cmath>

#include "base/json.h"
#include "harness.h"

namespace minnow::llm {
namespace {

std::vector<float> copy_of(std::span<const float> values) { return {values.begin(), values.end()}; }

std::vector<float> logits_after(const std::shared_ptr<const Model>& model,
                                const std::vector<TokenId>& ids) {
  return copy_of(Forward(model).feed(*model->new_state(), ids));
}

std::vector<double> log_softmax(std::span<const float> logits) {
  const double top = *std::ranges::max_element(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - top);
  std::vector<double> result(logits.begin(), logits.end());
  const double shift = top + std::log(sum);
  for (double& value : result) value -= shift;
  return result;
}

double divergence(std::span<const float> reference, std::span<const float> other) {
  const std::vector<double> p = log_softmax(reference);
  const std::vector<double> q = log_softmax(other);
  double sum = 0;
  for (size_t i = 0; i < p.size(); ++i) sum += std::exp(p[i]) * (p[i] - q[i]);
  return sum;
}

/// Feeds the same tokens to a bundle at both precisions.
class PrecisionPair {
 public:
  explicit PrecisionPair(const std::filesystem::path& folder)
      : high_(load(folder, {.threads = 2, .precision = "high"})),
        low_(load(folder, {.threads = 2})) {}

  void reset() {
    high_state_ = high_.model().new_state();
    low_state_ = low_.model().new_state();
  }
  /// The KL divergence after them.
  double feed(std::span<const TokenId> ids) {
    return divergence(high_.feed(*high_state_, ids), low_.feed(*low_state_, ids));
  }

 private:
  Forward high_;
  Forward low_;
  std::unique_ptr<State> high_state_;
  std::unique_ptr<State> low_state_;
};

TEST_P(EachFamily, LogitsIgnoreThreadsAndChunking) {
  const std::vector<TokenId> ids = some_ids(150);
  for (Overrides flags : {Overrides{}, {.precision = "high"}, {.kv = "int8"}, {.fuse = false}}) {
    const std::vector<float> wanted = logits_after(tiny_model(GetParam(), flags), ids);
    for (const auto& [threads, chunk] : {std::pair(1, 1), {2, 7}, {3, 64}, {2, 512}}) {
      flags.threads = threads;
      flags.chunk = chunk;
      EXPECT_EQ(logits_after(tiny_model(GetParam(), flags), ids), wanted)
          << threads << " " << chunk;
    }
  }
}

TEST_P(EachFamily, FusionsChangeOnlyRounding) {
  const std::vector<TokenId> ids = some_ids(40);
  const auto plain = tiny_model(GetParam(), {.precision = "high", .fuse = false});
  const auto fused = tiny_model(GetParam(), {.precision = "high"});
  EXPECT_LT(fused->facts().steps, plain->facts().steps);
  EXPECT_LT(divergence(logits_after(plain, ids), logits_after(fused, ids)), 1e-8);
}

TEST_P(EachFamily, SegmentsOfOnePassEqualEachAlone) {
  const auto model = tiny_model(GetParam());
  const int64_t width = model->architecture().hidden_width;
  const std::vector<std::vector<TokenId>> texts = {some_ids(9, 1), some_ids(70, 2), some_ids(5, 3)};
  const std::unique_ptr<State> states[] = {model->new_state(), model->new_state(),
                                           model->new_state()};
  Forward forward(model);
  forward.feed(*states[0], std::span(texts[0]).first(8));
  const PassSegment segments[] = {
      {.state = states[0].get(), .tokens = std::span(texts[0]).last(1)},
      {.state = states[1].get(), .tokens = texts[1], .logit_rows = 0, .hidden_rows = 3},
      {.state = states[2].get(), .tokens = texts[2], .logit_rows = 2, .hidden_rows = 1}};
  forward.run(segments);
  EXPECT_EQ(copy_of(forward.logits(0)), logits_after(model, texts[0]));
  EXPECT_EQ(copy_of(forward.logits(2, 0)), logits_after(model, some_ids(4, 3)));
  EXPECT_EQ(copy_of(forward.logits(2, 1)), logits_after(model, texts[2]));

  for (const int segment : {1, 2}) {
    Forward alone(model);
    const auto state = model->new_state();
    alone.run({.state = state.get(), .tokens = texts[segment], .hidden_rows = 4});
    EXPECT_EQ(copy_of(forward.hidden(segment)),
              copy_of(alone.hidden().last(segments[segment].hidden_rows * width)));
    EXPECT_EQ(states[segment]->contents(), state->contents());
  }
}

TEST_P(EachFamily, EmbeddingRowsStandInForTokens) {
  const auto model = tiny_model(GetParam());
  std::vector<float> row(model->architecture().width);
  model->embeddings().fetch_row(77, row);
  const std::vector<TokenId> ids = {1, 2, 3};
  const EmbeddedRows given{.first = 1, .values = row};
  Forward forward(model);
  const auto state = model->new_state();
  forward.run({.state = state.get(), .tokens = ids, .embedded = {&given, 1}});
  EXPECT_EQ(copy_of(forward.logits()), logits_after(model, {1, 77, 3}));
}

TEST(Forward, LowPrecisionDoesNotDriftOverALongText) {
  PrecisionPair pair(tiny_bundle("qwen3_5"));
  pair.reset();
  std::vector<double> by_thousand(4);
  for (uint32_t step = 0; step < 400; ++step)
    by_thousand[step / 100] += pair.feed(some_ids(10, step)) / 100;
  EXPECT_LT(by_thousand[0], 0.01);
  EXPECT_LT(by_thousand[3], 1.5 * by_thousand[0]);
}

TEST(Forward, LowPrecisionStaysCloseOnRealWeights) {
  const auto shared = test::shared_dir();
  if (!shared) GTEST_SKIP() << "the conformance data is absent";
  const std::filesystem::path folder = *shared / "bundles" / "smollm2-135m-q4";
  PrecisionPair pair(folder);
  const Json expected = read_json_file(folder / "expected.json");
  double sum = 0;
  int steps = 0;
  for (const Json& sample : expected["cases"]) {
    pair.reset();
    std::vector<TokenId> next = sample["prompt_ids"];
    for (const TokenId token : sample["greedy_ids"]) {
      sum += pair.feed(next);
      ++steps;
      next = {token};
    }
  }
  RecordProperty("mean_kl", std::to_string(sum / steps));
  EXPECT_LE(sum / steps, 0.01);
}

}  // namespace
}  // namespace minnow::llm
