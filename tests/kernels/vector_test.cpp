#include "kernels/vector.h"

#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

namespace minnow::kernels {
namespace {

constexpr float kGuard = 12345;
const std::vector<float> kSpecial{0,      -0.0F,   1,     -1,       2,         3,    0.5F,
                                  1e-20F, -1e-20F, 88.7F, 89,       -87,       -104, 1e10F,
                                  -1e10F, 3e7F,    1e30F, INFINITY, -INFINITY, NAN};

class VectorKernelsTest : public testing::TestWithParam<const VectorKernels*> {
 protected:
  void SetUp() override {
    if (!isa_includes(supported_isas().front(), row().isa)) GTEST_SKIP() << "not on this CPU";
  }
  static const VectorKernels& row() { return *GetParam(); }
};

INSTANTIATE_TEST_SUITE_P(Table, VectorKernelsTest,
                         testing::ValuesIn(vector_table().begin(), vector_table().end()),
                         [](const auto& row) { return std::string(isa_name(row.param->isa)); });

// Irregularly spaced numbers in [-range, range].
std::vector<float> wave(int64_t count, double range, double phase = 0) {
  std::vector<float> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = range * std::sin(phase + 1.7 * (i + 1));
  return values;
}

bool is_same(float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Results near the subnormals may be flushed.
bool is_close(float actual, float expected, double ulps) {
  return is_same(actual, expected) ||
         (std::isfinite(expected) &&
          std::abs(actual - expected) <= ulps * FLT_EPSILON * std::abs(expected) + 1e-35);
}

TEST_P(VectorKernelsTest, UnaryFunctionsAreWithinAFewUlps) {
  std::vector<float> x = kSpecial;
  for (const double range : {1e-3, 1.0, 6.0, 100.0, 131072.0, 1.6e7}) {
    const std::vector<float> more = wave(1500, range);
    x.insert(x.end(), more.begin(), more.end());
  }
  std::vector<float> out(x.size());
  for (int number = 0; number <= static_cast<int>(UnaryFn::kSilu); ++number) {
    const auto fn = static_cast<UnaryFn>(number);
    row().unary(fn, x.data(), out.data(), std::ssize(x));
    for (size_t i = 0; i < x.size(); ++i) {
      // A GELU's negative tail is the exponential of a rounded argument, so its relative error
      // grows with that argument while the result vanishes.
      const float depth = std::fmin(std::fmax(-x[i], 0), 15);
      const double argument = fn == UnaryFn::kGeluErf    ? depth * depth / 2
                              : fn == UnaryFn::kGeluTanh ? 1.6 * depth + 0.072 * std::pow(depth, 3)
                                                         : 0;
      ASSERT_TRUE(is_close(out[i], evaluate(fn, x[i]), 4 + 2 * argument))
          << name_of(fn) << "(" << x[i] << ") = " << out[i] << ", not " << evaluate(fn, x[i]);
    }
  }
}

TEST_P(VectorKernelsTest, AUnaryResultDoesNotDependOnItsPlace) {
  std::vector<float> x = wave(21, 5);
  x.insert(x.end(), kSpecial.begin(), kSpecial.end());
  for (int number = 0; number <= static_cast<int>(UnaryFn::kSilu); ++number) {
    const auto fn = static_cast<UnaryFn>(number);
    std::vector<float> in_place = x;
    row().unary(fn, in_place.data(), in_place.data(), std::ssize(x));
    for (size_t i = 0; i < x.size(); ++i) {
      std::array alone{kGuard, kGuard};
      row().unary(fn, &x[i], alone.data(), 1);
      ASSERT_TRUE(is_same(alone[0], in_place[i])) << name_of(fn) << "(" << x[i] << ")";
      ASSERT_EQ(alone[1], kGuard);
    }
  }
}

TEST_P(VectorKernelsTest, BinaryFunctionsMatchTheirDefinitions) {
  const std::vector<float>& x = kSpecial;
  const auto count = std::ssize(x);
  for (int number = 0; number <= static_cast<int>(BinaryFn::kAtan2); ++number) {
    const auto fn = static_cast<BinaryFn>(number);
    const double ulps = fn == BinaryFn::kPow ? 1 : 0;
    for (const float scalar : kSpecial) {
      const std::vector<float> repeated(count, scalar);
      std::vector<float> left(count + 1, kGuard);
      std::vector<float> right = left;
      std::vector<float> both = x;
      row().binary(fn, &scalar, 0, x.data(), 1, left.data(), count);
      row().binary(fn, x.data(), 1, &scalar, 0, right.data(), count);
      row().binary(fn, both.data(), 1, repeated.data(), 1, both.data(), count);
      for (int64_t i = 0; i < count; ++i) {
        ASSERT_TRUE(is_close(left[i], evaluate(fn, scalar, x[i]), ulps) &&
                    is_close(right[i], evaluate(fn, x[i], scalar), ulps) &&
                    is_same(both[i], right[i]))
            << name_of(fn) << " of " << x[i] << " and " << scalar;
      }
      ASSERT_TRUE(left.back() == kGuard && right.back() == kGuard);
    }
  }
}

constexpr std::array<int64_t, 8> kCounts{1, 3, 15, 16, 17, 64, 100, 3073};

TEST_P(VectorKernelsTest, SumsAndSoftmaxesMatchDoubles) {
  for (const int64_t count : kCounts) {
    std::vector<float> x = wave(count, 8);
    EXPECT_NEAR(row().sum(x.data(), count), std::accumulate(x.begin(), x.end(), 0.0), 1e-4);
    for (float& value : x) value -= 500;
    if (count > 1) x[1] = -INFINITY;
    double total = 0;
    for (const float value : x) total += std::exp(value + 500.0);
    std::vector<float> out(count + 1, kGuard);
    row().softmax(x.data(), out.data(), count);
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_TRUE(is_close(out[i], std::exp(x[i] + 500.0) / total, 16)) << count << ", " << i;
    }
    EXPECT_EQ(out.back(), kGuard);
    x.back() = NAN;
    row().softmax(x.data(), out.data(), count);
    EXPECT_TRUE(std::isnan(out[0]));
  }
}

TEST_P(VectorKernelsTest, NormsMatchDoubles) {
  for (const int64_t count : kCounts) {
    std::vector<float> x = wave(count, 3);
    for (float& value : x) value += 2;
    const std::vector<float> gain = wave(count, 2, 1);
    const std::vector<float> bias = wave(count, 1, 2);
    for (const bool rms : {false, true}) {
      const double mean = rms ? 0 : std::accumulate(x.begin(), x.end(), 0.0) / count;
      double variance = 0;
      for (const float value : x) variance += (value - mean) * (value - mean) / count;
      std::vector<float> bare = x;
      std::vector<float> full(count + 1, kGuard);
      row().norm(bare.data(), nullptr, nullptr, rms, 0.01F, bare.data(), count);
      row().norm(x.data(), gain.data(), bias.data(), rms, 0.01F, full.data(), count);
      for (int64_t i = 0; i < count; ++i) {
        const double expected = (x[i] - mean) / std::sqrt(variance + 0.01);
        ASSERT_NEAR(bare[i], expected, 1e-6);
        ASSERT_NEAR(full[i], expected * gain[i] + bias[i], 2e-6);
      }
      EXPECT_EQ(full.back(), kGuard);
    }
  }
}

TEST_P(VectorKernelsTest, RopeEqualsItsDefinition) {
  constexpr int64_t kHeads = 3;
  constexpr int64_t kSize = 72;
  const std::vector<float> x = wave(kHeads * kSize, 2);
  for (const int64_t rotated : {2, 22, 64, 72}) {
    const std::vector<float> cos = wave(rotated, 1, 1);
    const std::vector<float> sin = wave(rotated, 1, 2);
    for (const bool interleaved : {false, true}) {
      std::vector<float> expected = x;
      for (int64_t at = 0; at < kHeads * kSize; ++at) {
        const int64_t i = at % kSize;
        if (i >= rotated) continue;
        const int64_t distance = interleaved ? 1 : rotated / 2;
        const float partner = i / distance % 2 == 0 ? -x[at + distance] : x[at - distance];
        expected[at] = x[at] * cos[i] + partner * sin[i];
      }
      expected.push_back(kGuard);
      std::vector<float> out(expected.size(), kGuard);
      row().rope(x.data(), cos.data(), sin.data(), kHeads, kSize, rotated, interleaved, out.data());
      EXPECT_EQ(out, expected) << rotated;
    }
  }
}

}  // namespace
}  // namespace minnow::kernels
