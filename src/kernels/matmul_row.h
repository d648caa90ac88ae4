#pragma once

// The row of the table for the instruction set that this file is being compiled for, and the part
// of the integer product that does not depend on the tiles.

#include "kernels/matmul_floats.h"
#include "kernels/matmul_winograd.h"

#if defined(MINNOW_NEON)
#include "kernels/arm/matmul_int8_arm.h"
#elif defined(MINNOW_ZEN)
#include "kernels/x86/matmul_one_row.h"
#else
#include "kernels/matmul_int8.h"
#endif

namespace minnow::kernels::simd {
namespace {

template <PanelCode kCode>
void multiply_few_rows(const Strip& strip, const QuantisedRows& x, float* sums) {
#if defined(MINNOW_ZEN)
  if (kCode == PanelCode::kNibbles && x.rows == 1 && strip.panels == kStreams) {
    if (x.cells == 4) return multiply_one_row<4>(strip, x.data, sums);
    if (x.cells == 2) return multiply_one_row<2>(strip, x.data, sums);
  }
#endif
  const PanelFormat& format = *strip.format;
  // In whole groups, so that the change to the next strip misses no line.
  const int64_t stride = format.panel_bytes / x.groups;
  const int64_t distance = (kReadAheadBytes + stride - 1) / stride * stride;
  GroupCursor cursor{0, format.header_bytes};
  for (int64_t index = 0; index < x.groups; ++index, cursor.advance<kCode>(format, x.cells)) {
    const int64_t ahead = stream_ahead(strip, cursor.position(format), distance);
    for (int64_t row = 0; row < x.rows; row += kTileRows) {
      with_rows(x.rows - row, [&]<int kRows>() {
        add_packed_group<kCode, kRows>(strip, cursor, ahead, x.tile(row, kRows, index), x.cells,
                                       sums + row * kStripColumns);
      });
    }
  }
}

inline void multiply_int8(const Strip& strip, const std::byte* x, int64_t rows, int group,
                          float* sums) {
  using enum PanelCode;
  const bool nibbles = strip.format->code == kNibbles;
  const auto few = nibbles ? multiply_few_rows<kNibbles> : multiply_few_rows<kBytes>;
  const auto many = nibbles ? multiply_many_rows<kNibbles> : multiply_many_rows<kBytes>;
  clear_sums(sums, rows);
  const QuantisedRows input{x, rows, strip.format->depth / group, group / kCellBytes};
  if (rows > kFewRows) return many(strip, input, sums);
  for_each_part(strip, sums, [&](const Strip& part, float* out) { few(part, input, out); });
}

inline constexpr MatmulKernels kMatmulRow{kMatmulIsa,      kTileRows,       kQuantise,
                                          multiply_int8,   multiply_floats, add_products,
                                          winograd_filter, winograd_input,  winograd_output};

}  // namespace
}  // namespace minnow::kernels::simd
