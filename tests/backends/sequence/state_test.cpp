#include <cmath>
#include <thread>

#include "backends/cpu/sequence/sequence_steps.h"
#include "backends/cpu/sequence/state_layout.h"
#include "harness.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

constexpr AttentionShape kAttention{4, 2, 12, 20};
constexpr DeltaShape kDelta{2, 4, 12, 20, 4};
constexpr DeltaShape kShortDelta{1, 1, 6, 5, 2};

// Two recurrent layers with different tap counts, and then attention.
Graph hybrid_graph() {
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  builder.output("first", kDelta.add_to(builder, rows));
  builder.output("second", kShortDelta.add_to(builder, rows));
  builder.output("third", kAttention.add_to(builder, rows, cached_attention()));
  return builder.finish();
}

Rows hybrid_rows(int64_t count, unsigned seed) {
  Rows rows = kDelta.random_rows(count, seed);
  for (const Rows& more :
       {kShortDelta.random_rows(count, seed), kAttention.random_rows(count, seed)}) {
    rows.inputs.insert(rows.inputs.end(), more.inputs.begin(), more.inputs.end());
  }
  return rows;
}

std::vector<std::byte> cold_contents(Harness& harness, const Rows& rows) {
  const auto state = harness.new_state();
  harness.feed(*state, rows);
  return state->contents();
}

TEST(State, EveryAcceptCountEqualsPlainDecoding) {
  constexpr int64_t kDrafts = 4;
  const Rows rows = hybrid_rows(80, 1);
  const Rows wrong = hybrid_rows(kDrafts, 2);
  for (const Isa isa : kernel_isas()) {
    for (const CacheType type : {CacheType::kF32, CacheType::kF16, CacheType::kI8}) {
      Harness harness(hybrid_graph(), isa, type);
      for (const int64_t length : {0, 63, 64, 65}) {
        for (int64_t accepted = 0; accepted <= kDrafts; ++accepted) {
          const int64_t kept = length + 1 + accepted;
          const auto plain = harness.new_state();
          const auto drafted = harness.new_state();
          harness.feed_in_chunks(*plain, rows.slice(0, length), {80});
          harness.feed_in_chunks(*drafted, rows.slice(0, length), {80});
          harness.feed_in_chunks(*plain, rows.slice(length, kept), {1});
          harness.feed(*drafted, rows.slice(length, kept).then(wrong.slice(accepted, kDrafts)),
                       kDrafts);
          drafted->rewind(kept);
          ASSERT_TRUE(drafted->contents() == plain->contents()) << length << " + " << accepted;
          const Rows next = rows.slice(kept, kept + 2);
          ASSERT_TRUE(harness.feed(*drafted, next) == harness.feed(*plain, next));
          ASSERT_TRUE(drafted->contents() == plain->contents()) << length << " + " << accepted;
        }
      }
    }
  }
}

TEST(State, RecurrentOutputsSurviveDraftsOfChangingDepthAndForks) {
  const Rows rows = kDelta.random_rows(400, 3);
  Harness harness(kDelta.graph(), default_isa(), CacheType::kF16, 2);
  const std::vector<float> expected = harness.feed(*harness.new_state(), rows);
  const int64_t width = std::ssize(expected) / rows.count;

  struct Round {
    int64_t firm, right, wrong;
  };
  auto state = harness.new_state();
  for (const auto [firm, right, wrong] : std::vector<Round>{{1, 0, 1},
                                                            {1, 2, 0},
                                                            {1, 1, 2},
                                                            {1, 0, 0},
                                                            {62, 3, 4},
                                                            {1, 70, 70},
                                                            {1, 0, 3},
                                                            {64, 0, 1},
                                                            {65, 1, 0},
                                                            {1, 7, 1},
                                                            {2, 0, 0}}) {
    const int64_t begin = state->length();
    const int64_t end = begin + firm + right;
    const Rows pass = rows.slice(begin, end).then(kDelta.random_rows(wrong, 4));
    const std::vector<float> out = harness.feed(*state, pass, right + wrong);
    ASSERT_TRUE(std::equal(&expected[begin * width], &expected[end * width], out.begin())) << begin;
    if (right % 2 == 1) state = state->fork();
    state->rewind(end);
  }
}

TEST(State, RecurrentStateRewindsOnlyToZeroOrByTentativeRows) {
  Harness harness(hybrid_graph(), default_isa(), CacheType::kF16);
  const auto state = harness.new_state();
  harness.feed(*state, hybrid_rows(10, 5), 3);
  for (int64_t length = -1; length <= 11; ++length) {
    EXPECT_EQ(state->can_rewind(length), length == 0 || (length >= 7 && length <= 10)) << length;
  }
  EXPECT_TRUE(fails_with([&] { state->rewind(6); }, {"10 rows", "6"}));
  harness.feed(*state, hybrid_rows(1, 6));
  EXPECT_FALSE(state->can_rewind(10));
}

TEST(State, AResetLeaksNothingNotEvenNaN) {
  const Rows rows = hybrid_rows(5, 7);
  Rows poison = hybrid_rows(70, 8);
  for (std::vector<float>& input : poison.inputs) std::ranges::fill(input, NAN);
  for (const Isa isa : kernel_isas()) {
    Harness harness(hybrid_graph(), isa, CacheType::kF32);
    const auto state = harness.new_state();
    harness.feed(*state, poison, 2);
    state->rewind(0);
    EXPECT_TRUE(state->contents() == harness.new_state()->contents());
    EXPECT_TRUE(harness.feed(*state, rows) == harness.feed(*harness.new_state(), rows));
    EXPECT_TRUE(state->contents() == cold_contents(harness, rows));
  }
}

TEST(State, ACacheIsCutAnywhereWithoutHarmingItsFork) {
  const Rows rows = kAttention.random_rows(200, 9);
  const Rows other = kAttention.random_rows(90, 10);
  Harness harness(kAttention.graph(cached_attention()), default_isa(), CacheType::kI8);
  for (const int64_t length : {0, 1, 63, 64, 65, 192, 199, 200}) {
    const auto state = harness.new_state();
    state->reserve(400);
    harness.feed(*state, rows);
    const auto checkpoint = state->fork();
    state->rewind(length);
    harness.feed(*state, other);
    EXPECT_TRUE(state->contents() == cold_contents(harness, rows.slice(0, length).then(other)));
    EXPECT_TRUE(checkpoint->contents() == cold_contents(harness, rows)) << length;
  }
}

TEST(State, ForksAdvanceIndependentlyInOneBatch) {
  Harness harness(hybrid_graph(), default_isa(), CacheType::kF16, 2);
  const Rows prefix = hybrid_rows(70, 11);
  const std::array tails{hybrid_rows(1, 12), hybrid_rows(66, 13), hybrid_rows(3, 14)};
  std::array<std::unique_ptr<State>, 3> states{harness.new_state()};
  harness.feed(*states[0], prefix);
  states[1] = states[0]->fork();
  states[2] = states[1]->fork();
  const auto checkpoint = states[0]->fork();

  std::vector<float> alone;
  std::vector<Segment> segments;
  for (size_t i = 0; i < tails.size(); ++i) {
    const std::vector<float> out = harness.feed(*checkpoint->fork(), tails[i]);
    alone.insert(alone.end(), out.begin(), out.end());
    segments.push_back({states[i].get(), tails[i].count, tails[i].count / 2});
  }
  EXPECT_TRUE(harness.run(tails[0].then(tails[1]).then(tails[2]), segments) == alone);
  for (size_t i = 0; i < tails.size(); ++i) {
    EXPECT_TRUE(states[i]->contents() == cold_contents(harness, prefix.then(tails[i]))) << i;
  }
  EXPECT_TRUE(checkpoint->contents() == cold_contents(harness, prefix));
}

TEST(State, ForksAreUsedOnAnotherThread) {
  Harness harness(hybrid_graph(), default_isa(), CacheType::kF16);
  const Rows rows = hybrid_rows(140, 15);
  const auto state = harness.new_state();
  harness.feed(*state, rows.slice(0, 70));
  std::vector<std::byte> seen;
  std::thread reader([&seen, fork = state->fork()]() mutable {
    fork->reserve(200);
    seen = fork->contents();
    fork.reset();
  });
  harness.feed_in_chunks(*state, rows.slice(70, 140), {1});
  reader.join();
  EXPECT_TRUE(seen == cold_contents(harness, rows.slice(0, 70)));
  EXPECT_TRUE(state->contents() == cold_contents(harness, rows));
}

TEST(State, AFailedPassKeepsACacheAndEmptiesChangedRecurrentState) {
  Harness plain(kAttention.graph(cached_attention()), default_isa(), CacheType::kF16);
  Harness hybrid(hybrid_graph(), default_isa(), CacheType::kF16);
  for (Harness* harness : {&plain, &hybrid}) {
    Rows rows = harness == &plain ? kAttention.random_rows(70, 16) : hybrid_rows(70, 16);
    const auto state = harness->new_state();
    harness->feed(*state, rows);
    const auto expected = harness == &plain ? state->contents() : harness->new_state()->contents();
    rows.inputs.back().back() = INFINITY;
    EXPECT_TRUE(fails_with([&] { harness->feed(*state, rows); }, {"not finite"}));
    EXPECT_TRUE(state->contents() == expected);
  }
}

TEST(State, ItsStatedSizeIsThatOfItsLayout) {
  const Graph graph = DeltaShape{16, 16, 128, 128, 4}.graph();
  const auto layout = cpu::plan_state(graph, default_isa(), CacheType::kF16);
  const int64_t floats = layout->matrix_floats + layout->most_taps * layout->entry_floats;
  EXPECT_EQ(state_size(graph, CacheType::kF16).fixed, 4 * floats);
}

TEST(State, RefusesSegmentsThatMakeNoSense) {
  Harness harness(hybrid_graph(), default_isa(), CacheType::kF16);
  const auto state = harness.new_state();
  const auto foreign = Harness(kDelta.graph(), default_isa(), CacheType::kF16).new_state();
  const auto refuses = [&](const std::vector<Segment>& segments, std::string_view reason) {
    return fails_with([&] { harness.run(hybrid_rows(4, 17), segments); }, {reason});
  };
  EXPECT_TRUE(refuses({{foreign.get(), 4}}, "this model"));
  EXPECT_TRUE(refuses({{nullptr, 4}}, "this model"));
  EXPECT_TRUE(refuses({{state.get(), 2}, {state.get(), 2}}, "same state"));
  EXPECT_TRUE(refuses({{state.get(), 4, 4}}, "tentative"));
  EXPECT_TRUE(refuses({{state.get(), 3}}, "segments have 3"));
  EXPECT_TRUE(refuses({}, "segments have 0"));
  EXPECT_TRUE(fails_with([&] { state->reserve(INT64_MAX); }, {"out of memory"}));
  EXPECT_EQ(state->length(), 0);
}

}  // namespace
}  // namespace minnow::test
