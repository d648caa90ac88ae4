#pragma once

// See kernels/simd.h, which is the header to include.

#include <arm_neon.h>

#include <cstdint>

#include "base/cpu_features.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr Isa kIsa = Isa::kNeon;
inline constexpr int kLanes = 4;
inline constexpr int kRegisters = 32;
using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline Floats mul_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
// Neither fmax nor fmaxnm gives `b` whichever of the two is NaN.
inline Floats larger(Floats a, Floats b) { return a > b ? a : b; }
inline Floats smaller(Floats a, Floats b) { return a < b ? a : b; }
inline Floats square_root(Floats x) { return vsqrtq_f32(x); }

inline Floats load(const uint16_t* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

inline Floats load(const int8_t* from) {
  int32_t four = 0;
  __builtin_memcpy(&four, from, sizeof four);
  // Each byte goes to the top of its lane, and the conversion shifts it back down.
  const uint8x16_t places{16, 16, 16, 0, 16, 16, 16, 1, 16, 16, 16, 2, 16, 16, 16, 3};
  const int8x16_t tops = vqtbl1q_s8(vreinterpretq_s8_s32(vdupq_n_s32(four)), places);
  return vcvtq_n_f32_s32(vreinterpretq_s32_s8(tops), 24);
}

inline void store(uint16_t* to, Floats x) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x))); }

inline Floats load_first(const float* from, int64_t count) {
  if (count == kLanes) return vld1q_f32(from);
  return Floats{count > 0 ? from[0] : 0, count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

inline void store_first(float* to, Floats x, int64_t count) {
  if (count == kLanes) return vst1q_f32(to, x);
  if (count > 0) to[0] = x[0];
  if (count > 1) to[1] = x[1];
  if (count > 2) to[2] = x[2];
}

}  // namespace
}  // namespace minnow::kernels::simd
