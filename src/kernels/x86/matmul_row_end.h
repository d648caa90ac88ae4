#pragma once

// Assembly that ends a group in AVX2's tiles, for the row `\r` of an `.irp`. The row's two vectors,
// ymm<r> and ymm1<r>, hold floats that have the weights' scales, and ymm6 and ymm7 the weights'
// offsets. It multiplies them by the scale of x, adds the offsets times the sum of x, and adds the
// result to the row's sums. It uses the operands `headers`, `sums` and `stride`, and ymm8 and ymm9.
#define MINNOW_ADD_ROW_TO_SUMS                                      \
  "vbroadcastss 16 * \\r(%[headers]), %%ymm8\n"                     \
  "vbroadcastss 16 * \\r + 8(%[headers]), %%ymm9\n"                 \
  "vfmadd213ps %c[stride] * \\r(%[sums]), %%ymm8, %%ymm\\r\n"       \
  "vfmadd213ps %c[stride] * \\r + 32(%[sums]), %%ymm8, %%ymm1\\r\n" \
  "vfmadd231ps %%ymm6, %%ymm9, %%ymm\\r\n"                          \
  "vfmadd231ps %%ymm7, %%ymm9, %%ymm1\\r\n"                         \
  "vmovups %%ymm\\r, %c[stride] * \\r(%[sums])\n"                   \
  "vmovups %%ymm1\\r, %c[stride] * \\r + 32(%[sums])\n"
