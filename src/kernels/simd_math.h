#pragma once

// Elementary functions of vectors, good to a few units in the last place. NaN gives NaN.

#include "kernels/simd.h"

namespace minnow::kernels::simd {
namespace {

/// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
Floats polynomial(Floats x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(c0);
  } else {
    return mul_add(polynomial(x, rest...), x, splat(c0));
  }
}

/// Adding this rounds a float below 2^22 to an integer, which is then in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr float kLog2E = 1.44269504F;

/// For n in [-126, 127]; -127 gives 0.
inline Floats power_of_two(Ints n) { return from_bits((n + 127) << 23); }

/// e^x = 2^exponent * (1 + excess).
struct Exponential {
  Ints exponent;
  Floats excess;
};

inline Exponential split_exp(Floats x) {
  // The first part of ln 2 is short enough for its product with n to be exact.
  constexpr float kLn2High = 0.693359375F;
  constexpr float kLn2Low = -2.12194440e-4F;
  const Floats rounded = mul_add(x, splat(kLog2E), splat(kRounder));
  const Floats n = rounded - kRounder;
  const Floats r = mul_add(n, splat(-kLn2Low), mul_add(n, splat(-kLn2High), x));
  const Floats series =
      polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  return {(bits_of(rounded) & 0x7FFFFF) - 0x400000, mul_add(r * r, series, r)};
}

inline Floats exp(Floats x) {
  const Exponential e = split_exp(smaller(splat(89), larger(splat(-104), x)));
  // Two factors reach both overflow and the subnormals.
  const Ints half = e.exponent >> 1;
  return (e.excess + 1.0F) * power_of_two(half) * power_of_two(e.exponent - half);
}

/// A cheaper exp for softmax, where x <= 0. It is exactly 1 at 0, and exactly 0 below -88.
inline Floats exp_of_negative(Floats x) {
  constexpr float kBiasedRounder = kRounder + 127;
  x = larger(splat(-88), x);
  const Floats rounded = mul_add(x, splat(kLog2E), splat(kBiasedRounder));
  const Floats r = mul_add(rounded - kBiasedRounder, splat(-0.693147181F), x);
  return polynomial(r, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720) *
         from_bits(bits_of(rounded) << 23);
}

inline Floats sigmoid(Floats x) { return 1.0F / (1.0F + exp(-x)); }
inline Floats silu(Floats x) { return x / (1.0F + exp(-x)); }

inline Floats tanh(Floats x) {
  const Exponential e = split_exp(smaller(splat(20), 2.0F * magnitude(x)));
  const Floats scale = power_of_two(e.exponent);
  const Floats exp_minus_one = mul_add(e.excess, scale, scale - 1.0F);
  return flip_sign(exp_minus_one / (exp_minus_one + 2.0F), bits_of(x));
}

inline Floats gelu_tanh(Floats x) {
  constexpr float kSlope = -1.59576912F;  // -2 sqrt(2 / pi)
  return x / (1.0F + exp(x * polynomial(x * x, kSlope, kSlope * 0.044715F)));
}

/// erfc(z) for z >= 0, given z^2.
inline Floats upper_erfc(Floats z, Floats square) {
  // A least-squares fit to erfc(z) exp(z^2) / t, over z in [0, 10.2].
  const Floats t = 2.0F / (2.0F + z);
  return t * exp(-square) *
         polynomial(t - 0.5F, 0.510791356F, 0.687160946F, 0.55894333F, 0.145742125F, -0.172033551F,
                    -0.102931527F, 0.0975018797F, 0.0461984446F, -0.0681915795F, 0.0129254595F);
}

inline Floats erf(Floats x) {
  const Floats z = magnitude(x);
  const Floats square = x * x;
  const Floats series = polynomial(square, 1.0F, -1.0F / 3, 1.0F / 10, -1.0F / 42, 1.0F / 216,
                                   -1.0F / 1320, 1.0F / 9360, -1.0F / 75600);
  constexpr float kSlope = 1.12837917F;  // 2 / sqrt(pi)
  return flip_sign(z < 0.7F ? kSlope * z * series : 1.0F - upper_erfc(z, square), bits_of(x));
}

inline Floats gelu_erf(Floats x) {
  const Floats tail = 0.5F * upper_erfc(magnitude(x) * 0.707106781F, 0.5F * x * x);
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

/// The largest angle that shifted_sine takes.
inline constexpr float kLargestAngle = 0x1p24F;

/// sin(x + quarter_turns * pi / 2). The angle is reduced in double precision.
inline Floats shifted_sine(Floats x, int quarter_turns) {
  using Doubles = double __attribute__((vector_size(2 * sizeof(Floats))));
  constexpr double kWideRounder = 0x1.8p52;
  constexpr double kQuarterHigh = 0x1.921fb54p0;
  constexpr double kQuarterLow = 0x1.10b4611a62633p-30;
  const Doubles wide = __builtin_convertvector(x, Doubles);
  const Doubles n = (wide * 0.6366197723675814 + kWideRounder) - kWideRounder;
  const Floats r = __builtin_convertvector((wide - n * kQuarterHigh) - n * kQuarterLow, Floats);
  const Ints quarter = __builtin_convertvector(n, Ints) + quarter_turns;
  const Floats square = r * r;
  const Floats sine = mul_add(
      r * square, polynomial(square, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880), r);
  const Floats cosine =
      polynomial(square, 1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  return flip_sign((quarter & 1) != 0 ? cosine : sine, quarter << 30);
}

}  // namespace
}  // namespace minnow::kernels::simd
