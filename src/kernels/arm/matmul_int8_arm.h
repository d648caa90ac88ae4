#pragma once

// Quantised weights times quantised activations, by the rule of kernels/matmul_int8.h. Integer sums
// are exact in every form, so NEON, dotprod and i8mm all give the same bits.
//
// A store or a broadcast takes a vector pipe on Arm cores and a plain load does not. So a tile is
// half a panel wide, which leaves registers for its float sums as well as its integer ones.

#include <type_traits>

#include "kernels/arm/matmul_dots.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr int kHalfPanel = kVectorsPerPanel / 2;

/// The level that counts as zero in the integer sums.
template <PanelCode kCode>
inline constexpr int kZeroLevel =
    kCode == PanelCode::kNibbles ? kCentre : (kCode == PanelCode::kBytes ? 128 : 0);

using OnePanel = TilePanels<kVectorsPerPanel>;

/// Where integer sums start when kZeroLevel has already been taken from the levels. It is read
/// afresh for each sum, since copying a register would take a vector pipe.
inline Ints plain_seed() {
  static const volatile Ints kSeed = Ints{} + kMagicBits;
  return kSeed;
}

/// One group of a panel as it lies in memory, from the vector `first_vector` on.
template <PanelCode kCode, typename Form>
struct PackedLevels {
  const std::byte* lines;

  [[nodiscard, gnu::always_inline]] Levels levels(int half, int vector) const {
    const auto line = [&](int index) {
      return read_as<Bytes>(lines + index * kLineBytes + vector * sizeof(Bytes));
    };
    if constexpr (kCode == PanelCode::kNibbles) return Form::nibbles(line(0), line(1), half);
    if constexpr (kCode == PanelCode::kSixBits) {
      const auto step = [&](int index) {
        return Bytes(six_bit_levels(index, [&](int i) { return Unsigneds(line(i)); }));
      };
      return Form::bytes(step(2 * half), step(2 * half + 1));
    }
    const Bytes top_bit = vdupq_n_s8(INT8_MIN);
    return Form::bytes(line(2 * half) ^ top_bit, line(2 * half + 1) ^ top_bit);
  }

  void next_cell() { lines += kLinesPerCell<kCode> * kLineBytes; }
};

/// Half a panel once decoded. A group is [cells][2 halves][2] Levels, then [2] Scalings.
struct DecodedLevels {
  const Levels* at;

  [[nodiscard]] Levels levels(int half, int vector) const { return at[half * kHalfPanel + vector]; }
  void next_cell() { at += 2 * kHalfPanel; }

  static int size(int cells) { return (2 * cells + 1) * kHalfPanel; }
};
static_assert(sizeof(Scaling) == sizeof(Levels));

/// Adds a group's cells to `totals`, and leaves `weights` after them. `x` is at the group's
/// headers.
template <PanelCode kCode, int kRows, int kVectors, typename Totals, typename Weights,
          typename EachCell>
[[gnu::always_inline]] inline void add_cells(Totals& totals, Weights& weights, const std::byte* x,
                                             int cells, const EachCell& each_cell) {
  const std::byte* last = x + cells * kRows * kCellBytes;
  do {
    x += kRows * kCellBytes;
    each_cell(x);
    MINNOW_UNROLL
    for (int half = 0; half < 2; ++half) {
      Levels levels[kVectors];
      MINNOW_UNROLL
      for (int v = 0; v < kVectors; ++v) levels[v] = weights.levels(half, v);
      totals.template add<kCode>(levels, x, half);
    }
    weights.next_cell();
  } while (x != last);
}

/// `y` plus a finished vector of integer sums. `header` is a GroupHeader.
[[gnu::always_inline]] inline Floats add_scaled(Floats y, Ints total, Floats header,
                                                Scaling scaling) {
  static_assert(offsetof(GroupHeader, scale) == 0 && offsetof(GroupHeader, sum) == 8);
  const Floats scaled = vmulq_laneq_f32(from_bits(total) - kMagic, header, 0);
  return vfmaq_laneq_f32(mul_add(scaled, scaling.scale, y), scaling.offset, header, 2);
}

/// One group of kVectors vectors of a panel, from vector `first` on, for one tile of rows. `header`
/// is `position` bytes into its run.
template <PanelCode kCode, int kRows, int kVectors>
[[gnu::always_inline]] inline void add_packed_tile(const PanelFormat& format,
                                                   const OnePanel& header, int64_t position,
                                                   const std::byte* lines, int first, int64_t ahead,
                                                   const std::byte* x, int cells, float* sums) {
  using Form = std::conditional_t<kRows == 1, ByLane, ManyRowsForm>;
  const auto* headers = reinterpret_cast<const GroupHeader*>(x);
  typename Form::template Totals<kRows, kVectors> totals;
  totals.start([headers](int row, int other_row) -> Ints {
    if constexpr (kCode != PanelCode::kNibbles) return plain_seed();
    if (row == other_row) return vdupq_n_s32(headers[row].seed);
    return vcombine_s32(vdup_n_s32(headers[row].seed), vdup_n_s32(headers[other_row].seed));
  });
  PackedLevels<kCode, Form> weights{lines + first * sizeof(Bytes)};
  add_cells<kCode, kRows, kVectors>(totals, weights, x, cells, [&](const std::byte* /*cell*/) {
    if (first != 0) return;
    MINNOW_UNROLL
    for (int i = 0; i < kLinesPerCell<kCode>; ++i) prefetch(weights.lines, ahead + i * kLineBytes);
  });
  forget_memory();
  Scaling scalings[kVectors];
  MINNOW_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    scalings[v] = read_scaling(format, header, position, first + v, kZeroLevel<kCode>);
  }
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const auto row_header = read_as<Floats>(headers + row);
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      float* sum = sums + row * kStripColumns + (first + v) * kLanes;
      store(sum, add_scaled(load(sum), totals.at(row, v), row_header, scalings[v]));
    }
  }
}

/// One group of a whole strip, for one tile of rows.
template <PanelCode kCode, int kRows>
[[gnu::noinline]] void add_packed_group(const Strip& strip, const GroupCursor& cursor,
                                        int64_t ahead, const std::byte* x, int cells, float* sums) {
  constexpr int kVectors = kRows <= 2 ? kVectorsPerPanel : kHalfPanel;
  const PanelFormat format = *strip.format;
  OnePanel header(strip, 0, cursor.header);
  for (int panel = strip.panels; panel > 0; --panel, sums += kPanelColumns) {
    const std::byte* lines = header.at[0] + (cursor.lines - cursor.header);
    prefetch(lines, ahead - format.header_bytes);
    prefetch(lines, ahead - kCacheLineBytes);
    MINNOW_UNROLL
    for (int first = 0; first < kVectorsPerPanel; first += kVectors) {
      add_packed_tile<kCode, kRows, kVectors>(format, header, cursor.header_in_run(), lines, first,
                                              ahead, x, cells, sums);
    }
    header.advance(format.panel_bytes);
  }
}

/// Decodes `groups` groups of a panel, its second half `half_size` after its first.
template <PanelCode kCode>
GroupCursor decode_groups(const Strip& strip, int panel, GroupCursor cursor, int64_t groups,
                          int cells, Levels* out, int64_t half_size) {
  const PanelFormat format = *strip.format;
  const auto place = [&](int v) { return out + v / kHalfPanel * half_size + v % kHalfPanel; };
  const Bytes centre = vdupq_n_s8(kCode == PanelCode::kNibbles ? kCentre : 0);
  for (; groups > 0; --groups, cursor.advance<kCode>(format, cells), out += kHalfPanel) {
    PackedLevels<kCode, ManyRowsForm> weights{OnePanel(strip, panel, cursor.lines).at[0]};
    for (int cell = 0; cell < cells; ++cell, weights.next_cell(), out += 2 * kHalfPanel) {
      MINNOW_UNROLL
      for (int v = 0; v < kVectorsPerPanel; ++v) {
        const Levels first = weights.levels(0, v);
        const Levels second = weights.levels(1, v);
        place(v)[0] = {first.a - centre, first.b - centre};
        place(v)[kHalfPanel] = {second.a - centre, second.b - centre};
      }
    }
    const OnePanel header(strip, panel, cursor.header);
    MINNOW_UNROLL
    for (int v = 0; v < kVectorsPerPanel; ++v) {
      const Scaling scaling =
          read_scaling(format, header, cursor.header_in_run(), v, kZeroLevel<kCode>);
      *place(v) = {Bytes(scaling.scale), Bytes(scaling.offset)};
    }
  }
  return cursor;
}

/// Some groups of half a panel, decoded.
struct DecodedPiece {
  const Levels* data;
  int64_t groups;
  int cells;
};

/// `ahead` is the distance from `x` to activations that a later call will read.
template <PanelCode kCode, int kRows>
[[gnu::noinline]] void add_decoded_piece(const DecodedPiece& piece, const std::byte* x,
                                         int64_t ahead, NextPiece& next_piece, float* sums) {
  Floats y[kRows][kHalfPanel];
  const auto each_sum = [&](const auto& visit) __attribute__((always_inline)) {
    MINNOW_UNROLL
    for (int i = 0; i < kRows * kHalfPanel; ++i) visit(i / kHalfPanel, i % kHalfPanel);
  };
  const auto place = [sums](int row, int v) { return sums + row * kStripColumns + v * kLanes; };
  each_sum([&](int row, int v) { y[row][v] = load(place(row, v)); });
  NextPiece next = next_piece;
  DecodedLevels weights{piece.data};
  const int cells = piece.cells;
  for (int64_t groups = piece.groups; groups > 0; --groups) {
    ManyRowsForm::Totals<kRows, kHalfPanel> totals;
    totals.start([](int /*row*/, int /*other_row*/) { return plain_seed(); });
    add_cells<kCode, kRows, kHalfPanel>(totals, weights, x, cells, [&](const std::byte* cell) {
      prefetch(cell, ahead);
      next.step();
    });
    each_sum([&](int row, int v) {
      const Scaling scaling{Floats(weights.at[v].a), Floats(weights.at[v].b)};
      const auto header = read_as<Floats>(x + row * kCellBytes);
      y[row][v] = add_scaled(y[row][v], totals.at(row, v), header, scaling);
    });
    weights.at += kHalfPanel;
    x += (cells + 1) * kRows * kCellBytes;
  }
  each_sum([&](int row, int v) { store(place(row, v), y[row][v]); });
  next_piece.address = next.address;
}

template <PanelCode kCode>
void multiply_many_rows(const Strip& strip, const QuantisedRows& x, float* sums) {
  const PanelFormat& format = *strip.format;
  const int64_t row_tiles = (x.rows + kTileRows - 1) / kTileRows;
  // 16 KiB of levels and their scalings leave room for activations in a cache of 32.
  constexpr int kHalfSize = (9 << 10) / sizeof(Levels);
  Levels decoded[2 * kHalfSize];
  const int64_t piece_groups = kHalfSize / DecodedLevels::size(x.cells);
  GroupCursor start(format);
  for (int64_t first = 0; first < x.groups; first += piece_groups) {
    const int64_t groups = least(piece_groups, x.groups - first);
    GroupCursor end = start;
    for (int panel = 0; panel < strip.panels; ++panel) {
      end = decode_groups<kCode>(strip, panel, start, groups, x.cells, decoded, kHalfSize);
      const int64_t position = start.position(format);
      NextPiece next(strip, panel, position, end.position(format) - position,
                     2 * row_tiles * groups * x.cells);
      for (int64_t row = 0; row < x.rows; row += kTileRows) {
        with_rows(x.rows - row, [&]<int kRows>() {
          // Each half fetches half of the next tile's activations.
          for (int half = 0; half < 2; ++half) {
            add_decoded_piece<kCode, kRows>(
                {decoded + half * kHalfSize, groups, x.cells}, x.tile(row, kRows, first),
                kRows * (x.row_bytes() + half * kCellBytes / 2), next,
                sums + row * kStripColumns + panel * kPanelColumns + half * kHalfPanel * kLanes);
          }
        });
      }
    }
    start = end;
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
