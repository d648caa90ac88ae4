#pragma once

// The widest float vector of the instruction set that this file is being compiled for, so that one
// kernel source serves them all. `Floats` and `Ints` are compiler vectors: arithmetic, comparisons,
// `?:` and indexing work on them directly. Everything has internal linkage (see CMakeLists.txt).
//
// A header for one instruction set supplies:
//   kIsa, kLanes, kRegisters, Floats, Ints
//   mul_add(a, b, c)        a * b + c, fused where the hardware can
//   larger, smaller(a, b)   b if either is NaN
//   square_root(x)
//   load(half or int8 pointer), store(half pointer, x)   stored halves round to even
//   load_first(from, count), store_first(to, x, count)   count <= kLanes; other lanes load as 0

#include <cstdint>
#include <utility>

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#include "kernels/x86/simd_avx512.h"
#elif defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include "kernels/x86/simd_avx2.h"
#elif defined(MINNOW_NEON)
#include "kernels/arm/simd_neon.h"
#else
#include "kernels/portable/simd_portable.h"
#endif

namespace minnow::kernels::simd {
namespace {

inline constexpr float kInfinity = __builtin_inff();
inline constexpr int32_t kSignBit = INT32_MIN;

inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }

inline Floats splat(float x) { return x - Floats{}; }
inline Ints bits_of(Floats x) { return __builtin_bit_cast(Ints, x); }
inline Floats from_bits(Ints x) { return __builtin_bit_cast(Floats, x); }
inline Floats magnitude(Floats x) { return from_bits(bits_of(x) & ~kSignBit); }
/// `x` with its sign flipped where `sign` has its top bit set.
inline Floats flip_sign(Floats x, Ints sign) { return from_bits(bits_of(x) ^ (sign & kSignBit)); }

inline Floats load(const float* from) {
  Floats x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}

inline void store(float* to, Floats x) { __builtin_memcpy(to, &x, sizeof x); }

template <int... kLane>
Ints lane_numbers(std::integer_sequence<int, kLane...> /*lanes*/) {
  return Ints{kLane...};
}

/// 0, 1, 2 and so on.
inline Ints lane_numbers() { return lane_numbers(std::make_integer_sequence<int, kLanes>{}); }

/// Lanes from `count` on are replaced by `fill`.
inline Floats keep_first(Floats x, int64_t count, float fill) {
  return lane_numbers() < static_cast<int32_t>(count) ? x : splat(fill);
}

template <int kDistance, int... kLane>
Floats swap_lanes(Floats x, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
}

/// Lane i gets lane i ^ kDistance.
template <int kDistance>
Floats swap_lanes(Floats x) {
  return swap_lanes<kDistance>(x, std::make_integer_sequence<int, kLanes>{});
}

template <int kDistance = kLanes / 2>
float sum_lanes(Floats x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return sum_lanes<kDistance / 2>(x + swap_lanes<kDistance>(x));
  }
}

template <int kDistance = kLanes / 2>
float largest_lane(Floats x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return largest_lane<kDistance / 2>(larger(x, swap_lanes<kDistance>(x)));
  }
}

/// A whole vector's place in a run of floats.
struct Whole {
  int64_t at;
  Floats read(const float* run) const { return load(run + at); }
  void write(float* run, Floats x) const { store(run + at, x); }
  static Floats pad(Floats x, float /*fill*/) { return x; }
};

/// The place of a run's last few floats.
struct Tail {
  int64_t at;
  int64_t count;
  Floats read(const float* run) const { return load_first(run + at, count); }
  void write(float* run, Floats x) const { store_first(run + at, x, count); }
  [[nodiscard]] Floats pad(Floats x, float fill) const { return keep_first(x, count, fill); }
};

/// Calls `body` with each Whole of `count` floats and then any Tail, so that both share one
/// formula.
template <typename Body>
[[gnu::always_inline]] inline void for_each_vector(int64_t count, Body body) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) body(Whole{at});
  if (at < count) body(Tail{at, count - at});
}

/// The sum of `term(place)` over a run, in an order that depends only on `count`.
template <typename Term>
[[gnu::always_inline]] inline float sum_over(int64_t count, Term term) {
  Floats sums[4] = {};
  int64_t at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
    for (int i = 0; i < 4; ++i) sums[i] += term(Whole{at + i * kLanes});
  }
  for (; at + kLanes <= count; at += kLanes) sums[0] += term(Whole{at});
  if (at < count) sums[1] += keep_first(term(Tail{at, count - at}), count - at, 0);
  return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

}  // namespace
}  // namespace minnow::kernels::simd
