#pragma once

// The row of the table for the instruction set that this file is being compiled for, and the part
// of the integer product that does not depend on the tiles.

#include "kernels/matmul_floats.h"
#include "kernels/matmul_winograd.h"

#if defined(MINNOW_NEON)
#include "kernels/arm/matmul_int8_arm.h"
#elif defined(MINNOW_NIBBLE_TILES)
#include "kernels/x86/matmul_bytes.h"
#include "kernels/x86/matmul_nibbles.h"
#elif defined(MINNOW_ZEN4)
#include "kernels/x86/matmul_zen4_stream.h"
#include "kernels/x86/matmul_zen4_tiles.h"
#else
#include "kernels/matmul_int8.h"
#endif
#if defined(MINNOW_SHORTS)
#include "kernels/x86/matmul_shorts.h"
#endif

namespace minnow::kernels::simd {
namespace {

/// The tile that runs over weights as they lie in the panels.
template <PanelCode kCode>
struct PackedTiles {
  template <int kRows>
  static constexpr auto kAddGroup = add_packed_group<kCode, kRows>;
};

/// Asks for the leads of the run after the one at `lead`, over which no stream passes.
inline void prefetch_next_leads(const Strip& strip, int64_t lead) {
  const PanelFormat& format = *strip.format;
  lead += format.run_bytes;
  if (lead == format.panel_bytes) lead = strip.panels * format.panel_bytes;
  for (int panel = 0; panel < strip.panels; ++panel, lead += format.panel_bytes) {
    for (int at = 0; at < format.lead_bytes; at += kCacheLineBytes) prefetch(strip.data, lead + at);
  }
}

template <PanelCode kCode, typename Tiles = PackedTiles<kCode>>
void multiply_few_rows(const Strip& strip, const QuantisedRows& x, float* sums) {
  const PanelFormat& format = *strip.format;
  // In whole groups, so that the change to the next strip misses no line.
  const int64_t stride = format.block_bytes * (format.depth / format.block) / x.groups;
  const int64_t distance = (kReadAheadBytes + stride - 1) / stride * stride;
  // The first tile's shape is chosen once, since one row's group takes only some tens of cycles.
  with_rows(x.rows, [&]<int kFirst>() {
    GroupCursor cursor(format);
    for (int64_t index = 0; index < x.groups; ++index, cursor.advance<kCode>(format, x.cells)) {
      const int64_t ahead = stream_ahead(strip, cursor.position(format), distance);
      if (cursor.starts_run(format)) prefetch_next_leads(strip, cursor.lead);
      Tiles::template kAddGroup<kFirst>(strip, cursor, ahead, x.tile(0, kFirst, index), x.cells,
                                        sums);
      if constexpr (kFirst < kTileRows) continue;
      for (int64_t row = kTileRows; row < x.rows; row += kTileRows) {
        with_rows(x.rows - row, [&]<int kRows>() {
          Tiles::template kAddGroup<kRows>(strip, cursor, ahead, x.tile(row, kRows, index), x.cells,
                                           sums + row * kStripColumns);
        });
      }
    }
  });
}

struct IntegerProducts {
  using Product = void (*)(const Strip&, const QuantisedRows&, float* sums);
  Product few_rows;
  Product many_rows;
};

#if defined(MINNOW_ZEN4)
template <PanelCode kCode>
void multiply_few_rows_on_zen4(const Strip& strip, const QuantisedRows& x, float* sums) {
  if (x.rows <= kTileRows) return multiply_in_one_stream<kCode>(strip, x, sums);
  multiply_few_rows<kCode>(strip, x, sums);
}

template <PanelCode kCode>
inline constexpr IntegerProducts kProducts{multiply_few_rows_on_zen4<kCode>,
                                           multiply_by_pairs<kCode>};
#else
template <PanelCode kCode, typename... Tiles>
inline constexpr IntegerProducts kProducts{multiply_few_rows<kCode, Tiles...>,
                                           multiply_many_rows<kCode, Tiles...>};
#endif

inline IntegerProducts choose_products(const PanelFormat& format) {
  using enum PanelCode;
#if defined(MINNOW_NIBBLE_TILES)
  if (format.code == kBytes && format.bounded_pairs) {
    return {multiply_few_rows<kBytes>, multiply_many_rows<kBytes, WholeByteTiles>};
  }
#endif
  if (format.code == kBytes) return kProducts<kBytes>;
#if defined(MINNOW_NIBBLE_TILES)
  if (format.code == kSixBits) {
    return {multiply_few_rows<kSixBits>, multiply_many_rows<kSixBits, NibbleTiles<false>>};
  }
  if (format.header == HeaderCode::kWords) return kProducts<kNibbles, NibbleTiles<true>>;
  return kProducts<kNibbles, NibbleTiles<false>>;
#else
  return format.code == kSixBits ? kProducts<kSixBits> : kProducts<kNibbles>;
#endif
}

inline void multiply_int8(const Strip& strip, const std::byte* x, int64_t rows, int group,
                          float* sums) {
  const QuantisedRows input{x, rows, strip.format->depth / group, group / kCellBytes};
  const IntegerProducts products = choose_products(*strip.format);
  clear_sums(sums, rows);
  // Zen's tile for many rows decodes at a higher cost, which takes more rows to repay.
  if (rows > (kForZen4 ? 2 : 1) * kFewRows) {
    products.many_rows(strip, input, sums);
  } else {
    for_each_part(strip, sums,
                  [&](const Strip& part, float* out) { products.few_rows(part, input, out); });
  }
  apply_units(strip, rows, sums);
}

#if defined(MINNOW_ZEN4)
inline constexpr auto kQuantise = quantise_for_pairs;
#elif !defined(MINNOW_NEON)  // Arm has its own.
inline constexpr auto kQuantise = quantise;
#endif

#if defined(MINNOW_NIBBLE_TILES)
inline constexpr auto kQuantiseBounded = quantise_rows<true>;
#else
inline constexpr auto kQuantiseBounded = kQuantise;
#endif

#if defined(MINNOW_SHORTS)
inline constexpr auto kRoundToShorts = round_to_shorts;
inline constexpr auto kMultiplyShorts = multiply_shorts;
inline constexpr auto kRoundShortBlock = round_short_block;
inline constexpr auto kMultiplyShortBlock = multiply_short_block;
#else
inline constexpr auto kRoundToShorts = nullptr;
inline constexpr auto kMultiplyShorts = nullptr;
inline constexpr auto kRoundShortBlock = nullptr;
inline constexpr auto kMultiplyShortBlock = nullptr;
#endif

inline constexpr MatmulKernels kMatmulRow{
    kMatmulIsa,      kTileRows,       kQuantise,       kQuantiseBounded, multiply_int8,
    multiply_floats, kRoundToShorts,  kMultiplyShorts, kRoundShortBlock, kMultiplyShortBlock,
    add_products,    winograd_filter, winograd_input,  winograd_output};

}  // namespace
}  // namespace minnow::kernels::simd
