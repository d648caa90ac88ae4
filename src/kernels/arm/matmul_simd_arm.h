#pragma once

// See kernels/matmul_simd.h, which is the header to include.

#include <arm_neon.h>

namespace minnow::kernels::simd {
namespace {

#if defined(MINNOW_I8MM)
inline constexpr Isa kMatmulIsa = Isa::kI8mm;
#elif defined(MINNOW_DOTPROD)
inline constexpr Isa kMatmulIsa = Isa::kDotProd;
#else
inline constexpr Isa kMatmulIsa = Isa::kNeon;
#endif

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 4;
inline constexpr bool kWideDot = true;

inline Ints load_words(const std::byte* from) { return vmovl_s16(read_as<int16x4_t>(from)); }

inline Cell narrow(const Ints (&lanes)[4]) {
  const int16x8_t low = vuzp1q_s16(int16x8_t(lanes[0]), int16x8_t(lanes[1]));
  const int16x8_t high = vuzp1q_s16(int16x8_t(lanes[2]), int16x8_t(lanes[3]));
  return Cell(vuzp1q_s8(int8x16_t(low), int8x16_t(high)));
}

}  // namespace
}  // namespace minnow::kernels::simd
