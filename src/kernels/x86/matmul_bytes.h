#pragma once

// AVX2's tile for many rows of 8-bit weights, with PanelFormat::bounded_pairs. vpmaddubsw adds two
// products in 16 bits, and would saturate on 255 * 127 + 255 * 127. But if two rounded inputs of
// one sign add up to at most 128, the most is 255 * 128 < 2^15. Bytes then need not be split into
// planes of nibbles, and a step takes three instructions, not four. The integer sums, and so the
// results, are those of kernels/matmul_int8.h.

#include "kernels/matmul_int8.h"
#include "kernels/x86/matmul_row_end.h"

namespace minnow::kernels::simd {
namespace {

/// Stands in for DecodedTiles.
struct WholeByteTiles {
  static constexpr int kPlaneCount = 1;

  static Floats prepare_scale(Floats scale) { return scale; }

  /// Adds one decoded group to kRows rows of `sums`. Row r has its sums in ymm<r> and ymm1<r>.
  template <int kRows>
  [[gnu::always_inline]] static void add_group(const Ints* levels, const std::byte* x, int cells,
                                               float* sums) {
    static_assert(kTileVectors == 2 && kRows <= 6 && offsetof(GroupHeader, scale) == 0 &&
                  offsetof(GroupHeader, sum) == 8 && offsetof(GroupHeader, seed) == 12);
    const Ints ones = Ints{} + 0x00010001;
    // The centre of a byte is that of both its nibbles.
    const Ints both_centres = Ints{} + 0x00110011;
    const std::byte* cell = x;
    asm volatile(R"(
      .irp r, 0, 1, 2, 3, 4, 5
      .if \r < %c[rows]
        vpbroadcastd 16 * \r + 12(%[headers]), %%ymm\r
        vpmaddwd %[centres], %%ymm\r, %%ymm\r
        vmovdqa %%ymm\r, %%ymm1\r
      .endif
      .endr

      # Each turn takes one cell.
    .Lcell%=:
      add $16 * %c[rows], %[x]
      .irp step, 0, 1, 2, 3
        vmovdqa 64 * \step(%[levels]), %%ymm6
        vmovdqa 64 * \step + 32(%[levels]), %%ymm7
        .irp r, 0, 1, 2, 3, 4, 5
        .if \r < %c[rows]
          vpbroadcastd 16 * \r + 4 * \step(%[x]), %%ymm9
          vpmaddubsw %%ymm9, %%ymm6, %%ymm8
          vpmaddubsw %%ymm9, %%ymm7, %%ymm9
          vpmaddwd (%[ones]), %%ymm8, %%ymm8
          vpmaddwd (%[ones]), %%ymm9, %%ymm9
          vpaddd %%ymm8, %%ymm\r, %%ymm\r
          vpaddd %%ymm9, %%ymm1\r, %%ymm1\r
        .endif
        .endr
      .endr
      add $256, %[levels]
      cmp %[last], %[x]
      jne .Lcell%=

      # The levels are followed by each vector's scale and offset.
      vmovaps 32(%[levels]), %%ymm6
      vmovaps 96(%[levels]), %%ymm7
      .irp r, 0, 1, 2, 3, 4, 5
      .if \r < %c[rows]
        vcvtdq2ps %%ymm\r, %%ymm\r
        vcvtdq2ps %%ymm1\r, %%ymm1\r
        vmulps (%[levels]), %%ymm\r, %%ymm\r
        vmulps 64(%[levels]), %%ymm1\r, %%ymm1\r
        )" MINNOW_ADD_ROW_TO_SUMS R"(
      .endif
      .endr
    )"
                 : [levels] "+&r"(levels), [x] "+&r"(cell)
                 : [headers] "r"(x), [last] "r"(x + cells * kRows * kCellBytes), [sums] "r"(sums),
                   [ones] "r"(&ones), [centres] "m"(both_centres), [rows] "i"(kRows),
                   [stride] "i"(kStripColumns * sizeof(float))
                 : "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
  }

  template <int kRows>
  [[gnu::noinline]] static void add_piece(DecodedPiece piece, const std::byte* x,
                                          int64_t /*next_x*/, NextPiece& next_piece, float* sums) {
    NextPiece next = next_piece;
    for (; piece.groups > 0; --piece.groups, x += (piece.cells + 1) * kRows * kCellBytes) {
      for (int cell = 0; cell < piece.cells; ++cell) next.step();
      add_group<kRows>(piece.data, x, piece.cells, sums);
      piece.data += DecodedGroup::vectors(kPlaneCount, piece.cells);
    }
    next_piece.address = next.address;
    _mm256_zeroupper();
  }

  template <int kRows>
  static constexpr auto kAddPiece = add_piece<kRows>;
};

}  // namespace
}  // namespace minnow::kernels::simd
