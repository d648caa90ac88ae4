#pragma once

// The tiles of kernels/x86/matmul_shorts.h. A *pair* is two neighbouring inputs in one lane.
//
// With VNNI, one instruction adds a pair's two products. With AVX2, and on Zen, there are adders to
// spare, so rows take Winograd's inner product, which needs one multiplication for two pairs:
//   (x0 + w1) * (x1 + w0) = x0 * w0 + x1 * w1  +  x0 * x1  +  w0 * w1
// The last two terms are *stray*. Each belongs to a row or a column alone, so its sum is taken once
// and a tile's sums start from minus that. Sums may wrap on the way, and still end exact.

#include "kernels/matmul_scaling.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr int kShortTileRows = kWideDot ? kTileRows : 4;
inline constexpr int kShortTileVectors = kForZen4 ? 2 : kTileVectors;
static_assert(kShortRowGrain % kShortTileRows == 0);

/// The bytes of kShortRun inputs of one row.
inline constexpr int kRunBytes = kShortRun * sizeof(int16_t);

/// One piece of a tile of R rows is R of these, and then the shorts [runs][R][kShortRun].
struct ShortHeader {
  float scale;
  uint32_t seed;  // Minus the sum of the row's stray products.
  int32_t unused[2];
};
static_assert(sizeof(ShortHeader) + kShortPiece * sizeof(int16_t) == kShortPieceBytes);

/// One piece of a tile's columns is rows of kShortTileVectors: the seeds, the scales, and then one
/// for each pair of inputs.
inline constexpr int kScalesAt = kShortTileVectors;
inline constexpr int kPairsAt = 2 * kShortTileVectors;
constexpr int64_t short_tile_vectors(int64_t depth) {
  return kPairsAt + depth / 2 * kShortTileVectors;
}

#if defined(MINNOW_NIBBLE_TILES)

inline Unsigneds stray_products(Ints first, Ints second) {
  return Unsigneds(_mm256_madd_epi16(__m256i(first), __m256i(second)));
}

/// Adds kShortRun inputs to one row after another. `totals` has kShortTileRows rows, used or not.
template <int kRows>
[[gnu::always_inline]] inline void add_short_run(Ints (&totals)[kShortTileRows][kShortTileVectors],
                                                 const Ints* pairs, const std::byte* x) {
  // Compilers spill when a loop needs all 16 registers. The weights are in ymm8 to ymm11.
  asm(R"(
    .macro minnow_short_row%= at, left, right
      vpbroadcastd \at(%[x]), %%ymm12
      vpbroadcastd 4 + \at(%[x]), %%ymm13
      vpaddw %%ymm12, %%ymm10, %%ymm14
      vpaddw %%ymm13, %%ymm8, %%ymm15
      vpaddw %%ymm12, %%ymm11, %%ymm12
      vpaddw %%ymm13, %%ymm9, %%ymm13
      vpmaddwd %%ymm14, %%ymm15, %%ymm14
      vpmaddwd %%ymm12, %%ymm13, %%ymm12
      vpaddd %%ymm14, \left, \left
      vpaddd %%ymm12, \right, \right
    .endm
    .irp at, 0, 8, 16, 24, 32, 40, 48, 56
      vmovdqa 16 * \at(%[pairs]), %%ymm8
      vmovdqa 16 * \at + 32(%[pairs]), %%ymm9
      vmovdqa 16 * \at + 64(%[pairs]), %%ymm10
      vmovdqa 16 * \at + 96(%[pairs]), %%ymm11
      minnow_short_row%= \at, %[a0], %[b0]
      .if %c[rows] > 1
        minnow_short_row%= (\at+64), %[a1], %[b1]
      .endif
      .if %c[rows] > 2
        minnow_short_row%= (\at+128), %[a2], %[b2]
      .endif
      .if %c[rows] > 3
        minnow_short_row%= (\at+192), %[a3], %[b3]
      .endif
    .endr
    .purgem minnow_short_row%=
  )"
      : [a0] "+x"(totals[0][0]), [b0] "+x"(totals[0][1]), [a1] "+x"(totals[1][0]),
        [b1] "+x"(totals[1][1]), [a2] "+x"(totals[2][0]), [b2] "+x"(totals[2][1]),
        [a3] "+x"(totals[3][0]), [b3] "+x"(totals[3][1])
      : [pairs] "r"(pairs), [x] "r"(x), [rows] "i"(kRows)
      : "memory", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

#else

inline Unsigneds stray_products(Ints first, Ints second) {
  return kInnerProductRows == 0 ? Unsigneds{} : Unsigneds(dot_shorts(Ints{}, first, second));
}

inline Ints add_shorts(Ints a, Ints b) {
  using Words = uint16_t __attribute__((vector_size(sizeof(Ints))));
  return in_register(Ints(Words(a) + Words(b)));
}

template <int kRows>
[[gnu::always_inline]] inline void add_short_run(Ints (&totals)[kShortTileRows][kShortTileVectors],
                                                 const Ints* pairs, const std::byte* x) {
  constexpr int kPairs = kInnerProductRows == 0 ? 1 : 2;  // Of each turn.
#pragma GCC unroll 4
  for (int pair = 0; pair < kShortRun / 2; pair += kPairs) {
    Ints weights[kPairs][kShortTileVectors];
    MINNOW_UNROLL
    for (auto& of_pair : weights) {
      MINNOW_UNROLL
      for (Ints& vector : of_pair) vector = in_register(*pairs++);
    }
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      Ints inputs[kPairs];
      MINNOW_UNROLL
      for (int i = 0; i < kPairs; ++i) {
        inputs[i] = in_register(
            read_as<int32_t>(x + row * kRunBytes + (pair + i) * sizeof(int32_t)) + Ints{});
      }
      MINNOW_UNROLL
      for (int v = 0; v < kShortTileVectors; ++v) {
        Ints& total = totals[row][v];
        if (takes_inner_product(row)) {
          total = dot_shorts(total, add_shorts(inputs[0], weights[kPairs - 1][v]),
                             add_shorts(inputs[kPairs - 1], weights[0][v]));
          continue;
        }
        MINNOW_UNROLL
        for (int i = 0; i < kPairs; ++i) total = dot_shorts(total, weights[i][v], inputs[i]);
      }
    }
  }
}

#endif

/// Multiplies one piece for kRows rows of `sums`, which are `stride` apart. It overwrites them
/// unless kAdds. `next_x` is the distance from `x` to what the next call will read.
template <int kRows, bool kAdds>
[[gnu::noinline]] void multiply_short_piece(const Ints* weights, int64_t depth, const std::byte* x,
                                            int64_t next_x, NextPiece& next_piece, float* sums,
                                            int64_t stride) {
  const auto* headers = reinterpret_cast<const ShortHeader*>(x);
  Ints totals[kShortTileRows][kShortTileVectors] = {};
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const uint32_t seed = headers[row].seed;
    MINNOW_UNROLL
    for (int v = 0; v < kShortTileVectors; ++v) {
      if (takes_inner_product(row)) totals[row][v] = Ints(Unsigneds(weights[v]) + seed);
      if (v % kVectorsPerPanel == 0) prefetch(sums + row * stride + v * kLanes, 0);
    }
  }
  prefetch(x, next_x);
  NextPiece next = next_piece;
  x += kRows * sizeof(ShortHeader);
  const Ints* end = weights + short_tile_vectors(depth);
  for (const Ints* pairs = weights + kPairsAt; pairs != end;
       pairs += kShortRun / 2 * kShortTileVectors) {
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) prefetch(x, next_x + row * kRunBytes);
    next.step<kShortTileVectors / kVectorsPerPanel>();
    add_short_run<kRows>(totals, pairs, x);
    x += kRows * kRunBytes;
  }
  next_piece.address = next.address;
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Floats scale = splat(headers[row].scale);
    MINNOW_UNROLL
    for (int v = 0; v < kShortTileVectors; ++v) {
      float* sum = sums + row * stride + v * kLanes;
      const Floats scaled = to_floats(totals[row][v]) * from_bits(weights[kScalesAt + v]);
      store(sum, kAdds ? mul_add(scaled, scale, load(sum)) : scaled * scale);
    }
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
