#pragma once

// See kernels/simd.h, which is the header to include.

#include <immintrin.h>

#include <cstdint>

#include "base/cpu_features.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr Isa kIsa = Isa::kAvx2;
inline constexpr int kLanes = 8;
inline constexpr int kRegisters = 16;
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

inline Floats mul_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
inline Floats square_root(Floats x) { return _mm256_sqrt_ps(x); }

inline Floats load(const uint16_t* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

inline Floats load(const int8_t* from) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from)));
}

inline void store(uint16_t* to, Floats x) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

inline __m256i first_lanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

inline Floats load_first(const float* from, int64_t count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}

inline void store_first(float* to, Floats x, int64_t count) {
  _mm256_maskstore_ps(to, first_lanes(count), x);
}

}  // namespace
}  // namespace minnow::kernels::simd
