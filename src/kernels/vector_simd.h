#pragma once

// The source of every row of vector_table().

#include "kernels/simd_math.h"
#include "kernels/vector.h"

namespace minnow::kernels::simd {
namespace {

template <typename Function>
[[gnu::flatten]] void map(const float* x, float* out, int64_t count, Function function) {
  for_each_vector(count, [&](auto place) { place.write(out, function(place.read(x))); });
}

inline Floats sine_or_cosine(UnaryFn fn, Floats x) {
  const Ints reducible = magnitude(x) <= kLargestAngle;
  Floats y = shifted_sine(reducible ? x : Floats{}, fn == UnaryFn::kCos ? 1 : 0);
  if (largest_lane(reducible ? Floats{} : splat(1)) == 0) return y;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (reducible[lane] == 0) y[lane] = evaluate(fn, x[lane]);
  }
  return y;
}

inline Floats hard_swish(Floats x) {
  return x * (smaller(splat(6), larger(Floats{}, x + 3.0F)) / 6.0F);
}

inline void unary(UnaryFn fn, const float* in, float* out, int64_t count) {
  const auto apply = [&](auto function) { map(in, out, count, function); };
  switch (fn) {
    case UnaryFn::kAbs: return apply([](Floats x) { return magnitude(x); });
    case UnaryFn::kNeg: return apply([](Floats x) { return -x; });
    case UnaryFn::kSquare: return apply([](Floats x) { return x * x; });
    case UnaryFn::kSqrt: return apply([](Floats x) { return square_root(x); });
    case UnaryFn::kRsqrt: return apply([](Floats x) { return 1.0F / square_root(x); });
    case UnaryFn::kReciprocal: return apply([](Floats x) { return 1.0F / x; });
    case UnaryFn::kExp: return apply([](Floats x) { return exp(x); });
    case UnaryFn::kSin:
    case UnaryFn::kCos: return apply([fn](Floats x) { return sine_or_cosine(fn, x); });
    case UnaryFn::kErf: return apply([](Floats x) { return erf(x); });
    case UnaryFn::kSigmoid: return apply([](Floats x) { return sigmoid(x); });
    case UnaryFn::kTanh: return apply([](Floats x) { return tanh(x); });
    case UnaryFn::kHardSwish: return apply([](Floats x) { return hard_swish(x); });
    case UnaryFn::kGeluTanh: return apply([](Floats x) { return gelu_tanh(x); });
    case UnaryFn::kGeluErf: return apply([](Floats x) { return gelu_erf(x); });
    case UnaryFn::kSilu: return apply([](Floats x) { return silu(x); });
    default:
      for (int64_t i = 0; i < count; ++i) out[i] = evaluate(fn, in[i]);
  }
}

template <typename Function>
[[gnu::flatten]] void zip(const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                          float* out, int64_t count, Function function) {
  const Floats first_a = splat(*a);
  const Floats first_b = splat(*b);
  for_each_vector(count, [&](auto place) {
    place.write(out, function(a_stride == 0 ? first_a : place.read(a),
                              b_stride == 0 ? first_b : place.read(b)));
  });
}

inline Ints is_nan(Floats x) { return bits_of(magnitude(x)) > bits_of(splat(kInfinity)); }

/// Norms and GELUs that are spelled out in a graph square and cube through Pow.
inline Floats power(Floats x, Floats y) {
  const Ints small = (y == 2.0F) | (y == 3.0F);
  Floats result = y == 2.0F ? x * x : x * x * x;
  if (largest_lane(small ? Floats{} : splat(1)) == 0) return result;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (small[lane] == 0) result[lane] = evaluate(BinaryFn::kPow, x[lane], y[lane]);
  }
  return result;
}

inline void binary(BinaryFn fn, const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                   float* out, int64_t count) {
  if (count == 0) return;
  const auto apply = [&](auto function) { zip(a, a_stride, b, b_stride, out, count, function); };
  switch (fn) {
    case BinaryFn::kAdd: return apply([](Floats x, Floats y) { return x + y; });
    case BinaryFn::kSub: return apply([](Floats x, Floats y) { return x - y; });
    case BinaryFn::kMul: return apply([](Floats x, Floats y) { return x * y; });
    case BinaryFn::kDiv: return apply([](Floats x, Floats y) { return x / y; });
    case BinaryFn::kMin:
      return apply([](Floats x, Floats y) { return is_nan(x) ? x : smaller(x, y); });
    case BinaryFn::kMax:
      return apply([](Floats x, Floats y) { return is_nan(x) ? x : larger(x, y); });
    case BinaryFn::kPow: return apply([](Floats x, Floats y) { return power(x, y); });
    default: break;
  }
  const float first_a = *a;
  const float first_b = *b;
  for (int64_t i = 0; i < count; ++i) {
    out[i] = evaluate(fn, a_stride == 0 ? first_a : a[i], b_stride == 0 ? first_b : b[i]);
  }
}

inline float sum(const float* x, int64_t count) {
  return sum_over(count, [&](auto place) { return place.read(x); });
}

inline void norm(const float* x, const float* gain, const float* bias, bool rms, float epsilon,
                 float* out, int64_t count) {
  const auto size = static_cast<float>(count);
  const float mean = rms ? 0 : sum(x, count) / size;
  const float squares = sum_over(count, [&](auto place) {
    const Floats centred = place.read(x) - mean;
    return centred * centred;
  });
  const float scale = 1 / __builtin_sqrtf(squares / size + epsilon);
  for_each_vector(count, [&](auto place) {
    Floats y = (place.read(x) - mean) * scale;
    if (gain != nullptr) y *= place.read(gain);
    if (bias != nullptr) y += place.read(bias);
    place.write(out, y);
  });
}

[[gnu::flatten]] inline void softmax(const float* x, float* out, int64_t count) {
  Floats peaks = splat(-kInfinity);
  for_each_vector(count,
                  [&](auto place) { peaks = larger(place.pad(place.read(x), -kInfinity), peaks); });
  const float peak = largest_lane(peaks);
  const float total = sum_over(count, [&](auto place) {
    const Floats weight = exp_of_negative(place.read(x) - peak);
    place.write(out, weight);
    return weight;
  });
  const float scale = 1 / total;
  map(out, out, count, [&](Floats weight) { return weight * scale; });
}

// The products of both rotations round separately, as they do in a graph that spells them out.

inline void rotate_halves(const float* x, const float* cos, const float* sin, int64_t half,
                          float* out) {
  for_each_vector(half, [&](auto place) {
    const Floats low = place.read(x);
    const Floats high = place.read(x + half);
    place.write(out, low * place.read(cos) - high * place.read(sin));
    place.write(out + half, high * place.read(cos + half) + low * place.read(sin + half));
  });
}

inline void rotate_pairs(const float* x, const float* cos, const float* sin, int64_t count,
                         float* out) {
  for_each_vector(count, [&](auto place) {
    const Floats own = place.read(x);
    const Floats other = swap_lanes<1>(own);
    const Floats partner = (lane_numbers() & 1) == 0 ? -other : other;
    place.write(out, own * place.read(cos) + partner * place.read(sin));
  });
}

inline void rope(const float* x, const float* cos, const float* sin, int64_t heads, int64_t size,
                 int64_t rotated, bool interleaved, float* out) {
  for (int64_t head = 0; head < heads; ++head, x += size, out += size) {
    if (interleaved) {
      rotate_pairs(x, cos, sin, rotated, out);
    } else {
      rotate_halves(x, cos, sin, rotated / 2, out);
    }
    map(x + rotated, out + rotated, size - rotated, [](Floats kept) { return kept; });
  }
}

inline constexpr VectorKernels kVectorRow{kIsa, unary, binary, norm, softmax, sum, rope};

}  // namespace
}  // namespace minnow::kernels::simd
