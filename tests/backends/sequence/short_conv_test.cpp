#include <algorithm>

#include "harness.h"

namespace minnow::test {
namespace {

constexpr int64_t kConvChannels = 300;

Graph short_conv_graph(int64_t taps) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", DType::kF32, {builder.symbol("rows"), 3 * kConvChannels});
  builder.output("y", builder.short_conv(x, {taps, random_floats(kConvChannels * taps, 1)}));
  return builder.finish();
}

Rows short_conv_rows(int64_t count, unsigned seed) {
  return {count, {random_floats(count * 3 * kConvChannels, seed)}};
}

TEST(ShortConv, OutputsSurviveChunksDraftsAndForks) {
  const Rows rows = short_conv_rows(200, 2);
  struct Round {
    int64_t firm, right, wrong;
  };
  const std::vector<Round> rounds{{1, 0, 1},  {1, 2, 0}, {1, 1, 2}, {1, 0, 0},
                                  {99, 3, 4}, {1, 0, 9}, {1, 7, 1}, {2, 0, 0}};
  for (const Isa isa : kernel_isas()) {
    for (const int64_t taps : {1, 3, 5}) {
      Harness harness(short_conv_graph(taps), isa, CacheType::kF16, 2);
      const std::vector<float> expected = harness.feed(*harness.new_state(), rows);
      auto state = harness.new_state();
      for (const auto [firm, right, wrong] : rounds) {
        const int64_t begin = state->length();
        const int64_t end = begin + firm + right;
        const Rows pass = rows.slice(begin, end).then(short_conv_rows(wrong, 3));
        const std::vector<float> out = harness.feed(*state, pass, right + wrong);
        ASSERT_TRUE(std::equal(&expected[begin * kConvChannels], &expected[end * kConvChannels],
                               out.begin()))
            << taps << " taps, from " << begin;
        if (right % 2 == 1) state = state->fork();
        state->rewind(end);
      }
      const auto cold = harness.new_state();
      harness.feed(*cold, rows.slice(0, state->length()));
      EXPECT_TRUE(state->contents() == cold->contents());
      EXPECT_FALSE(state->can_rewind(state->length() - 1));
      state->rewind(0);
      EXPECT_TRUE(harness.feed(*state, rows) == expected);
    }
  }
}

}  // namespace
}  // namespace minnow::test
