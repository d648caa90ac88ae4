#pragma once

// What the matrix products need of an instruction set beyond kernels/simd.h.
//
// A header for one family supplies:
//   kMatmulIsa
//   kTileRows, kTileVectors   the register tile; its vectors cover whole panels
//   kWideDot                  whether dot() sums in 32 bits
//   dot(sums, levels, x)      adds to each lane its four unsigned `levels` bytes times the four
//                             signed `x` bytes. If it is not wide, levels are below 64, and each
//                             half of a lane sums two of the products in 16 bits, wrapping.
//   add_halves(sums)          each lane's two signed halves, added
//   load_words(from)          a signed 16-bit integer for each lane
//   narrow(lanes)             the bytes of 16 integers, each within +-127
// Arm has integer tiles of its own, so its dot products are in arm/matmul_dots.h instead.

#include <cstddef>
#include <cstdint>

#include "kernels/matmul.h"
#include "kernels/simd.h"

namespace minnow::kernels::simd {
namespace {

using Cell = int8_t __attribute__((vector_size(kCellBytes)));
inline constexpr int kVectorsPerPanel = kPanelColumns / kLanes;

template <typename T>
T read_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace
}  // namespace minnow::kernels::simd

#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__)
#include "kernels/x86/matmul_simd_x86.h"
#elif defined(MINNOW_NEON)
#include "kernels/arm/matmul_simd_arm.h"
#else
#include "kernels/portable/matmul_simd_portable.h"
#endif
