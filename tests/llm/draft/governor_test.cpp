#include "llm/draft/governor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "llm/settings.h"
#include "support/fixtures.h"

// The governor on a simulated machine, whose text is 0, 1, 2 and so on. No clock is read.

namespace minnow::llm {
namespace {

struct Machine {
  double row_cost = 0.1;  // In plain steps, which take a second.
  int conversations = 1;
  int64_t stall_every = 0;  // One pass in so many takes five times as long.
  double guessing = 0;      // Seconds spent since the last pass.
};

struct Habit {
  double step_cost = 0;
  float confidence = 0.7F;
  std::function<double(int64_t)> accuracy;  // By place in the text. Below 0 it throws.
  double arrears = 0;                       // Paid at its next guess.
  double reading_cost = 0;                  // What each pass adds to them.
};

class SimulatedSource final : public DraftSource {
 public:
  SimulatedSource(Habit habit, Machine& machine) : habit_(std::move(habit)), machine_(machine) {}

  [[nodiscard]] double step_cost() const override { return habit_.step_cost; }
  [[nodiscard]] double arrears() const override { return habit_.arrears; }
  void commit(const CommittedRows& /*rows*/) override { habit_.arrears += habit_.reading_cost; }
  void guess(const DraftRequest& request, GuessSink sink) override {
    machine_.guessing += std::exchange(habit_.arrears, 0);
    for (auto place = static_cast<TokenId>(request.history.size());; ++place) {
      const double accuracy = habit_.accuracy(place);
      if (accuracy < 0) throw Error(ErrorCode::kNumeric, "it broke");
      machine_.guessing += habit_.step_cost;
      const bool right = static_cast<double>(hash_number(place) % 1000) < 1000 * accuracy;
      if (!sink({right ? place : -1, habit_.confidence})) return;
    }
  }
  [[nodiscard]] std::unique_ptr<DraftSource> fork() override {
    return std::make_unique<SimulatedSource>(*this);
  }
  void rewind(int64_t /*rows*/) override {}

 private:
  Habit habit_;
  Machine& machine_;
};

Habit steady(double accuracy, double step_cost = 0) {
  return {.step_cost = step_cost, .accuracy = [accuracy](int64_t) { return accuracy; }};
}

struct Score {
  double speed_up = 0;
  double drafts_per_pass = 0;
  int deepest = 0;
};

Score simulate(Machine machine, const std::vector<Habit>& habits, GovernorOptions options = {},
               size_t tokens = 2000) {
  std::vector<std::unique_ptr<DraftSource>> draft_sources;
  draft_sources.reserve(habits.size());
  for (const Habit& habit : habits) {
    draft_sources.push_back(std::make_unique<SimulatedSource>(habit, machine));
  }
  const auto governor = make_governor(std::move(draft_sources), options);
  const auto other = governor->fork();
  Score score;
  std::vector<TokenId> text = {0};
  double seconds = 0;
  int64_t passes = 0;
  for (; text.size() < tokens; ++passes) {
    std::vector<TokenId> drafts;
    for (int i = 1; i < machine.conversations; ++i, drafts.clear())
      other->draft({text, {}, 1}, drafts);
    machine.guessing = 0;
    governor->draft({text, {}, kMaxDraftDepth}, drafts);
    const auto drafted = static_cast<int>(drafts.size());
    const auto accepted = static_cast<int>(std::ranges::find(drafts, -1) - drafts.begin());
    for (int i = 0; i <= accepted; ++i) text.push_back(static_cast<TokenId>(text.size()));
    const double pass = 1 + machine.row_cost * drafted;
    const bool stalled = machine.stall_every > 0 && passes % machine.stall_every == 0;
    governor->observe({drafted, accepted, machine.guessing, stalled ? 5 * pass : pass, drafted + 1,
                       machine.conversations > 1});
    governor->commit({});
    seconds += pass + machine.guessing;
    score.drafts_per_pass += drafted;
    score.deepest = std::max(score.deepest, drafted);
  }
  score.speed_up = static_cast<double>(text.size() - 1) / seconds;
  score.drafts_per_pass /= static_cast<double>(passes);
  return score;
}

/// The speed-up of the best fixed depth, 0 included.
double best_fixed(double accuracy, double row_cost, double step_cost) {
  double best = 1;
  double tokens = 1;
  double all_right = 1;
  for (int depth = 1; depth <= kMaxDraftDepth; ++depth) {
    tokens += all_right *= accuracy;
    best = std::max(best, tokens / (1 + depth * (row_cost + step_cost)));
  }
  return best;
}

TEST(Governor, ComesCloseToTheBestFixedDepthAndNeverLosesMuch) {
  for (const double accuracy : {0.0, 0.1, 0.3, 0.56, 0.76, 0.98}) {
    for (const double row_cost : {0.03, 0.15, 0.35, 1.0}) {
      for (const double step_cost : {0.0, 0.07, 0.3}) {
        const double found = simulate({row_cost}, {steady(accuracy, step_cost)}).speed_up;
        EXPECT_GT(found, std::max(0.9 * best_fixed(accuracy, row_cost, step_cost), 0.97))
            << accuracy << " right, rows at " << row_cost << ", guesses at " << step_cost;
      }
    }
  }
}

TEST(Governor, TakesUpASourceAgainOnceItPays) {
  const Habit late{.step_cost = 0.07,
                   .accuracy = [](int64_t place) { return place > 500 ? 1 : 0; }};
  EXPECT_GT(simulate({}, {late}).speed_up, 2.2);
}

TEST(Governor, SoonRetriesASourceThatBeganBadly) {
  const Habit slow_starter{.step_cost = 0.15,
                           .accuracy = [](int64_t place) { return place > 12 ? 0.9 : 0; },
                           .reading_cost = 0.03};
  EXPECT_GT(simulate({.row_cost = 0.25}, {slow_starter}, {}, 150).speed_up, 1.3);
}

TEST(Governor, PicksWhicheverSourceIsBetterAtTheTime) {
  const Habit first{.accuracy = [](int64_t place) { return place < 1000 ? 1 : 0; }};
  const Habit second{.step_cost = 0.05,
                     .accuracy = [](int64_t place) { return place < 1000 ? 0 : 1; }};
  EXPECT_LT(simulate({}, {first}).speed_up, 2);
  EXPECT_GT(simulate({}, {first, second}).speed_up, 3.5);
}

TEST(Governor, IsNotPutOffByStalls) {
  EXPECT_GT(simulate({.stall_every = 7}, {steady(0.76, 0.07)}).speed_up,
            0.9 * simulate({}, {steady(0.76, 0.07)}).speed_up);
}

TEST(Governor, DraftsLessInSharedPasses) {
  const double alone = simulate({}, {steady(0.6)}).drafts_per_pass;
  const double two = simulate({.conversations = 2}, {steady(0.6)}).drafts_per_pass;
  const double many = simulate({.conversations = 16}, {steady(0.6)}).drafts_per_pass;
  EXPECT_GT(alone, two);
  EXPECT_NEAR(two, 1, 0.05);  // That fills the 4 rows that a pass has to spare.
  EXPECT_LT(many, 0.5);
}

// A guess is made for one conversation, while the pass that it delays is shared.
TEST(Governor, RunsNoNetworkForEachOfManyConversations) {
  EXPECT_GT(simulate({.conversations = 2}, {steady(0.75, 0.15)}).drafts_per_pass, 0.9);
  EXPECT_LT(simulate({.conversations = 4}, {steady(0.75, 0.15)}).drafts_per_pass, 0.05);
}

TEST(Governor, LetsASourceCatchUpOnlyInAReplyThatGoesOn) {
  Habit behind = steady(0.76, 0.07);
  behind.arrears = 6;
  EXPECT_EQ(simulate({}, {behind}, {}, 8).speed_up, 1);
  EXPECT_GT(simulate({}, {behind}, {}, 200).speed_up, 1.4);
}

TEST(Governor, KeepsWithinItsDepth) {
  EXPECT_EQ(simulate({}, {steady(1)}, {.depth = 3}).deepest, 3);
  EXPECT_EQ(simulate({}, {steady(1)}).deepest, kMaxDraftDepth);
}

TEST(Governor, DraftsAtALossIfToldTo) {
  EXPECT_LT(simulate({}, {steady(0, 0.07)}).drafts_per_pass, 0.05);
  EXPECT_GT(simulate({}, {steady(0, 0.07)}, {.insist = true}).drafts_per_pass, 0.95);
}

TEST(Governor, GoesOnWithoutASourceThatFails) {
  EXPECT_GT(simulate({}, {steady(-1), steady(1)}).speed_up, 4);
  EXPECT_TRUE(test::fails_with([] { simulate({}, {steady(-1)}, {.insist = true}); }, {"broke"}));
}

}  // namespace
}  // namespace minnow::llm
