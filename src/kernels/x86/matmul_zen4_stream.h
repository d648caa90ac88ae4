#pragma once

// The integer product for one tile of rows on Zen 4 and later. It gives the bits of
// kernels/matmul_int8.h. These cores draw most from memory with one stream that is fetched far
// ahead, so this takes one panel after another, and keeps its sums in registers.

#include "kernels/matmul_int8.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr int64_t kStreamAheadBytes = 8192;

/// Adds the products of one cell of each row to its `totals`, and leaves `weights` past the cell.
template <PanelCode kCode, int kRows>
[[gnu::always_inline]] inline void add_streamed_cell(PackedGroup<kCode, 1>& weights,
                                                     const std::byte* x, Ints (&totals)[kRows]) {
  MINNOW_UNROLL
  for (int line = 0; line < kLinesPerCell<kCode>; ++line) {
    weights.lines.prefetch_all(kStreamAheadBytes + line * kLineBytes);
  }
  MINNOW_UNROLL
  for (int step = 0; step < kStepsPerCell; ++step) {
    const Ints levels = weights.levels(step, 0);
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const auto* four = reinterpret_cast<const int32_t*>(x + row * kCellBytes) + step;
      asm("vpdpbusd %2%{1to16%}, %1, %0" : "+v"(totals[row]) : "v"(levels), "m"(*four));
    }
  }
  weights.next_cell();
}

template <PanelCode kCode, int kRows>
[[gnu::noinline]] void multiply_streamed_panel(const Strip& strip, int panel, QuantisedRows x,
                                               float* sums) {
  // A copy can stay in registers.
  const PanelFormat format = *strip.format;
  const Strip alone{&format, strip.data + panel * format.panel_bytes, 1};
  Floats results[kRows] = {};
  for (GroupCursor cursor(format); x.groups > 0;
       --x.groups, cursor.advance<kCode>(format, x.cells)) {
    PackedGroup<kCode, 1> weights(alone, 0, cursor, 0);
    weights.lines.prefetch_all(kStreamAheadBytes - kCacheLineBytes);
    if (format.header_bytes > kCacheLineBytes) {
      weights.lines.prefetch_all(kStreamAheadBytes - format.header_bytes);
    }
    const Scaling scaling = weights.scaling(0);
    const auto* headers = reinterpret_cast<const GroupHeader*>(x.data);
    Ints totals[kRows];
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) totals[row] = headers[row].seed + Ints{};
    x.data += kRows * kCellBytes;
    int cells = x.cells;
    do {
      add_streamed_cell(weights, x.data, totals);
      x.data += kRows * kCellBytes;
    } while (--cells > 0);
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats scaled = (from_bits(totals[row]) - kMagic) * headers[row].scale;
      results[row] = mul_add(scaling.offset, splat(headers[row].sum),
                             mul_add(scaled, scaling.scale, results[row]));
    }
  }
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    store(sums + row * kStripColumns + panel * kPanelColumns, results[row]);
  }
}

/// `x` has at most kTileRows rows.
template <PanelCode kCode>
void multiply_in_one_stream(const Strip& strip, const QuantisedRows& x, float* sums) {
  with_rows(x.rows, [&]<int kRows>() {
    for (int panel = 0; panel < strip.panels; ++panel) {
      multiply_streamed_panel<kCode, kRows>(strip, panel, x, sums);
    }
  });
}

}  // namespace
}  // namespace minnow::kernels::simd
