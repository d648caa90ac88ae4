#include <cmath>

#include "base/half.h"
#include "harness.h"
#include "kernels/matmul.h"
#include "kernels/table.h"
#include "support/fixtures.h"

namespace minnow::test {
namespace {

constexpr std::array kCacheTypes{CacheType::kF32, CacheType::kF16, CacheType::kI8};
constexpr double kTolerance = 1e-5;

// The keys or values as a cache of this type is specified to keep them.
std::vector<float> as_cached(std::vector<float> values, int64_t size, CacheType type) {
  for (auto head = values.begin(); type != CacheType::kF32 && head != values.end(); head += size) {
    float scale = 0;
    for (const float x : std::span(head, size)) scale = std::max(scale, std::abs(x) / 127);
    for (float& x : std::span(head, size)) {
      x = type == CacheType::kF16 ? half_to_float(float_to_half(x))
                                  : std::nearbyint(x * (1 / scale)) * scale;
    }
  }
  return values;
}

bool is_visible(const MaskRule& rule, int64_t row, int64_t key) {
  if (!rule.causal || (rule.causal_rows && row >= rule.causal_rows->constant())) return true;
  return key <= row && (rule.window == 0 || key > row - rule.window);
}

// The outputs of the rows from `first_row` on. A fourth input is an additive mask.
std::vector<double> reference(const AttentionShape& shape, const op::Attention& options,
                              const Rows& rows, CacheType type, int64_t first_row = 0) {
  const std::vector<float> keys = as_cached(rows.inputs[1], shape.key_size, type);
  const std::vector<float> values = as_cached(rows.inputs[2], shape.value_size, type);
  const int64_t key_count = std::ssize(keys) / (shape.key_heads * shape.key_size);
  const double scale = options.scale != 0 ? options.scale : 1 / std::sqrt(shape.key_size);
  std::vector<double> out((rows.count - first_row) * shape.heads * shape.value_size);
  double* result = out.data();
  for (int64_t query = first_row * shape.heads; query < rows.count * shape.heads; ++query) {
    const int64_t row = query / shape.heads;
    const int64_t head = query % shape.heads;
    const float* q = &rows.inputs[0][query * shape.key_size];
    double total = options.sinks.empty() ? 0 : std::exp(double{options.sinks[head]});
    for (int64_t key = 0; key < key_count; ++key) {
      if (!is_visible(options.rule, row, key)) continue;
      const int64_t index = key * shape.key_heads + head / (shape.heads / shape.key_heads);
      const float* k = &keys[index * shape.key_size];
      const float* v = &values[index * shape.value_size];
      double score = 0;
      for (int64_t i = 0; i < shape.key_size; ++i) score += double{q[i]} * k[i];
      const double mask = rows.inputs.size() > 3 ? rows.inputs[3][row * key_count + key] : 0;
      const double weight = std::exp(score * scale + mask);
      total += weight;
      for (int64_t i = 0; i < shape.value_size; ++i) result[i] += weight * v[i];
    }
    for (int64_t i = 0; i < shape.value_size && total > 0; ++i) result[i] /= total;
    result += shape.value_size;
  }
  return out;
}

// Feeds all but the last `checked` rows first.
void expect_cached_matches(const AttentionShape& shape, const op::Attention& options, int64_t count,
                           int64_t checked) {
  const Rows rows = shape.random_rows(count, 1);
  for (const CacheType type : kCacheTypes) {
    const std::vector<double> expected = reference(shape, options, rows, type, count - checked);
    for (const Isa isa : kernel_isas()) {
      Harness harness(shape.graph(options), isa, type);
      const auto state = harness.new_state();
      harness.feed_in_chunks(*state, rows.slice(0, count - checked), {count});
      const std::vector<float> out = harness.feed(*state, rows.slice(count - checked, count));
      EXPECT_LT(largest_difference(out, expected), kTolerance)
          << isa_name(isa) << ", cache type " << static_cast<int>(type) << ", key size "
          << shape.key_size << ", window " << options.rule.window;
    }
  }
}

TEST(CachedAttention, MatchesTheReferenceForEveryHeadShape) {
  for (const AttentionShape& shape : std::vector<AttentionShape>{{2, 2, 64, 64},
                                                                 {3, 1, 72, 72},
                                                                 {2, 1, 80, 80},
                                                                 {7, 1, 96, 96},
                                                                 {6, 2, 128, 128},
                                                                 {4, 1, 256, 256},
                                                                 {2, 2, 192, 112},
                                                                 {5, 1, 1, 3},
                                                                 {130, 1, 7, 17}}) {
    expect_cached_matches(shape, cached_attention(), 70, 9);
  }
}

TEST(CachedAttention, MatchesTheReferenceOverSeveralSpans) {
  expect_cached_matches({4, 2, 8, 8}, cached_attention(), 300, 300);
  expect_cached_matches({2, 1, 16, 24}, cached_attention(), 1030, 10);
}

TEST(CachedAttention, HonoursWindowsSinksAndScale) {
  for (const int64_t window : {1, 5, 64, 100, 300}) {
    op::Attention options = cached_attention(window);
    options.sinks = {3, -2, 0, -INFINITY};
    options.scale = 0.2F;
    expect_cached_matches({4, 2, 8, 8}, options, 600, 100);
  }
}

TEST(CachedAttention, MutualRowsSeeAheadAndKeepTheirWindow) {
  constexpr int64_t kCount = 600;
  constexpr int64_t kPassed = 30;
  constexpr int64_t kMutual = 20;
  const AttentionShape shape{4, 2, 8, 8};
  const Rows rows = shape.random_rows(kCount, 1);
  for (const int64_t window : {0, 5, 300}) {
    Rows masked = rows;
    std::vector<float>& mask = masked.inputs.emplace_back();
    for (int64_t row = 0; row < kCount; ++row) {
      for (int64_t key = 0; key < kCount; ++key) {
        const bool seen =
            (key <= row || row >= kCount - kMutual) && (window == 0 || key > row - window);
        mask.push_back(seen ? 0 : -INFINITY);
      }
    }
    const auto expected = reference(shape, {}, masked, CacheType::kF32, kCount - kPassed);
    for (const int threads : {1, 3}) {
      Harness harness(shape.graph(cached_attention(window)), kernel_isas().back(), CacheType::kF32,
                      threads);
      const auto state = harness.new_state();
      harness.feed(*state, rows.slice(0, kCount - kPassed));
      const Segment segment{.state = state.get(), .rows = kPassed, .mutual_rows = kMutual};
      const std::vector<float> out =
          harness.run(rows.slice(kCount - kPassed, kCount), {&segment, 1});
      EXPECT_LT(largest_difference(out, expected), kTolerance) << window;
    }
  }
}

TEST(CachedAttention, IsIdenticalWhateverTheChunksAndThreads) {
  const AttentionShape shape{6, 2, 24, 20};
  const Rows rows = shape.random_rows(600, 2);
  for (const Isa isa : kernel_isas()) {
    for (const CacheType type : kCacheTypes) {
      for (const int64_t window : {0, 270}) {
        Harness serial(shape.graph(cached_attention(window)), isa, type);
        const auto whole = serial.new_state();
        const std::vector<float> expected = serial.feed(*whole, rows);
        for (const int threads : {1, 3}) {
          Harness harness(shape.graph(cached_attention(window)), isa, type, threads);
          const auto state = harness.new_state();
          EXPECT_TRUE(harness.feed_in_chunks(*state, rows, {1, 63, 2, 1, 130, 7, 30, 1}) ==
                      expected)
              << isa_name(isa) << ", " << threads << " threads, window " << window;
          EXPECT_TRUE(state->contents() == whole->contents());
        }
      }
    }
  }
}

TEST(CachedAttention, SplitsALongContextIntoWavesWithinFixedScratchMemory) {
  const AttentionShape shape{32, 8, 2, 2};
  const Rows rows = shape.random_rows(2600, 3);
  std::vector<std::vector<float>> outputs;
  for (const int threads : {1, 2}) {
    Harness harness(shape.graph(cached_attention(2300)), default_isa(), CacheType::kF16, threads);
    const auto state = harness.new_state();
    harness.feed(*state, rows.slice(0, 1));
    const size_t scratch = harness.scratch_size();
    harness.feed(*state, rows.slice(1, 2584));
    outputs.push_back(harness.feed(*state, rows.slice(2584, 2600)));
    EXPECT_EQ(harness.scratch_size(), scratch);
  }
  EXPECT_TRUE(outputs[0] == outputs[1]);
}

TEST(CachedAttention, ALaterOpReadsASharedCache) {
  const AttentionShape shape{4, 2, 16, 16};
  op::Attention reader = cached_attention(20);
  reader.appends = false;
  GraphBuilder builder;
  const Dim count = builder.symbol("rows");
  builder.output("first", shape.add_to(builder, count, cached_attention()));
  builder.output("second", shape.add_to(builder, count, reader));
  Harness harness(builder.finish(), default_isa(), CacheType::kF32);

  Rows rows = shape.random_rows(80, 4);
  const Rows second = shape.random_rows(80, 5);
  const Rows seen{80, {second.inputs[0], rows.inputs[1], rows.inputs[2]}};
  rows.inputs.insert(rows.inputs.end(), second.inputs.begin(), second.inputs.end());
  EXPECT_LT(largest_difference(harness.feed_in_chunks(*harness.new_state(), rows, {50}),
                               reference(shape, reader, seen, CacheType::kF32)),
            kTolerance);
}

TEST(CachedAttention, RefusesCachesThatDoNotAgree) {
  op::Attention reader = cached_attention();
  reader.appends = false;
  const auto plan = [](const op::Attention& first, const op::Attention& second, int64_t size) {
    GraphBuilder builder;
    const Dim rows = builder.symbol("rows");
    builder.output("first", AttentionShape{2, 1, 8, 8}.add_to(builder, rows, first));
    builder.output("second", AttentionShape{2, 1, size, 8}.add_to(builder, rows, second));
    (void)cpu::plan_state(builder.finish(), default_isa(), CacheType::kF16);
  };
  EXPECT_TRUE(fails_with([&] { plan(cached_attention(), reader, 12); }, {"keys of 12", "of 8"}));
  EXPECT_TRUE(fails_with([&] { plan(reader, reader, 8); }, {"no earlier op"}));
  EXPECT_TRUE(fails_with([&] { plan(cached_attention(), cached_attention(), 8); }, {"an earlier"}));
}

TEST(CachedAttention, RefusesNumbersThatTheCacheCannotHold) {
  const AttentionShape shape{1, 1, 20, 20};
  for (const Isa isa : kernel_isas()) {
    for (const int input : {1, 2}) {
      Rows rows = shape.random_rows(3, 6);
      const auto feed_with = [&](CacheType type, float number) {
        rows.inputs[input].back() = number;
        Harness harness(shape.graph(cached_attention()), isa, type);
        return harness.feed(*harness.new_state(), rows).back();
      };
      EXPECT_TRUE(fails_with([&] { feed_with(CacheType::kF16, -7e4F); }, {"position 2", "65504"}));
      EXPECT_TRUE(fails_with([&] { feed_with(CacheType::kF16, NAN); }, {"not finite"}));
      EXPECT_TRUE(fails_with([&] { feed_with(CacheType::kI8, NAN); }, {"not finite"}));
      EXPECT_TRUE(std::isfinite(feed_with(CacheType::kF16, 65504)));
      EXPECT_TRUE(std::isfinite(feed_with(CacheType::kI8, 1e9F)));
      EXPECT_TRUE(std::isnan(feed_with(CacheType::kF32, NAN)));
    }
  }
}

void expect_cacheless_matches(const AttentionShape& shape, const op::Attention& options,
                              int64_t count, int64_t keys, const std::vector<float>& mask = {}) {
  Rows rows = shape.random_rows(keys, 7);
  rows.count = count;
  rows.inputs[0] = shape.random_rows(count, 8).inputs[0];
  GraphBuilder builder;
  const ValueId q = builder.input("q", DType::kF32, {count, shape.heads, shape.key_size});
  const ValueId k = builder.input("k", DType::kF32, {keys, shape.key_heads, shape.key_size});
  const ValueId v = builder.input("v", DType::kF32, {keys, shape.key_heads, shape.value_size});
  const ValueId added = mask.empty() ? kNoValue : builder.input("mask", DType::kF32, {count, keys});
  if (!mask.empty()) rows.inputs.push_back(mask);
  builder.output("out", builder.attention(q, k, v, options, added));
  const Graph graph = builder.finish();

  const std::vector<double> expected = reference(shape, options, rows, CacheType::kF32);
  for (const Isa isa : kernel_isas()) {
    const std::vector<float> out = Harness(graph, isa, CacheType::kF16).run(rows, {});
    EXPECT_LT(largest_difference(out, expected), kTolerance) << isa_name(isa);
    EXPECT_TRUE(Harness(graph, isa, CacheType::kI8, 3).run(rows, {}) == out) << isa_name(isa);
  }
}

std::vector<float> attend_at(Precision precision, const AttentionShape& shape,
                             const op::Attention& options, const Rows& rows, Isa isa,
                             int threads = 1) {
  return Harness(shape.graph(options), isa, CacheType::kF16, threads, precision).run(rows, {});
}

TEST(CachelessAttention, RoundsToShortsAtLowPrecision) {
  for (const auto& [shape, count] :
       {std::pair{AttentionShape{2, 2, 128, 128}, 256}, {{2, 1, 32, 64}, 583}}) {
    const Rows rows = shape.random_rows(count, 7);
    const std::vector<double> expected = reference(shape, {}, rows, CacheType::kF32);
    for (const Isa isa : supported_isas()) {
      SCOPED_TRACE(isa_name(isa));
      const std::vector<float> out = attend_at(Precision::kLow, shape, {}, rows, isa);
      // A score's standard error is 1e-5 of its two lengths times the scale, which is 2e-4 for the
      // larger heads. Values are within 1, and the bound is five such errors.
      EXPECT_LT(largest_difference(out, expected), 1e-3);
      EXPECT_TRUE(attend_at(Precision::kLow, shape, {}, rows, isa, 3) == out);
      const bool has_shorts =
          kernels::choose(kernels::matmul_table(), isa).multiply_short_block != nullptr;
      EXPECT_EQ(attend_at(Precision::kHigh, shape, {}, rows, isa) != out, has_shorts);
    }
  }
}

TEST(CachelessAttention, AHiddenValueChangesNothingAtLowPrecision) {
  const AttentionShape shape{1, 1, 64, 64};
  const op::Attention options{.rule = {.causal = true, .causal_rows = 40}};
  Rows rows = shape.random_rows(300, 7);
  const std::vector<float> before = attend_at(Precision::kLow, shape, options, rows, default_isa());
  rows.inputs[2][200 * 64] = 1e4F;
  const std::vector<float> after = attend_at(Precision::kLow, shape, options, rows, default_isa());
  EXPECT_TRUE(std::equal(before.begin(), before.begin() + 40 * 64, after.begin()));
}

TEST(CachelessAttention, FollowsEveryRule) {
  const AttentionShape shape{2, 1, 8, 12};
  expect_cacheless_matches({2, 2, 72, 72}, {}, 67, 67);
  expect_cacheless_matches(shape, {}, 30, 530);
  expect_cacheless_matches(shape, {.rule = {.causal = true}}, 270, 270);
  expect_cacheless_matches(shape, {.rule = {.causal = true}}, 20, 270);
  expect_cacheless_matches(shape, {.rule = {.causal = true, .window = 9}}, 130, 40);
  expect_cacheless_matches(shape, {.rule = {.causal = true, .causal_rows = 37}}, 270, 270);
}

TEST(CachelessAttention, AddsAMaskAndGivesZerosForARowThatSeesNothing) {
  constexpr int64_t kRows = 21;
  constexpr int64_t kKeys = 301;
  std::vector<float> mask = random_between(kRows * kKeys, 9, -3, 3);
  for (size_t i = 0; i < mask.size(); i += 3) mask[i] = i % 2 == 0 ? -INFINITY : -3.4028235e38F;
  std::fill_n(mask.begin(), kKeys + 260, -INFINITY);
  std::fill_n(mask.begin() + 2 * kKeys, 260, -3.4028235e38F);
  expect_cacheless_matches({2, 1, 8, 8}, {}, kRows, kKeys, mask);
}

TEST(CachelessAttention, PacksHeadsInBatchesWhenThereAreManyKeys) {
  expect_cacheless_matches({5, 5, 16, 16}, {}, 2, 13000);
}

}  // namespace
}  // namespace minnow::test
