#pragma once

// Quantised weights times quantised activations. For each output, group after group:
//   d = the exact integer sum of (level - centre) * x
//   y = (d * one scale) * the other scale + y
//   y = the weights' offset * the sum of x + y
// The first scale is that of x with a wide dot product, and otherwise that of the weights.
// Every tile shape does just that, so they all give the same bits.

#include "kernels/matmul_quantise.h"

namespace minnow::kernels::simd {
namespace {

/// A step is the four inputs of one dot().
inline constexpr int kStepsPerCell = kCellBytes / 4;

/// Without a wide dot product, bytes are taken as two planes of nibbles, the high one first, whose
/// integer sums are joined before they are scaled.
template <PanelCode kCode>
inline constexpr int kPlanes = kCode == PanelCode::kBytes && !kWideDot ? 2 : 1;

/// One plane of one group, as it lies in the panels.
template <PanelCode kCode, int kVectors>
struct PackedGroup {
  static constexpr bool kSharesLines = kCode == PanelCode::kNibbles;   // Between two steps.
  static constexpr bool kRereadsLines = kCode == PanelCode::kSixBits;  // For the last step.
  const PanelFormat& format;
  TilePanels<kVectors> lines;
  int64_t header;    // From the first line.
  int64_t position;  // Of the header in its run.
  int plane;

  PackedGroup(const Strip& strip, int panel, const GroupCursor& cursor, int which_plane)
      : format(*strip.format),
        lines(strip, panel, cursor.lines),
        header(cursor.header - cursor.lines),
        position(cursor.header_in_run()),
        plane(which_plane) {}

  /// With one plane, bytes stay whole.
  template <int kPlaneCount = kPlanes<kCode>>
  [[nodiscard]] Ints levels(int step, int vector) const {
    constexpr bool kNibbles = kCode == PanelCode::kNibbles;
    const auto line = [&](int index) {
      return read_as<Unsigneds>(lines.lanes(vector, 4) + index * kLineBytes);
    };
    if constexpr (kCode == PanelCode::kSixBits) return Ints(six_bit_levels(step, line));
    const Unsigneds bits = line(kNibbles ? step / 2 : step);
    if constexpr (kNibbles) return Ints((step % 2 == 0 ? bits >> 4 : bits) & 0x0F0F0F0FU);
    if constexpr (kPlaneCount == 2) return Ints(bits >> (4 - 4 * plane) & 0x0F0F0F0FU);
    return Ints(bits);
  }

  void next_cell() {
    lines.advance(kLinesPerCell<kCode> * kLineBytes);
    header -= kLinesPerCell<kCode> * kLineBytes;
  }

  [[nodiscard, gnu::always_inline]] Scaling scaling(int vector) const {
    TilePanels<kVectors> headers = lines;
    headers.advance(header);
    return read_scaling(format, headers, position, vector,
                        kPlanes<kCode> == 1 ? centre_of(kCode, format.block) : 17 * kCentre);
  }
};

/// The same once decoded. A group is [planes][steps][kTileVectors] levels, then [kTileVectors]
/// scalings, which only its last plane reads.
struct DecodedGroup {
  static constexpr bool kSharesLines = false;
  static constexpr bool kRereadsLines = false;
  const Ints* at;

  [[nodiscard]] Ints levels(int step, int vector) const { return at[step * kTileVectors + vector]; }
  void next_cell() { at += kStepsPerCell * kTileVectors; }
  [[nodiscard]] Scaling scaling(int vector) const {
    return {from_bits(at[2 * vector]), from_bits(at[2 * vector + 1])};
  }

  static int plane_vectors(int cells) { return cells * kStepsPerCell * kTileVectors; }
  static int vectors(int planes, int cells) {
    return planes * plane_vectors(cells) + 2 * kTileVectors;
  }
};

/// Scales a group's 32-bit sums and adds them to a tile of `sums`. Loads set its pace, so it is
/// ordered to load each scale only once.
template <int kRows, int kVectors, typename Weights>
[[gnu::always_inline]] inline void add_wide_totals(const Ints (&totals)[kRows][kVectors],
                                                   const Weights& weights,
                                                   const GroupHeader* headers, float* sums) {
  Floats scaled[kRows][kVectors];
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Floats scale = in_register(splat(headers[row].scale));
    // Zen 4's headers hold the `unbias` of its other tile.
    const Floats unbias = in_register(kForZen4 ? scale * -kMagic : splat(headers[row].unbias));
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      scaled[row][v] = in_register(mul_add(from_bits(totals[row][v]), scale, unbias));
    }
  }
  Scaling scalings[kVectors];
  MINNOW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Scaling scaling = weights.scaling(v);
    scalings[v] = {in_register(scaling.scale), in_register(scaling.offset)};
  }
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Floats sum_of_x = in_register(splat(headers[row].sum));
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* sum = sums + row * kStripColumns + v * kLanes;
      const Floats y = mul_add(scaled[row][v], scalings[v].scale, load(sum));
      store(sum, mul_add(scalings[v].offset, sum_of_x, y));
    }
  }
}

/// The same for sums in 16 bits. `high` has the first of two planes.
template <int kPlaneCount, int kRows, int kVectors, typename Weights>
[[gnu::always_inline]] inline void add_halved_totals(const Ints (&totals)[kRows][kVectors],
                                                     const Ints (&high)[kRows][kVectors],
                                                     const Weights& weights,
                                                     const GroupHeader* headers, float* sums) {
  Floats scaled[kRows][kVectors];
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Ints total = add_halves(totals[row][v]);
      if constexpr (kPlaneCount == 2) total += high[row][v];
      scaled[row][v] = in_register(to_floats(total));
    }
  }
  Floats offsets[kVectors];
  MINNOW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Scaling scaling = weights.scaling(v);
    const Floats scale = in_register(scaling.scale);
    offsets[v] = in_register(scaling.offset);
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) scaled[row][v] = in_register(scaled[row][v] * scale);
  }
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const Floats scale = in_register(splat(headers[row].scale));
    const Floats sum_of_x = in_register(splat(headers[row].sum));
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* sum = sums + row * kStripColumns + v * kLanes;
      store(sum, mul_add(offsets[v], sum_of_x, mul_add(scaled[row][v], scale, load(sum))));
    }
  }
}

/// The integer sums of one plane of a group, past whose levels it leaves `weights`.
template <int kRows, int kVectors, typename Weights, typename EachCell>
[[gnu::always_inline]] inline void sum_plane(Weights& weights, const std::byte* x, int cells,
                                             Ints (&totals)[kRows][kVectors],
                                             const EachCell& each_cell) {
  const auto* headers = reinterpret_cast<const GroupHeader*>(x);
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    MINNOW_UNROLL
    for (Ints& total : totals[row]) total = headers[row].seed + Ints{};
  }
  const std::byte* last = x + cells * kRows * kCellBytes;
  do {
    x += kRows * kCellBytes;
    each_cell(weights, x);
    MINNOW_UNROLL
    for (int step = 0; step < kStepsPerCell; ++step) {
      // A full tile has no register to keep a line in for its second step.
      if constexpr (Weights::kSharesLines && kRows * kVectors > kRegisters / 2) forget_memory();
      if (Weights::kRereadsLines && step == kStepsPerCell - 1) forget_memory();
      Ints levels[kVectors];
      MINNOW_UNROLL
      for (int v = 0; v < kVectors; ++v) levels[v] = weights.levels(step, v);
      MINNOW_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Ints four = read_as<int32_t>(x + row * kCellBytes + step * 4) + Ints{};
        MINNOW_UNROLL
        for (int v = 0; v < kVectors; ++v) totals[row][v] = dot(totals[row][v], levels[v], four);
      }
    }
    weights.next_cell();
  } while (x != last);
}

/// Adds one group's products to a tile of `sums`. `weights_of(plane)` gives its weights, and
/// `each_cell(weights, x)` is for prefetching.
template <int kPlaneCount, int kRows, int kVectors, typename WeightsOf, typename EachCell>
[[gnu::always_inline]] inline void add_group(const WeightsOf& weights_of, const std::byte* x,
                                             int cells, float* sums, const EachCell& each_cell) {
  Ints high[kRows][kVectors];
  Ints totals[kRows][kVectors];
  if constexpr (kPlaneCount == 2) {
    auto first = weights_of(0);
    sum_plane(first, x, cells, totals, each_cell);
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      MINNOW_UNROLL
      for (int v = 0; v < kVectors; ++v) high[row][v] = add_halves(totals[row][v]) * 16;
    }
    // The second plane needs every register.
    asm volatile("" : "+m"(high) : : "memory");
  }
  auto weights = weights_of(kPlaneCount - 1);
  sum_plane(weights, x, cells, totals, each_cell);
  forget_memory();
  const auto* headers = reinterpret_cast<const GroupHeader*>(x);
  if constexpr (kWideDot) {
    add_wide_totals(totals, weights, headers, sums);
  } else {
    add_halved_totals<kPlaneCount>(totals, high, weights, headers, sums);
  }
}

/// One group of a whole strip, for one tile of rows.
template <PanelCode kCode, int kRows>
[[gnu::noinline]] void add_packed_group(const Strip& strip, const GroupCursor& cursor,
                                        int64_t ahead, const std::byte* x, int cells, float* sums) {
  constexpr int kVectors = kVectorsFor<kRows>;
  const auto read_ahead = [ahead](const auto& weights, const std::byte* /*x*/) {
    MINNOW_UNROLL
    for (int i = 0; i < kLinesPerCell<kCode>; ++i)
      weights.lines.prefetch_all(ahead + i * kLineBytes);
  };
  for (int panel = 0; panel < strip.panels; panel += TilePanels<kVectors>::kCount) {
    const auto weights_of = [&](int plane) {
      const PackedGroup<kCode, kVectors> weights(strip, panel, cursor, plane);
      weights.lines.prefetch_all(ahead - strip.format->header_bytes);
      weights.lines.prefetch_all(ahead - kCacheLineBytes);
      return weights;
    };
    add_group<kPlanes<kCode>, kRows, kVectors>(weights_of, x, cells, sums + panel * kPanelColumns,
                                               read_ahead);
  }
}

template <PanelCode kCode, typename Tiles>
GroupCursor decode_groups(const Strip& strip, int panel, GroupCursor cursor, int64_t groups,
                          int cells, Ints* out) {
  for (int64_t index = 0; index < groups; ++index, cursor.advance<kCode>(*strip.format, cells)) {
    for (int plane = 0; plane < Tiles::kPlaneCount; ++plane) {
      PackedGroup<kCode, kTileVectors> weights(strip, panel, cursor, plane);
      for (int cell = 0; cell < cells; ++cell, weights.next_cell()) {
        MINNOW_UNROLL
        for (int i = 0; i < kStepsPerCell * kTileVectors; ++i) {
          *out++ = weights.template levels<Tiles::kPlaneCount>(i / kTileVectors, i % kTileVectors);
        }
      }
    }
    const PackedGroup<kCode, kTileVectors> group(strip, panel, cursor, 0);
    MINNOW_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      const Scaling scaling = group.scaling(v);
      *out++ = bits_of(Tiles::prepare_scale(scaling.scale));
      *out++ = bits_of(scaling.offset);
    }
  }
  return cursor;
}

/// Some groups of a tile's panels, decoded.
struct DecodedPiece {
  const Ints* data;
  int64_t groups;
  int cells;
};

/// `next_x` is the distance from `x` to what the next call will read.
template <int kRows, int kPlaneCount>
[[gnu::noinline]] void add_decoded_piece(DecodedPiece piece, const std::byte* x, int64_t next_x,
                                         NextPiece& next_piece, float* sums) {
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    MINNOW_UNROLL
    for (int column = 0; column < kTileColumns; column += kPanelColumns) {
      prefetch(sums + row * kStripColumns + column, 0);
    }
  }
  NextPiece next = next_piece;
  const auto read_ahead = [&](const DecodedGroup& /*weights*/, const std::byte* cell) {
    prefetch(cell, next_x);
    prefetch(cell, next_x + kCacheLineBytes);
    next.step();
  };
  for (int64_t group = 0; group < piece.groups; ++group) {
    prefetch(x, next_x + kCacheLineBytes / 2);
    const auto weights_of = [&](int plane) {
      return DecodedGroup{piece.data + plane * DecodedGroup::plane_vectors(piece.cells)};
    };
    add_group<kPlaneCount, kRows, kTileVectors>(weights_of, x, piece.cells, sums, read_ahead);
    piece.data += DecodedGroup::vectors(kPlaneCount, piece.cells);
    x += (piece.cells + 1) * kRows * kCellBytes;
  }
  next_piece.address = next.address;
}

/// The tile that runs over decoded weights. An instruction set may have a faster one.
template <PanelCode kCode>
struct DecodedTiles {
  static constexpr int kPlaneCount = kPlanes<kCode>;

  static Floats prepare_scale(Floats scale) { return scale; }

  template <int kRows>
  static constexpr auto kAddPiece = add_decoded_piece<kRows, kPlanes<kCode>>;
};

template <PanelCode kCode, typename Tiles = DecodedTiles<kCode>>
void multiply_many_rows(const Strip& strip, const QuantisedRows& x, float* sums) {
  const PanelFormat& format = *strip.format;
  const int64_t row_tiles = (x.rows + kTileRows - 1) / kTileRows;
  // 16 KiB of levels, and their scalings.
  constexpr int kCapacity = (18 << 10) / sizeof(Ints);
  Ints decoded[kCapacity];
  const int64_t piece_groups = kCapacity / DecodedGroup::vectors(Tiles::kPlaneCount, x.cells);
  GroupCursor start(format);
  for (int64_t first = 0; first < x.groups; first += piece_groups) {
    const DecodedPiece piece{decoded, least(piece_groups, x.groups - first), x.cells};
    GroupCursor end = start;
    for (int panel = 0; panel < strip.panels; panel += TilePanels<kTileVectors>::kCount) {
      end = decode_groups<kCode, Tiles>(strip, panel, start, piece.groups, x.cells, decoded);
      const int64_t position = start.position(format);
      NextPiece next(strip, panel, position, end.position(format) - position,
                     row_tiles * piece.groups * Tiles::kPlaneCount * x.cells);
      for (int64_t row = 0; row < x.rows; row += kTileRows) {
        with_rows(x.rows - row, [&]<int kRows>() {
          Tiles::template kAddPiece<kRows>(piece, x.tile(row, kRows, first), kRows * x.row_bytes(),
                                           next,
                                           sums + row * kStripColumns + panel * kPanelColumns);
        });
      }
    }
    start = end;
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
