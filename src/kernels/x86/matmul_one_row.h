#pragma once

// One row times 4-bit weights, which is nearly all of decoding. It does the arithmetic of
// kernels/matmul_int8.h, but keeps its sums in registers from the first group to the last.

#include "kernels/matmul_int8.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr int kRowVectors = kStreams * kVectorsPerPanel;

/// The integer sums of one group. `lines` is in the first panel, and the others lie `stride` apart.
template <int kCells>
[[gnu::always_inline]] inline void sum_row_group(const std::byte* lines, int64_t stride,
                                                 int64_t ahead, const std::byte* x,
                                                 Ints (&totals)[kRowVectors]) {
  MINNOW_UNROLL
  for (Ints& total : totals) total = reinterpret_cast<const GroupHeader*>(x)->seed + Ints{};
  MINNOW_UNROLL
  for (int line = 0; line < kCells * kLinesPerCell<PanelCode::kNibbles>; ++line) {
    const std::byte* inputs = x + kCellBytes + line * 8;
    const Ints even = in_register(read_as<int32_t>(inputs) + Ints{});
    const Ints odd = in_register(read_as<int32_t>(inputs + 4) + Ints{});
    MINNOW_UNROLL
    for (int v = 0; v < kRowVectors; ++v) {
      const std::byte* at = lines + v / kVectorsPerPanel * stride + line * kLineBytes;
      if (v % kVectorsPerPanel == 0) prefetch(at, ahead);
      const auto bits = in_register(read_as<Unsigneds>(at + v % kVectorsPerPanel * sizeof(Ints)));
      totals[v] = dot(totals[v], Ints(bits & 0x0F0F0F0FU), odd);
      totals[v] = in_register(dot(totals[v], Ints(bits >> 4 & 0x0F0F0F0FU), even));
    }
  }
}

/// `strip` has kStreams panels, and a group has kCells cells.
template <int kCells>
[[gnu::noinline]] void multiply_one_row(const Strip& strip, const std::byte* x, float* sums) {
  constexpr int64_t kGroupBytes = kCells * kLinesPerCell<PanelCode::kNibbles> * kLineBytes;
  const PanelFormat format = *strip.format;
  const Strip whole{&format, strip.data, kStreams};
  Floats y[kRowVectors] = {};
  for (int64_t block = 0; block < format.panel_bytes; block += format.block_bytes) {
    const TilePanels<kRowVectors> headers(whole, 0, block);
    const int64_t ahead = stream_ahead(whole, block, kReadAheadBytes);
    headers.prefetch_all(ahead);
    if (format.header_bytes > kCacheLineBytes) headers.prefetch_all(ahead + kCacheLineBytes);
    for (int64_t lines = format.header_bytes; lines < format.block_bytes; lines += kGroupBytes) {
      Ints totals[kRowVectors];
      sum_row_group<kCells>(headers.at[0] + lines, format.panel_bytes, ahead, x, totals);
      const auto& group = *reinterpret_cast<const GroupHeader*>(x);
      MINNOW_UNROLL
      for (int v = 0; v < kRowVectors; ++v) {
        const Scaling scaling = read_scaling(format, headers, v, kCentre);
        const Floats scaled =
            scale_sums<1>(totals[v], totals[v], splat(group.scale), splat(group.unbias));
        y[v] = mul_add(scaling.offset, splat(group.sum), mul_add(scaled, scaling.scale, y[v]));
      }
      x += (kCells + 1) * kCellBytes;
    }
  }
  MINNOW_UNROLL
  for (int v = 0; v < kRowVectors; ++v) store(sums + v * kLanes, y[v]);
}

}  // namespace
}  // namespace minnow::kernels::simd
