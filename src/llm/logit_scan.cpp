#include "llm/logit_scan.h"

#include <bit>
#include <cstdint>
#include <cstring>
#include <limits>

namespace minnow::llm {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;
constexpr float kLowestLogit = -std::numeric_limits<float>::infinity();

Floats splat(float value) { return Floats{value, value, value, value}; }

Floats load(const float* values) {
  Floats lanes;
  std::memcpy(&lanes, values, sizeof(lanes));
  return lanes;
}

// The last, partial vector.
Floats load_rest(std::span<const float> values, size_t from, float fill) {
  Floats lanes = splat(fill);
  for (size_t i = from; i < values.size(); ++i) lanes[i - from] = values[i];
  return lanes;
}

Floats larger(Floats a, Floats b) { return a > b ? a : b; }

// exp(x) for x <= 0, to a relative 1e-5 at the far end and 3e-7 near 0.
inline Floats exp_negative(Floats x) {
  constexpr float kCutOff = -80;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const Floats power = larger(x, splat(kCutOff)) * 1.44269504F;
  const Floats shifted = power + kRounder;
  const Floats f = power - (shifted - kRounder);
  Floats sum = f * 1.5403530e-4F + 1.3333558e-3F;  // Taylor's series of 2^f.
  sum = sum * f + 9.6181291e-3F;
  sum = sum * f + 5.5504109e-2F;
  sum = sum * f + 2.4022651e-1F;
  sum = sum * f + 6.9314718e-1F;
  sum = sum * f + 1.0F;
  const Ints exponent = std::bit_cast<Ints>(shifted) - (std::bit_cast<int32_t>(kRounder) - 127);
  return x > kCutOff ? sum * std::bit_cast<Floats>(exponent << 23) : splat(0);
}

}  // namespace

float largest(std::span<const float> values) {
  Floats top = splat(kLowestLogit);
  size_t i = 0;
  for (; i + 4 * kLanes <= values.size(); i += 4 * kLanes) {
    const float* at = &values[i];
    top = larger(top, larger(larger(load(at), load(at + kLanes)),
                             larger(load(at + 2 * kLanes), load(at + 3 * kLanes))));
  }
  float result = std::max(std::max(top[0], top[1]), std::max(top[2], top[3]));
  for (; i < values.size(); ++i) result = std::max(result, values[i]);
  return result;
}

float exponentiate(std::span<const float> logits, float top, float scale, std::span<float> out) {
  const size_t whole = logits.size() / kLanes * kLanes;
  Floats sum = splat(0);
  for (size_t i = 0; i < whole; i += kLanes) {
    const Floats weights = exp_negative((load(&logits[i]) - top) * scale);
    std::memcpy(&out[i], &weights, sizeof(weights));
    sum += weights;
  }
  if (whole < logits.size()) {
    const Floats weights = exp_negative((load_rest(logits, whole, kLowestLogit) - top) * scale);
    for (size_t i = whole; i < logits.size(); ++i) out[i] = weights[i - whole];
    sum += weights;
  }
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

double weighted_gap(std::span<const float> logits, float top, std::span<const float> weights) {
  const auto terms = [&](Floats logit, Floats weight) {
    return weight > 0 ? weight * (top - logit) : splat(0);
  };
  const size_t whole = logits.size() / kLanes * kLanes;
  Floats sum = terms(load_rest(logits, whole, 0), load_rest(weights, whole, 0));
  for (size_t i = 0; i < whole; i += kLanes) sum += terms(load(&logits[i]), load(&weights[i]));
  return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

ptrdiff_t arg_max(std::span<const float> values) {
  ptrdiff_t best = -1;
  float floor = kLowestLogit;
  for_each_above(values, floor, [&](size_t index) {
    best = static_cast<ptrdiff_t>(index);
    floor = values[index];
  });
  return best;
}

}  // namespace minnow::llm
