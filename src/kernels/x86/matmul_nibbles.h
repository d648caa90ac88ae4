#pragma once

// AVX2's tiles for 4-bit weights, which take nearly all of a chat model's time. They do the
// arithmetic of kernels/matmul_int8.h, to the bit. A full tile needs all 16 registers, and
// compilers lose up to 40% of its speed in moves and spills, so one group of it is written in
// assembly.
//
// With HeaderCode::kWords a scale is a *whole* number below 256, and the instruction that joins the
// two 16-bit halves of a sum multiplies them by it too. The product is below 2^24, so floats give
// the same bits. For 64 inputs and 8 outputs, a row then takes 32 + 4 vector instructions.

#include "kernels/matmul_int8.h"
#include "kernels/x86/matmul_row_end.h"

namespace minnow::kernels::simd {
namespace {

static_assert(kTileVectors == 2 && kTileRows == 6 && !kWideDot);

/// Adds one group of one panel to kRows rows of `sums`. If kPacked, `levels` are lines, and the
/// bytes `ahead` of them are prefetched; otherwise they are those of a DecodedGroup. `scalings` are
/// the two vectors' Scaling, with NibbleTiles::prepare_scale() applied.
///
/// Row r has its sums in ymm<r> and ymm1<r>. The step's levels are in ymm6 and ymm7.
template <int kRows, bool kWhole, bool kPacked>
[[gnu::always_inline]] inline void add_nibble_group(const void* levels, int64_t ahead,
                                                    const void* scalings, const std::byte* x,
                                                    int cells, float* sums) {
  static_assert(offsetof(GroupHeader, scale) == 0 && offsetof(GroupHeader, sum) == 8 &&
                offsetof(GroupHeader, seed) == 12 && kCellBytes == 16 && kLineBytes == 64);
  static constexpr int32_t kLowNibbles = 0x0F0F0F0F;
  static constexpr int32_t kBothHalves = 0x00010001;
  const std::byte* cell = x;
  asm volatile(R"(
    # The sums start from their seeds.
    .irp r, 0, 1, 2, 3, 4, 5
    .if \r < %c[rows]
      vpbroadcastd 16 * \r + 12(%[headers]), %%ymm\r
      vpbroadcastd 16 * \r + 12(%[headers]), %%ymm1\r
    .endif
    .endr
    .if %c[packed] && (%c[rows] <= 4)
      vpbroadcastd %[mask], %%ymm14
    .endif

    # Each turn takes one cell.
  .Lcell%=:
    add $16 * %c[rows], %[x]
    .irp step, 0, 1, 2, 3
      .if %c[packed] == 0
        vmovdqa 64 * \step(%[levels]), %%ymm6
        vmovdqa 64 * \step + 32(%[levels]), %%ymm7
      .else
        .if (\step & 1) == 0
          prefetcht0 32 * \step(%[levels], %[ahead])
        .endif
        .if %c[rows] <= 4
          # There is room to keep the mask, and a line for both of its steps.
          .if (\step & 1) == 0
            vmovdqu 32 * \step(%[levels]), %%ymm4
            vmovdqu 32 * \step + 32(%[levels]), %%ymm5
            vpsrld $4, %%ymm4, %%ymm6
            vpsrld $4, %%ymm5, %%ymm7
            vpand %%ymm14, %%ymm6, %%ymm6
            vpand %%ymm14, %%ymm7, %%ymm7
          .else
            vpand %%ymm14, %%ymm4, %%ymm6
            vpand %%ymm14, %%ymm5, %%ymm7
          .endif
        .else
          vpbroadcastd %[mask], %%ymm8
          .if (\step & 1) == 0
            vmovdqu 32 * \step(%[levels]), %%ymm6
            vmovdqu 32 * \step + 32(%[levels]), %%ymm7
            vpsrld $4, %%ymm6, %%ymm6
            vpsrld $4, %%ymm7, %%ymm7
            vpand %%ymm8, %%ymm6, %%ymm6
            vpand %%ymm8, %%ymm7, %%ymm7
          .else
            vpand 32 * \step - 32(%[levels]), %%ymm8, %%ymm6
            vpand 32 * \step(%[levels]), %%ymm8, %%ymm7
          .endif
        .endif
      .endif

      # Zen spreads these over its pipes best when both products come before both sums.
      .irp r, 0, 1, 2, 3, 4, 5
      .if \r < %c[rows]
        vpbroadcastd 16 * \r + 4 * \step(%[x]), %%ymm9
        vpmaddubsw %%ymm9, %%ymm6, %%ymm8
        vpmaddubsw %%ymm9, %%ymm7, %%ymm9
        vpaddw %%ymm8, %%ymm\r, %%ymm\r
        vpaddw %%ymm9, %%ymm1\r, %%ymm1\r
      .endif
      .endr
    .endr
    add $256 - 128 * %c[packed], %[levels]
    cmp %[last], %[x]
    jne .Lcell%=

    # The sums become floats, times the scales of the weights.
    vmovaps (%[scalings]), %%ymm6
    vmovaps 64(%[scalings]), %%ymm7
    .if %c[whole] == 0
      vpbroadcastd %[halves], %%ymm8
    .endif
    .irp r, 0, 1, 2, 3, 4, 5
    .if \r < %c[rows]
      .if %c[whole]
        vpmaddwd %%ymm6, %%ymm\r, %%ymm\r
        vpmaddwd %%ymm7, %%ymm1\r, %%ymm1\r
      .else
        vpmaddwd %%ymm8, %%ymm\r, %%ymm\r
        vpmaddwd %%ymm8, %%ymm1\r, %%ymm1\r
      .endif
      vcvtdq2ps %%ymm\r, %%ymm\r
      vcvtdq2ps %%ymm1\r, %%ymm1\r
      .if %c[whole] == 0
        vmulps %%ymm6, %%ymm\r, %%ymm\r
        vmulps %%ymm7, %%ymm1\r, %%ymm1\r
      .endif
    .endif
    .endr

    # Then come the scale of x, and the offsets of the weights times the sum of x.
    vmovaps 32(%[scalings]), %%ymm6
    vmovaps 96(%[scalings]), %%ymm7
    .irp r, 0, 1, 2, 3, 4, 5
    .if \r < %c[rows]
      )" MINNOW_ADD_ROW_TO_SUMS R"(
    .endif
    .endr
  )"
               : [levels] "+&r"(levels), [x] "+&r"(cell)
               : [headers] "r"(x), [last] "r"(x + cells * kRows * kCellBytes), [ahead] "r"(ahead),
                 [scalings] "r"(scalings), [sums] "r"(sums), [mask] "m"(kLowNibbles),
                 [halves] "m"(kBothHalves), [rows] "i"(kRows), [whole] "i"(int{kWhole}),
                 [packed] "i"(int{kPacked}), [stride] "i"(kStripColumns * sizeof(float))
               : "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                 "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

#ifdef MINNOW_ZEN2
inline constexpr bool kForZen2 = true;
#else
inline constexpr bool kForZen2 = false;
#endif

/// Stands in for PackedTiles and DecodedTiles.
template <bool kWhole>
struct NibbleTiles {
  static constexpr int kPlaneCount = 1;

  /// A whole scale goes into both halves of its lane.
  static Floats prepare_scale(Floats scale) {
    if constexpr (!kWhole) return scale;
    using Words = int16_t __attribute__((vector_size(sizeof(Ints))));
    const auto words = Words(__builtin_convertvector(scale, Ints));
    return Floats(__builtin_shufflevector(words, words, 0, 0, 2, 2, 4, 4, 6, 6, 8, 8, 10, 10, 12,
                                          12, 14, 14));
  }

  template <int kRows>
  [[gnu::always_inline]] static void add_group(const Strip& strip, const GroupCursor& cursor,
                                               int64_t ahead, const std::byte* x, int cells,
                                               float* sums) {
    // A copy can stay in registers, and the compiler knows its header if it is whole.
    PanelFormat format = *strip.format;
    if constexpr (kWhole) format.header = HeaderCode::kWords;
    TilePanels<kTileVectors> header(strip, 0, cursor.header);
    for (int panel = strip.panels; panel > 0; --panel, sums += kPanelColumns) {
      const std::byte* lines = header.at[0] + (cursor.lines - cursor.header);
      prefetch(lines, ahead - format.header_bytes);
      if (!kWhole) prefetch(lines, ahead - kCacheLineBytes);
      Scaling scalings[kTileVectors];
      MINNOW_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        const Scaling read = read_scaling(format, header, cursor.header_in_run(), v, kCentre);
        scalings[v] = {prepare_scale(read.scale), read.offset};
      }
      add_nibble_group<kRows, kWhole, true>(lines, ahead, scalings, x, cells, sums);
      header.advance(format.panel_bytes);
    }
  }

  template <int kRows>
  [[gnu::noinline]] static void add_piece(DecodedPiece piece, const std::byte* x, int64_t next_x,
                                          NextPiece& next_piece, float* sums) {
    const int level_vectors = DecodedGroup::plane_vectors(piece.cells);
    const int input_bytes = (piece.cells + 1) * kRows * kCellBytes;
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) prefetch(sums + row * kStripColumns, 0);
    NextPiece next = next_piece;
    for (; piece.groups > 0; --piece.groups, x += input_bytes) {
      for (int cell = 0; cell < piece.cells; ++cell) next.step();
      // Zen's own prefetcher follows `x` better.
      if constexpr (!kForZen) {
        for (int at = 0; at < input_bytes; at += kCacheLineBytes) prefetch(x, next_x + at);
      }
      add_nibble_group<kRows, kWhole, false>(piece.data, 0, piece.data + level_vectors, x,
                                             piece.cells, sums);
      piece.data += DecodedGroup::vectors(1, piece.cells);
    }
    next_piece.address = next.address;
    _mm256_zeroupper();
  }

  /// With one or two rows, several panels in a tile share the loads of `x`. That is faster on
  /// Intel's cores and on Zen 2, but later Zen reads memory faster with a whole group from each
  /// panel.
  template <int kRows>
  static constexpr auto kAddGroup =
      (kForZen && !kForZen2) || kRows > 2 ? add_group<kRows>
                                          : add_packed_group<PanelCode::kNibbles, kRows>;

  template <int kRows>
  static constexpr auto kAddPiece = add_piece<kRows>;
};

}  // namespace
}  // namespace minnow::kernels::simd
