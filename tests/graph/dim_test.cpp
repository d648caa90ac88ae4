#include "graph/dim.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <random>

#include "support/fixtures.h"

namespace minnow {
namespace {

const Dim kRows = Dim::symbol(0, {1, kDefaultSymbolMax});
const Dim kWidth = Dim::symbol(1, {1, kDefaultSymbolMax});

TEST(Dim, RecognisesWhatExportersWrite) {
  EXPECT_EQ(floor_div(kRows * 384, 64), kRows * 6);
  EXPECT_EQ(floor_div(kRows * kWidth * 8, kRows * 2), kWidth * 4);
  EXPECT_EQ(min(kRows, 1 << 30), kRows);
  EXPECT_EQ(floor_mod(kRows - 1, kRows), kRows - 1);
  EXPECT_EQ(floor_div(kRows * 2 + 1, 2), kRows);
  EXPECT_EQ((kRows + 1) * (kRows - 1), kRows * kRows - 1);
  EXPECT_EQ(is_less(0, kRows), 1);
  EXPECT_EQ(max(kRows, kWidth), max(kWidth, kRows));
  EXPECT_NE(floor_div(kRows, 4) * 4, kRows);
}

// A random expression with its value, which is computed beside it in floating point.
std::pair<Dim, double> random_expression(std::mt19937& random, std::span<const int64_t> values,
                                         int depth) {
  if (depth == 0) {
    const int leaf = static_cast<int>(random() % 12);
    if (leaf >= 6) return {leaf - 8, leaf - 8};
    return {Dim::symbol(leaf % 2, {leaf % 2 == 0 ? 1 : -5, 9}), values[leaf % 2]};
  }
  const auto [a, x] = random_expression(random, values, depth - 1);
  const auto [b, y] = random_expression(random, values, static_cast<int>(random() % depth));
  switch (random() % (y == 0 ? 6 : 8)) {
    case 0: return {a + b, x + y};
    case 1: return {a - b, x - y};
    case 2: return {a * b, x * y};
    case 3: return {min(a, b), std::min(x, y)};
    case 4: return {max(a, b), std::max(x, y)};
    case 5: return {is_less(a, b), x < y ? 1 : 0};
    case 6: return {floor_div(a, b), std::floor(x / y)};
    default: return {floor_mod(a, b), x - std::floor(x / y) * y};
  }
}

TEST(Dim, SimplifyingNeverChangesAValue) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::array<int64_t, 2> values{1 + static_cast<int64_t>(random() % 9),
                                        static_cast<int64_t>(random() % 15) - 5};
    const auto [dim, expected] = random_expression(random, values, 4);
    ASSERT_EQ(dim.evaluate(values), expected) << dim.to_string();
    ASSERT_LE(dim.bounds().low, expected) << dim.to_string();
    ASSERT_GE(dim.bounds().high, expected) << dim.to_string();
    ASSERT_EQ(dim.substitute(0, values[0]).substitute(1, values[1]).constant(), expected);
  }
}

TEST(Dim, RefusesWhatItCannotStandFor) {
  EXPECT_TRUE(test::fails_with([] { (void)kRows.evaluate(std::array<int64_t, 1>{0}); }, {"range"}));
  EXPECT_TRUE(test::fails_with([] { (void)floor_div(kRows, 0); }, {"zero"}));
  EXPECT_TRUE(test::fails_with(
      [] {
        for (Dim dim = kRows;;) dim = floor_div(dim * dim + kWidth, kWidth + 1);
      },
      {"too long"}));
}

}  // namespace
}  // namespace minnow
