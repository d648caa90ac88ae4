// Sliding windows that free their pages, and states that are saved and restored.

#include <algorithm>
#include <cmath>

#include "harness.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

constexpr AttentionShape kSliding{4, 2, 12, 20};
constexpr DeltaShape kBesideWindow{1, 2, 6, 5, 3};

/// Adds a second op that only reads the cache, with a window of its own.
Graph shared_cache_graph(int64_t filling_window, int64_t reading_window) {
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  builder.output("filler", kSliding.add_to(builder, rows, cached_attention(filling_window)));
  op::Attention reader = cached_attention(reading_window);
  reader.appends = false;
  reader.sinks = {0.5F, -1, 2, 0};
  builder.output("reader", kSliding.add_to(builder, rows, reader));
  return builder.finish();
}

Rows beside(Rows rows, const Rows& more) {
  rows.inputs.insert(rows.inputs.end(), more.inputs.begin(), more.inputs.end());
  return rows;
}

int64_t held_bytes(const State& state) {
  int64_t bytes = 0;
  for (const MemoryBlock& block : state.memory()) bytes += block.bytes;
  return bytes;
}

TEST(Window, FreeingPagesChangesNoBitOfASharedCacheWithSinks) {
  const Rows rows = beside(kSliding.random_rows(900, 1), kSliding.random_rows(900, 2));
  // The filler that sees every key makes the same cache keep all its pages.
  Harness whole(shared_cache_graph(0, 130), default_isa(), CacheType::kF16);
  Harness sliding(shared_cache_graph(20, 130), default_isa(), CacheType::kF16, 2);
  const auto kept = whole.new_state();
  const auto freed = sliding.new_state();
  EXPECT_TRUE(sliding.feed_in_chunks(*freed, rows, {1, 300, 3, 64, 1, 1}) ==
              whole.feed(*kept, rows));
  EXPECT_TRUE(kept->can_rewind(1));
  EXPECT_FALSE(freed->can_rewind(1));
  EXPECT_LT(held_bytes(*freed->fork()), held_bytes(*kept) * 6 / 10);
}

TEST(Window, EveryRewindThatIsAllowedIsExact) {
  const Rows rows = kSliding.random_rows(600, 3);
  for (const int64_t window : {1, 64, 65, 100}) {
    Harness harness(kSliding.graph(cached_attention(window)), default_isa(), CacheType::kI8);
    const auto state = harness.new_state();
    const std::vector<float> expected = harness.feed(*state, rows);
    const int64_t width = std::ssize(expected) / rows.count;
    EXPECT_TRUE(state->can_rewind(600 - kRowsBehindWindow));
    EXPECT_TRUE(fails_with([&] { state->rewind(600 - kRowsBehindWindow - 64); }, {"600 rows"}));
    for (int64_t length = 0; length < 600 - kRowsBehindWindow + 2; ++length) {
      if (!state->can_rewind(length)) continue;
      const auto fork = state->fork();
      fork->rewind(length);
      const std::vector<float> out = harness.feed(*fork, rows.slice(length, length + 2));
      ASSERT_TRUE(std::equal(out.begin(), out.end(), &expected[length * width])) << length;
    }
  }
}

TEST(Window, TentativeRowsAndAFailedPassLoseNothing) {
  Harness harness(kSliding.graph(cached_attention(10)), default_isa(), CacheType::kF16);
  const auto state = harness.new_state();
  harness.feed(*state, kSliding.random_rows(400, 4));
  const auto checkpoint = state->fork();
  Rows more = kSliding.random_rows(400, 5);
  harness.feed(*state, more.slice(0, 1));
  const auto before = state->contents();
  state->rewind(400);
  harness.feed(*state, more, 399);
  state->rewind(401);
  EXPECT_TRUE(state->contents() == before);
  more.inputs.back().back() = INFINITY;
  EXPECT_TRUE(fails_with([&] { harness.feed(*state, more); }, {"not finite"}));
  EXPECT_TRUE(state->contents() == before);
  state->rewind(400);
  EXPECT_TRUE(state->contents() == checkpoint->contents());
}

Graph every_memory_graph(bool recurrent) {
  GraphBuilder builder;
  const Dim rows = builder.symbol("rows");
  builder.output("full", kSliding.add_to(builder, rows, cached_attention()));
  op::Attention sliding = cached_attention(30);
  sliding.cache = 1;
  builder.output("sliding", kSliding.add_to(builder, rows, sliding));
  if (recurrent) builder.output("recurrent", kBesideWindow.add_to(builder, rows));
  return builder.finish();
}

TEST(SavedState, GoesOnAsTheOriginalWould) {
  for (const bool recurrent : {false, true}) {
    Rows rows = beside(kSliding.random_rows(420, 6), kSliding.random_rows(420, 7));
    if (recurrent) rows = beside(rows, kBesideWindow.random_rows(420, 8));
    for (const CacheType type : {CacheType::kF32, CacheType::kF16, CacheType::kI8}) {
      Harness harness(every_memory_graph(recurrent), default_isa(), type);
      const auto original = harness.new_state();
      harness.feed(*original, rows.slice(0, 403), 5);
      original->rewind(400);
      const StateImage image = original->save();
      harness.feed(*original, rows.slice(400, 420));
      EXPECT_EQ(image.shortest, recurrent ? 400 : 64 + 29);
      for (const int64_t length : {image.shortest, image.length}) {
        // It has the first page itself.
        const auto restored = harness.new_state();
        harness.feed(*restored, rows.slice(0, 70));
        StateImage rest = image;
        rest.pages[0] = nullptr;
        restored->restore(rest, length);
        harness.feed(*restored, rows.slice(length, 420));
        EXPECT_TRUE(restored->contents() == original->contents()) << length;
      }
    }
  }
}

TEST(SavedState, HoldsNothingButItsOwnRows) {
  const Rows rows = kSliding.random_rows(60, 9);
  for (const CacheType type : {CacheType::kF16, CacheType::kI8}) {
    Harness harness(kSliding.graph(cached_attention()), default_isa(), type);
    const auto page_after = [&](int64_t dropped_rows) {
      const auto state = harness.new_state();
      harness.feed(*state, rows.slice(0, 20 + dropped_rows));
      state->rewind(20);
      const StateImage::Buffer page = state->save().pages.at(0);
      return std::vector(page->data(), page->data() + page->size());
    };
    EXPECT_TRUE(page_after(0) == page_after(40));
  }
}

TEST(SavedState, AnotherModelsIsRefused) {
  Harness narrow(kSliding.graph(cached_attention()), default_isa(), CacheType::kF16);
  Harness wide(kSliding.graph(cached_attention()), default_isa(), CacheType::kF32);
  const auto saved = narrow.new_state();
  narrow.feed(*saved, kSliding.random_rows(5, 10));
  const auto state = wide.new_state();
  EXPECT_TRUE(fails_with([&] { state->restore(saved->save(), 5); }, {"do not fit"}));
  EXPECT_EQ(state->length(), 0);
}

}  // namespace
}  // namespace minnow::test
