#pragma once

// See kernels/matmul_simd.h, which is the header to include. The dot products are assembly because
// compilers otherwise reorder the integer sums and then spill them.

#include <immintrin.h>

// Tests set this to "" to run the AVX-VNNI kernels on a CPU that has only AVX-512's encoding.
#ifndef MINNOW_AVX_VNNI_ENCODING
#define MINNOW_AVX_VNNI_ENCODING "%{vex%} "
#endif

namespace minnow::kernels::simd {
namespace {

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kRegisters / 8;

#if defined(__AVX512VNNI__) && defined(__AVX512BW__)

inline constexpr Isa kMatmulIsa = Isa::kAvx512Vnni;
inline constexpr bool kWideDot = true;

inline Ints dot(Ints sums, Ints levels, Ints x) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(levels), "v"(x));
  return sums;
}

#define MINNOW_SHORTS  // The product of kernels/x86/matmul_shorts.h.

/// Adds to each lane the two products of its 16-bit halves.
inline Ints dot_shorts(Ints sums, Ints weights, Ints x) {
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(x));
  return sums;
}

#elif defined(__AVXVNNI__)

inline constexpr Isa kMatmulIsa = Isa::kAvxVnni;
inline constexpr bool kWideDot = true;

inline Ints dot(Ints sums, Ints levels, Ints x) {
  asm(MINNOW_AVX_VNNI_ENCODING "vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(levels), "x"(x));
  return sums;
}

#define MINNOW_SHORTS

inline Ints dot_shorts(Ints sums, Ints weights, Ints x) {
  asm(MINNOW_AVX_VNNI_ENCODING "vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(x));
  return sums;
}

#else

inline constexpr Isa kMatmulIsa = kIsa;
inline constexpr bool kWideDot = false;

inline Ints dot(Ints sums, Ints levels, Ints x) {
  Ints pairs;
  asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
      : "+v"(sums), "=&v"(pairs)
      : "v"(levels), "v"(x));
  return sums;
}

#endif

/// Bit r is set if row r of a tile takes Winograd's inner product, where there is a tile that can.
/// From Zen 4 on, two rows in three keep the pipes that multiply and those that add equally busy.
#ifdef MINNOW_ZEN4
inline constexpr int kInnerProductRows = 0b011011;
#else
inline constexpr int kInnerProductRows = kWideDot ? 0 : 0b111111;
#endif

constexpr bool takes_inner_product(int64_t row) { return (kInnerProductRows >> row & 1) != 0; }

#if defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)

inline Ints add_halves(Ints sums) {
  return Ints(_mm512_madd_epi16(__m512i(sums), _mm512_set1_epi16(1)));
}

inline Ints load_words(const std::byte* from) {
  return Ints(_mm512_maskz_cvtepi16_epi32(kAllLanes, read_as<__m256i>(from)));
}

inline Cell narrow(const Ints (&lanes)[1]) {
  return Cell(_mm512_maskz_cvtepi32_epi8(kAllLanes, __m512i(lanes[0])));
}

#else

#if !defined(__AVXVNNI__)
#define MINNOW_NIBBLE_TILES  // Those of kernels/x86/matmul_nibbles.h.
#define MINNOW_SHORTS
#endif

inline Ints add_halves(Ints sums) {
  return Ints(_mm256_madd_epi16(__m256i(sums), _mm256_set1_epi16(1)));
}

inline Ints load_words(const std::byte* from) {
  return Ints(_mm256_cvtepi16_epi32(read_as<__m128i>(from)));
}

inline Cell narrow(const Ints (&lanes)[2]) {
  const __m256i words =
      _mm256_permute4x64_epi64(_mm256_packs_epi32(__m256i(lanes[0]), __m256i(lanes[1])), 0xD8);
  return Cell(_mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

#endif

}  // namespace
}  // namespace minnow::kernels::simd
