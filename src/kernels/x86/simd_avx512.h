#pragma once

// See kernels/simd.h, which is the header to include.

#include <immintrin.h>

#include <cstdint>

#include "base/cpu_features.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr Isa kIsa = Isa::kAvx512;
inline constexpr int kLanes = 16;
inline constexpr int kRegisters = 32;
using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));

// The forms without a mask start from an undefined vector, of which g++ 12 warns.
inline constexpr __mmask16 kAllLanes = 0xFFFF;

inline Floats mul_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats larger(Floats a, Floats b) { return _mm512_maskz_max_ps(kAllLanes, a, b); }
inline Floats smaller(Floats a, Floats b) { return _mm512_maskz_min_ps(kAllLanes, a, b); }
inline Floats square_root(Floats x) { return _mm512_maskz_sqrt_ps(kAllLanes, x); }

inline Floats load(const uint16_t* from) {
  return _mm512_maskz_cvtph_ps(kAllLanes, _mm256_loadu_epi16(from));
}

inline Floats load(const int8_t* from) {
  return _mm512_maskz_cvtepi32_ps(kAllLanes,
                                  _mm512_maskz_cvtepi8_epi32(kAllLanes, _mm_loadu_epi8(from)));
}

inline void store(uint16_t* to, Floats x) {
  _mm256_storeu_epi16(to, _mm512_maskz_cvtps_ph(kAllLanes, x, _MM_FROUND_TO_NEAREST_INT));
}

inline __mmask16 first_lanes(int64_t count) { return static_cast<__mmask16>((1U << count) - 1); }

inline Floats load_first(const float* from, int64_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

inline void store_first(float* to, Floats x, int64_t count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

}  // namespace
}  // namespace minnow::kernels::simd
