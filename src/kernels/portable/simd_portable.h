#pragma once

// See kernels/simd.h, which is the header to include. The compiler maps these four lanes to SSE2,
// NEON or scalar code.

#include <cstdint>

#include "base/cpu_features.h"
#include "base/half.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr Isa kIsa = Isa::kPortable;
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 16;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline Floats mul_add(Floats a, Floats b, Floats c) {
#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
  return Floats{__builtin_fmaf(a[0], b[0], c[0]), __builtin_fmaf(a[1], b[1], c[1]),
                __builtin_fmaf(a[2], b[2], c[2]), __builtin_fmaf(a[3], b[3], c[3])};
#else
  return a * b + c;
#endif
}

inline Floats larger(Floats a, Floats b) { return a > b ? a : b; }
inline Floats smaller(Floats a, Floats b) { return a < b ? a : b; }

inline Floats square_root(Floats x) {
  return Floats{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]),
                __builtin_sqrtf(x[3])};
}

inline Floats load(const uint16_t* from) {
  using Halves = int16_t __attribute__((vector_size(8)));
  Halves halves;
  __builtin_memcpy(&halves, from, sizeof halves);
  const Ints wide = __builtin_convertvector(halves, Ints);
  const Ints size = wide & 0x7FFF;
  const Ints subnormal = __builtin_bit_cast(Ints, __builtin_convertvector(size, Floats) * 0x1p-24F);
  const Ints normal = (size << 13) + 0x38000000 + ((size >= 0x7C00) & 0x38000000);
  return __builtin_bit_cast(Floats, (size < 0x0400 ? subnormal : normal) | (wide & INT32_MIN));
}

inline Floats load(const int8_t* from) {
  const Ints wide{from[0], from[1], from[2], from[3]};
  return __builtin_convertvector(wide, Floats);
}

inline void store(uint16_t* to, Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) to[lane] = float_to_half(x[lane]);
}

inline Floats load_first(const float* from, int64_t count) {
  Floats x{};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) x[lane] = from[lane];
  }
  return x;
}

inline void store_first(float* to, Floats x, int64_t count) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = x[lane];
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
