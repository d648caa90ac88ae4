#pragma once

// The integer tile for many rows on Zen 4 and later. It gives the bits of kernels/matmul_int8.h.
//
// These cores have four vector pipes, of which two multiply. So for 4-bit weights, most rows take
// Winograd's inner product, which trades one of two multiplications for two additions. With x0 and
// x1 the inputs of two steps, and w0 and w1 their levels:
//   (x0 + w1 + 128) * (x1 + w0) = x0 * w0 + x1 * w1  +  (x0 + 128) * x1  +  (w1 + 128) * w0
// The last two terms are *stray*. A row's are in its GroupHeader, and a tile's sums start from
// minus the column's. kernels/x86/matmul_zen4_quantise.h keeps both factors within a byte.

#include "kernels/matmul_int8.h"
#include "kernels/x86/matmul_zen4_quantise.h"

namespace minnow::kernels::simd {
namespace {

/// The tile is this many panels wide, which leaves registers for its float sums too.
inline constexpr int kPairPanels = 2;

/// A group of two panels, decoded, is [2] seeds, [steps][2] levels and then [2] scalings.
inline int pair_group_vectors(int cells) { return kPairPanels * (3 + cells * kStepsPerCell); }

template <PanelCode kCode>
GroupCursor decode_pair(const Strip& strip, int panel, GroupCursor cursor, int64_t groups,
                        int cells, Ints* out) {
  for (; groups > 0; --groups, cursor.advance<kCode>(*strip.format, cells)) {
    PackedGroup<kCode, kPairPanels> weights(strip, panel, cursor, 0);
    Ints* seeds = out;
    out += kPairPanels;
    Ints strays[kPairPanels] = {};
    for (int cell = 0; cell < cells; ++cell, weights.next_cell()) {
      MINNOW_UNROLL
      for (int step = 0; step < kStepsPerCell; step += 2, out += 2 * kPairPanels) {
        MINNOW_UNROLL
        for (int v = 0; v < kPairPanels; ++v) {
          const Ints first = weights.levels(step, v);
          Ints second = weights.levels(step + 1, v);
          if constexpr (kCode == PanelCode::kNibbles) {
            second |= kTopBits;
            strays[v] = dot(strays[v], second, first);
          }
          out[v] = first;
          out[kPairPanels + v] = second;
        }
      }
    }
    MINNOW_UNROLL
    for (int v = 0; v < kPairPanels; ++v) {
      seeds[v] = kMagicBits - strays[v];
      const Scaling scaling = weights.scaling(v);
      *out++ = bits_of(scaling.scale);
      *out++ = bits_of(scaling.offset);
    }
  }
  return cursor;
}

/// Adds a decoded piece to kRows rows of `sums`. `next_x` is the distance from `x` to what the next
/// call will read. It needs all 32 registers, and compilers would spill some.
///
/// The integer sums are in zmm0 to zmm11, the float ones in zmm12 to zmm23, the weights in zmm24 to
/// zmm27, and the inputs in zmm28 and zmm29.
template <int kRows, PanelCode kCode, bool kOffsets>
[[gnu::noinline]] void add_pair_piece(DecodedPiece piece, const std::byte* x, int64_t next_x,
                                      float* sums) {
  static_assert(offsetof(GroupHeader, scale) == 0 && offsetof(GroupHeader, unbias) == 4 &&
                offsetof(GroupHeader, sum) == 8 && kCellBytes == 16 && kTileRows == 6);
  const std::byte* headers = nullptr;
  const std::byte* last = nullptr;
  asm volatile(R"(
    .macro minnow_rows%= do, at=0
      \do 0, \at, %%zmm0, %%zmm1, %%zmm12, %%zmm13
      .if %c[rows] > 1; \do 1, \at, %%zmm2, %%zmm3, %%zmm14, %%zmm15; .endif
      .if %c[rows] > 2; \do 2, \at, %%zmm4, %%zmm5, %%zmm16, %%zmm17; .endif
      .if %c[rows] > 3; \do 3, \at, %%zmm6, %%zmm7, %%zmm18, %%zmm19; .endif
      .if %c[rows] > 4; \do 4, \at, %%zmm8, %%zmm9, %%zmm20, %%zmm21; .endif
      .if %c[rows] > 5; \do 5, \at, %%zmm10, %%zmm11, %%zmm22, %%zmm23; .endif
    .endm
    .macro minnow_weights%= at
      vmovdqa32 \at(%[weights]), %%zmm24
      vmovdqa32 \at + 64(%[weights]), %%zmm25
      vmovdqa32 \at + 128(%[weights]), %%zmm26
      vmovdqa32 \at + 192(%[weights]), %%zmm27
    .endm
    .macro minnow_load%= row, at, left, right, left_sum, right_sum
      vmovaps %c[stride] * \row(%[sums]), \left_sum
      vmovaps %c[stride] * \row + 64(%[sums]), \right_sum
    .endm
    .macro minnow_store%= row, at, left, right, left_sum, right_sum
      vmovaps \left_sum, %c[stride] * \row(%[sums])
      vmovaps \right_sum, %c[stride] * \row + 64(%[sums])
    .endm
    .macro minnow_seed%= row, at, left, right, left_sum, right_sum
      .if (%c[inner] >> \row) & 1
        vmovdqa32 %%zmm24, \left
        vmovdqa32 %%zmm25, \right
      .else
        vmovdqa32 %%zmm26, \left
        vmovdqa32 %%zmm26, \right
      .endif
    .endm
    .macro minnow_two_steps%= row, at, left, right, left_sum, right_sum
      vpbroadcastd 16 * \row + \at(%[x]), %%zmm28
      vpbroadcastd 16 * \row + \at + 4(%[x]), %%zmm29
      .if (%c[inner] >> \row) & 1
        vpaddb %%zmm28, %%zmm26, %%zmm30
        vpaddb %%zmm29, %%zmm24, %%zmm31
        vpaddb %%zmm28, %%zmm27, %%zmm28
        vpaddb %%zmm29, %%zmm25, %%zmm29
        vpdpbusd %%zmm31, %%zmm30, \left
        vpdpbusd %%zmm29, %%zmm28, \right
      .else
        vpdpbusd %%zmm28, %%zmm24, \left
        vpdpbusd %%zmm28, %%zmm25, \right
        vpdpbusd %%zmm29, %%zmm26, \left
        vpdpbusd %%zmm29, %%zmm27, \right
      .endif
    .endm
    .macro minnow_scale%= row, at, left, right, left_sum, right_sum
      vbroadcastss 16 * \row + 4(%[headers]), %%zmm28
      vbroadcastss 16 * \row(%[headers]), %%zmm29
      vaddps %%zmm28, \left, \left
      vaddps %%zmm28, \right, \right
      vmulps %%zmm29, \left, \left
      vmulps %%zmm29, \right, \right
      vfmadd231ps \left, %%zmm24, \left_sum
      vfmadd231ps \right, %%zmm26, \right_sum
      .if %c[offsets]
        vbroadcastss 16 * \row + 8(%[headers]), %%zmm30
        vfmadd231ps %%zmm30, %%zmm25, \left_sum
        vfmadd231ps %%zmm30, %%zmm27, \right_sum
      .endif
    .endm

    minnow_rows%= minnow_load%=
  .Lgroup%=:
    mov %[x], %[headers]
    add $16 * %c[rows], %[x]
    lea (%[x], %[cell_bytes]), %[last]
    prefetcht0 (%[headers], %[next_x])
    vmovdqa32 (%[weights]), %%zmm24
    vmovdqa32 64(%[weights]), %%zmm25
    vpbroadcastd %[magic], %%zmm26
    sub $-128, %[weights]
    minnow_rows%= minnow_seed%=
  .Lcell%=:
    prefetcht0 -32(%[x], %[next_x])
    prefetcht0 32(%[x], %[next_x])
    minnow_weights%= 0
    minnow_rows%= minnow_two_steps%=, 0
    minnow_weights%= 256
    minnow_rows%= minnow_two_steps%=, 8
    add $512, %[weights]
    add $16 * %c[rows], %[x]
    cmp %[last], %[x]
    jne .Lcell%=
    minnow_weights%= 0
    add $256, %[weights]
    minnow_rows%= minnow_scale%=
    dec %[groups]
    jne .Lgroup%=
    minnow_rows%= minnow_store%=

    .irp name, rows, weights, load, store, seed, two_steps, scale
      .purgem minnow_\name\()%=
    .endr
  )"
               : [weights] "+&r"(piece.data), [x] "+&r"(x), [groups] "+&r"(piece.groups),
                 [headers] "=&r"(headers), [last] "=&r"(last)
               : [cell_bytes] "r"(int64_t{piece.cells} * kRows * kCellBytes), [next_x] "r"(next_x),
                 [sums] "r"(sums), [magic] "m"(kMagicBits), [rows] "i"(kRows),
                 [inner] "i"(kCode == PanelCode::kNibbles ? kInnerProductRows : 0),
                 [offsets] "i"(int{kOffsets}), [stride] "i"(kStripColumns * sizeof(float))
               : "memory", "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                 "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "xmm16",
                 "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24", "xmm25",
                 "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31");
}

template <PanelCode kCode>
void multiply_by_pairs(const Strip& strip, const QuantisedRows& x, float* sums) {
  const PanelFormat& format = *strip.format;
  const bool has_offsets = format.has_offset || format.zero != centre_of(kCode, format.block);
  const int64_t row_tiles = (x.rows + kTileRows - 1) / kTileRows;
  // 16 KiB of levels, with the seeds and scalings of groups of 32.
  constexpr int kCapacity = (22 << 10) / sizeof(Ints);
  Ints decoded[kCapacity];
  const int64_t piece_groups = kCapacity / pair_group_vectors(x.cells);
  GroupCursor start(format);
  for (int64_t first = 0; first < x.groups; first += piece_groups) {
    const DecodedPiece piece{decoded, least(piece_groups, x.groups - first), x.cells};
    GroupCursor end = start;
    for (int panel = 0; panel < strip.panels; panel += kPairPanels) {
      end = decode_pair<kCode>(strip, panel, start, piece.groups, x.cells, decoded);
      const int64_t position = start.position(format);
      const int64_t bytes = end.position(format) - position;
      const int64_t steps = bytes / kCacheLineBytes / row_tiles + 1;
      NextPiece next(strip, panel, position, bytes, row_tiles * steps);
      for (int64_t row = 0; row < x.rows; row += kTileRows) {
        for (int64_t step = 0; step < steps; ++step) next.step<kPairPanels>();
        with_rows(x.rows - row, [&]<int kRows>() {
          const auto add = has_offsets ? add_pair_piece<kRows, kCode, true>
                                       : add_pair_piece<kRows, kCode, false>;
          add(piece, x.tile(row, kRows, first), kRows * x.row_bytes(),
              sums + row * kStripColumns + panel * kPanelColumns);
        });
      }
    }
    start = end;
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
