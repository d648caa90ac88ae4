#include <algorithm>
#include <set>
#include <utility>

#include "backends/gpu/kernels/parameters.h"
#include "harness.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kRowWidth = 32;

// Two recurrent layers, then attention, then attention that shares its cache through a window.
Graph hybrid_graph(bool recurrent = true) {
  GraphBuilder b;
  const Dim rows = b.symbol("rows");
  ValueId x = b.input("x", DType::kF32, {rows, kRowWidth});
  uint32_t seed = 0;
  const auto project = [&](int64_t outputs) {
    return b.linear(x, quantised(outputs, kRowWidth, {.block = 32, .zero = 8}, ++seed));
  };
  if (recurrent) {
    const op::LinearAttention delta{.key_heads = 1,
                                    .value_heads = 2,
                                    .key_size = 10,
                                    .value_size = 16,
                                    .taps = 4,
                                    .filter = test::random_floats(52 * 4, 1)};
    const ValueId decay = b.unary(UnaryFn::kNeg, b.unary(UnaryFn::kAbs, project(2)));
    const ValueId beta = b.unary(UnaryFn::kSigmoid, project(2));
    x = b.add(x, b.reshape(b.linear_attention(project(52), decay, beta, delta), {rows, kRowWidth}));
    const op::ShortConv conv{.taps = 3, .filter = test::random_floats(kRowWidth * 3, 2)};
    x = b.add(x, b.short_conv(b.unary(UnaryFn::kTanh, project(3 * kRowWidth)), conv));
  }
  const ValueId q = b.reshape(project(16), {rows, 2, 8});
  const ValueId k = b.reshape(project(8), {rows, 1, 8});
  const ValueId v = b.reshape(project(6), {rows, 1, 6});
  const ValueId turned = b.rope(k, project(4), project(4), {.interleaved = true});
  const ValueId all =
      b.attention(q, turned, v, {.rule = {.causal = true}, .cache = 0, .sinks = {0.5F, -1}});
  const ValueId near = b.attention(q, k, v, {.rule = {true, 3}, .cache = 0, .appends = false});
  b.output("y", b.add(all, near));
  return b.finish();
}

// Rows [first, first + count) of one fixed text.
Floats text_rows(int64_t first, int64_t count) {
  const Floats all = test::random_floats((first + count) * kRowWidth, 9);
  return {all.begin() + first * kRowWidth, all.end()};
}

Floats joined(Floats a, const Floats& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// Continues the text.
Floats feed(Loaded& model, State& state, int64_t rows, int64_t tentative = 0) {
  return model.run(rows, {text_rows(state.length(), rows)}, {{&state, rows, tentative}})[0];
}

class States : public OnDevice {
 protected:
  void expect_agreement(CacheType type, std::initializer_list<int64_t> passes, float tolerance) {
    Loaded model(*backend_, hybrid_graph(), {.cache_type = type});
    Loaded reference(*make_cpu_backend({.threads = 1}), hybrid_graph(), {.cache_type = type});
    const auto state = model.executable->new_state();
    const auto reference_state = reference.executable->new_state();
    for (const int64_t rows : passes) {
      EXPECT_TRUE(
          agree({feed(model, *state, rows)}, {feed(reference, *reference_state, rows)}, tolerance));
    }
  }
};
MINNOW_ON_EACH_DEVICE(States);

TEST_P(States, LargePrefixesOfEightChatsAreHeldOnce) {
  Loaded model(*backend_, hybrid_graph(false));
  const auto prefix = model.executable->new_state();
  EXPECT_TRUE(prefix->memory().empty());
  feed(model, *prefix, 3 * kPagePositions + 5);
  const auto alone = model.executable->new_state();
  feed(model, *alone, 3 * kPagePositions + 5);

  std::vector<std::unique_ptr<State>> chats;
  std::set<const void*> pages;
  for (int chat = 0; chat < 8; ++chat) {
    chats.push_back(prefix->fork());
    model.run(1, {text_rows(chat, 1)}, {{chats.back().get(), 1}});
    for (const MemoryBlock& block : chats.back()->memory()) pages.insert(block.id);
  }
  EXPECT_EQ(pages.size(), 3 + 8);  // Each has its own copy of the page that it writes to.
  EXPECT_EQ(prefix->contents(), alone->contents());
  model.run(1, {text_rows(2, 1)}, {{alone.get(), 1}});
  EXPECT_EQ(feed(model, *chats[2], 1), feed(model, *alone, 1));

  // A chat that goes back into the shared pages leaves them as they are for the others.
  const std::vector<std::byte> before = prefix->contents();
  chats[0]->rewind(70);
  model.run(1, {text_rows(0, 1)}, {{chats[0].get(), 1}});
  EXPECT_EQ(prefix->contents(), before);
}

TEST(SharedPages, TakeTheDevicesMemoryOnceAndGiveItBack) {
  const auto driver = std::make_shared<SpyDriver>();
  Loaded model(*trusting(driver), hybrid_graph(false));
  feed(model, *model.executable->new_state(), 6400);
  const int64_t before = Buffer::all_bytes();
  std::vector<std::unique_ptr<State>> chats;
  chats.push_back(model.executable->new_state());
  feed(model, *chats[0], 6400);
  const int64_t of_prefix = Buffer::all_bytes() - before;
  while (chats.size() < 8) chats.push_back(chats[0]->fork());
  for (const auto& chat : chats) chat->reserve(6401);
  EXPECT_LE(Buffer::all_bytes() - before, of_prefix + of_prefix / 2);
  chats.clear();
  EXPECT_EQ(Buffer::all_bytes(), before);
}

TEST_P(States, LargeContextsSpanBindingsWithTheSameBits) {
  const auto run = [&] {
    Loaded model(*backend_, hybrid_graph(false));
    const auto other = model.executable->new_state();
    const auto state = model.executable->new_state();
    Floats all;
    for (const int rows : {60, 60, 7, 1, 1, 60, 5, 60, 40, 1}) {
      all = joined(all, feed(model, *state, rows));
      other->reserve(state->length() / 2);
    }
    return std::pair(all, state->contents());
  };
  const auto expected = run();
  const int launches = std::exchange(driver_->counts, {}).kernels["attention"];
  driver_->claims.max_buffer_bytes = 8192;  // Two pages.
  EXPECT_EQ(run(), expected);
  EXPECT_GT(driver_->counts.kernels["attention"], launches);
}

TEST_P(States, FoldedRotationsAgreeWithTheCpuAndWithDrafts) {
  GraphBuilder b;
  const Dim rows = b.symbol("rows");
  const ValueId x = b.input("x", DType::kF32, {rows, kRowWidth});
  uint32_t seed = 0;
  const auto project = [&](const Shape& shape) {
    const int64_t outputs = product(shape).substitute(0, Dim(1)).constant();
    return b.reshape(b.linear(x, quantised(outputs, kRowWidth, {.block = 32, .zero = 8}, ++seed)),
                     shape);
  };
  const ValueId cos = project({rows, 4});
  const ValueId sin = project({rows, 4});
  const ValueId q = b.rope(project({rows, 10, 6}), cos, sin);
  const ValueId k = b.rope(project({rows, 2, 6}), cos, sin);
  b.output("y", b.attention(q, k, project({rows, 2, 5}), {.rule = {.causal = true}, .cache = 0}));
  const Graph graph = b.finish();
  Loaded model(*backend_, graph);
  Loaded reference(*make_cpu_backend({.threads = 1}), graph);
  const auto state = model.executable->new_state();
  Floats found = feed(model, *state, 62);
  const auto drafting = state->fork();
  driver_->counts = {};
  Floats tokens;
  for (int i = 0; i < 3; ++i) tokens = joined(tokens, feed(model, *state, 1));
  EXPECT_EQ(driver_->counts.kernels["rope"] + driver_->counts.kernels["cache_store"], 0);
  EXPECT_TRUE(
      agree({joined(found, tokens)}, {feed(reference, *reference.executable->new_state(), 65)}));
  const auto prompt = model.executable->new_state();
  EXPECT_EQ(model.run(65, {joined(text_rows(62, 3), text_rows(0, 62))},
                      {{drafting.get(), 3, 2}, {prompt.get(), 62}})[0],
            joined(tokens, found));
}

TEST_P(States, AgreeWithTheCpuInEachCacheFormat) {
  expect_agreement(CacheType::kF32, {62, 1, 3}, 2e-5F);
  // A number near a tie may round the other way, by one step of the format.
  expect_agreement(CacheType::kF16, {5, 1}, 1e-3F);
  expect_agreement(CacheType::kI8, {5, 1}, 8e-3F);
}

TEST_P(States, LargeCachesGrow) { expect_agreement(CacheType::kF32, {250, 1, 9, 200, 1}, 2e-5F); }

TEST_P(States, LargeContextsGiveEachWorkGroupSeveralPages) {
  expect_agreement(CacheType::kF32, {kMostShares * kPagePositions + 62, 1, 4}, 2e-5F);
}

TEST_P(States, PassesOfUpToSixteenRowsAgreeBitForBit) {
  Loaded model(*backend_, hybrid_graph());
  const auto single = model.executable->new_state();
  feed(model, *single, 52);
  const auto grouped = single->fork();
  Floats expected;
  for (int i = 0; i < 26; ++i) expected = joined(expected, feed(model, *single, 1));
  Floats found;
  for (const int rows : {2, 16, 5, 3}) found = joined(found, feed(model, *grouped, rows));
  EXPECT_EQ(found, expected);
  EXPECT_EQ(grouped->contents(), single->contents());
}

TEST_P(States, RewindingTentativeRowsLeavesNoTrace) {
  Loaded model(*backend_, hybrid_graph());
  const auto plain = model.executable->new_state();
  const auto drafting = model.executable->new_state();
  feed(model, *plain, 5);
  feed(model, *drafting, 2);
  const Floats wrong_drafts = joined(text_rows(2, 3), text_rows(20, 2));
  model.run(5, {wrong_drafts}, {{drafting.get(), 5, 4}});
  EXPECT_FALSE(drafting->can_rewind(2));
  EXPECT_TRUE(drafting->can_rewind(3));
  drafting->rewind(5);
  EXPECT_EQ(drafting->contents(), plain->contents());
  EXPECT_EQ(feed(model, *drafting, 3, 2), feed(model, *plain, 3));
  EXPECT_EQ(feed(model, *drafting, 1), feed(model, *plain, 1));

  drafting->rewind(0);
  EXPECT_EQ(feed(model, *drafting, 2), feed(model, *model.executable->new_state(), 2));
}

TEST_P(States, ForksAreIndependentAndSegmentsDoNotMix) {
  Loaded model(*backend_, hybrid_graph());
  const auto first = model.executable->new_state();
  feed(model, *first, 4, 2);
  const auto second = first->fork();
  const auto third = first->fork();
  const Floats expected = feed(model, *first, 2);

  const auto other = model.executable->new_state();
  const Floats both = model.run(5, {joined(text_rows(0, 3), text_rows(4, 2))},
                                {{other.get(), 3}, {second.get(), 2}})[0];
  EXPECT_EQ(both, joined(feed(model, *model.executable->new_state(), 3), expected));
  EXPECT_EQ(feed(model, *third, 2), expected);
}

TEST_P(States, AKeyTooLargeForTheCacheIsAnErrorThatLeavesTheState) {
  Loaded model(*backend_, hybrid_graph(false), {.cache_type = CacheType::kF16});
  const auto state = model.executable->new_state();
  feed(model, *state, 1);
  const std::vector<std::byte> before = state->contents();
  EXPECT_TRUE(test::fails_with([&] { model.run(1, {Floats(kRowWidth, 1e7F)}, {{state.get(), 1}}); },
                               {"65504"}));
  EXPECT_EQ(state->contents(), before);
}

TEST_P(States, RunningOutOfMemoryAnywhereLeavesThemUsable) {
  Loaded model(*backend_, hybrid_graph());
  const auto start = model.executable->new_state();
  feed(model, *start, 1);
  const Floats expected = feed(model, *start->fork(), 3);
  int failures = 0;
  for (bool failed = true; failed; ++failures) {
    model.runner = model.executable->new_runner();
    const auto state = start->fork();
    driver_->allocations_left = failures;
    failed = test::fails_with([&] { feed(model, *state, 3); }, {"out of memory"});
    driver_->allocations_left = INT64_MAX;
    if (failed) {
      ASSERT_EQ(feed(model, *state, 3), expected);
    }
  }
  EXPECT_GT(failures, 8);
}

TEST(LostDevice, IsAnErrorThatEmptiesOnlyRecurrentState) {
  for (const bool recurrent : {false, true}) {
    const auto driver = std::make_shared<SpyDriver>();
    Loaded model(*trusting(driver), hybrid_graph(recurrent));
    const auto state = model.executable->new_state();
    feed(model, *state, 3);
    driver->submissions_left = 0;
    EXPECT_TRUE(test::fails_with([&] { feed(model, *state, 1); }, {"Idle failed or was lost"}));
    EXPECT_EQ(state->length(), recurrent ? 0 : 3);
    EXPECT_TRUE(test::fails_with([&] { Loaded(*trusting(driver), hybrid_graph()); }, {"was lost"}));
  }
}

TEST(DeviceLimits, AreErrorsThatSayWhatToDo) {
  const auto driver = std::make_shared<SpyDriver>();
  driver->claims.max_buffer_bytes = 2048;
  Loaded model(*trusting(driver), hybrid_graph(false));
  const auto state = model.executable->new_state();
  EXPECT_TRUE(test::fails_with([&] { state->reserve(1); }, {"allows 2048", "smaller context"}));
  driver->claims.memory_bytes = 100;
  EXPECT_TRUE(
      test::fails_with([&] { Loaded(*trusting(driver), hybrid_graph()); }, {"weights take"}));
}

}  // namespace
}  // namespace minnow::gpu
