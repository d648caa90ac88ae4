#pragma once

// The exact integer sums of a register tile, in one form for each kind of instruction. A step
// covers half a cell: eight inputs of each of four columns. A form supplies:
//   nibbles(first, second, half), bytes(first, second)   Levels from two lines of a panel
//   Totals<kRows, kVectors>   start(), add<kCode>() and at(row, vector), whose lanes are columns

#include "kernels/matmul_quantise.h"

namespace minnow::kernels::simd {
namespace {

using Bytes = int8x16_t;

struct Levels {
  Bytes a;
  Bytes b;
};

inline Bytes high_nibbles(Bytes line) { return Bytes(vshrq_n_u8(uint8x16_t(line), 4)); }
inline Bytes low_nibbles(Bytes line) { return vandq_s8(line, vdupq_n_s8(0x0F)); }

/// Adds to each lane its four bytes of `a` and of `b` times the first and the last four of `x`.
template <PanelCode kCode>
[[gnu::always_inline]] inline Ints add_eight(Ints sums, Levels levels, int8x8_t x) {
#if defined(MINNOW_DOTPROD)
  return vdotq_lane_s32(vdotq_lane_s32(sums, levels.a, x, 0), levels.b, x, 1);
#else
  const auto first = Bytes(vdupq_lane_s32(int32x2_t(x), 0));
  const auto second = Bytes(vdupq_lane_s32(int32x2_t(x), 1));
  // Two products of bytes fit in 16 bits, since no activation is -128. So do four with nibbles.
  const int16x8_t low = vmlal_s8(vmull_s8(vget_low_s8(levels.a), vget_low_s8(first)),
                                 vget_low_s8(levels.b), vget_low_s8(second));
  const int16x8_t high = vmlal_high_s8(vmull_high_s8(levels.a, first), levels.b, second);
  if constexpr (kCode == PanelCode::kNibbles) return vpadalq_s16(sums, vpaddq_s16(low, high));
  return vaddq_s32(sums, vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
#endif
}

/// A lane is a column: `a` has its first four inputs, and `b` the next four.
struct ByLane {
  static Levels nibbles(Bytes first, Bytes second, int half) {
    const Bytes line = half == 0 ? first : second;
    return {high_nibbles(line), low_nibbles(line)};
  }

  static Levels bytes(Bytes first, Bytes second) { return {first, second}; }

  template <int kRows, int kVectors>
  struct Totals {
    Ints sums[kRows][kVectors];

    /// `seed(row, other_row)` gives two lanes for each of its rows.
    template <typename Seed>
    [[gnu::always_inline]] void start(const Seed& seed) {
      MINNOW_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i / kVectors][i % kVectors] = seed(i / kVectors, i / kVectors);
      }
    }

    template <PanelCode kCode>
    [[gnu::always_inline]] void add(const Levels (&levels)[kVectors], const std::byte* cells,
                                    int half) {
      MINNOW_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto x = read_as<int8x8_t>(cells + row * kCellBytes + half * sizeof(int8x8_t));
        MINNOW_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          sums[row][v] = in_register(add_eight<kCode>(sums[row][v], levels[v], x));
        }
      }
    }

    [[nodiscard]] Ints at(int row, int vector) const { return sums[row][vector]; }
  };
};

#if defined(MINNOW_I8MM)

/// One half of the cells of two rows, as smmla takes it. With nibbles the halves are the even and
/// the odd inputs, which lets both share the shuffle of their lines.
template <PanelCode kCode>
Bytes pair_cells(Bytes first, Bytes second, int half) {
  if constexpr (kCode == PanelCode::kNibbles) {
    if (half == 0) return Bytes(vuzp1q_s32(int32x4_t(first), int32x4_t(second)));
    return Bytes(vuzp2q_s32(int32x4_t(first), int32x4_t(second)));
  } else {
    if (half == 0) return Bytes(vzip1q_s64(int64x2_t(first), int64x2_t(second)));
    return Bytes(vzip2q_s64(int64x2_t(first), int64x2_t(second)));
  }
}

/// `a` has eight inputs of each of two columns, and `b` those of the next two. A sum is two rows by
/// two columns. The cells of each two rows have been through pair_cells(); an odd last one has not.
struct ByPair {
  static Levels bytes(Bytes first, Bytes second) {
    return {Bytes(vzip1q_s32(int32x4_t(first), int32x4_t(second))),
            Bytes(vzip2q_s32(int32x4_t(first), int32x4_t(second)))};
  }

  static Levels nibbles(Bytes first, Bytes second, int half) {
    const Levels both = bytes(first, second);
    if (half == 0) return {high_nibbles(both.a), high_nibbles(both.b)};
    return {low_nibbles(both.a), low_nibbles(both.b)};
  }

  template <int kRows, int kVectors>
  struct Totals {
    static constexpr int kPairs = (kRows + 1) / 2;
    Ints sums[kPairs][2 * kVectors];

    template <typename Seed>
    [[gnu::always_inline]] void start(const Seed& seed) {
      MINNOW_UNROLL
      for (int row = 0; row < kRows; row += 2) {
        MINNOW_UNROLL
        for (Ints& sum : sums[row / 2]) sum = seed(row, row + 1 < kRows ? row + 1 : row);
      }
    }

    template <PanelCode kCode>
    [[gnu::always_inline]] void add(const Levels (&levels)[kVectors], const std::byte* cells,
                                    int half) {
      MINNOW_UNROLL
      for (int row = 0; row < kRows; row += 2) {
        const bool alone = row + 1 == kRows;
        auto x = read_as<Bytes>(cells + (alone ? row : row + half) * kCellBytes);
        if (alone) x = pair_cells<kCode>(x, x, half);
        Ints* pair = sums[row / 2];
        MINNOW_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          pair[2 * v] = in_register(vmmlaq_s32(pair[2 * v], x, levels[v].a));
          pair[2 * v + 1] = in_register(vmmlaq_s32(pair[2 * v + 1], x, levels[v].b));
        }
      }
    }

    [[nodiscard]] Ints at(int row, int vector) const {
      const auto left = int64x2_t(sums[row / 2][2 * vector]);
      const auto right = int64x2_t(sums[row / 2][2 * vector + 1]);
      return Ints(row % 2 == 0 ? vzip1q_s64(left, right) : vzip2q_s64(left, right));
    }
  };
};

template <PanelCode kCode>
void pair_rows(std::byte* cells, int64_t rows) {
  for (; rows >= 2; rows -= 2, cells += 2 * kCellBytes) {
    const auto first = read_as<Bytes>(cells);
    const auto second = read_as<Bytes>(cells + kCellBytes);
    const Bytes halves[] = {pair_cells<kCode>(first, second, 0),
                            pair_cells<kCode>(first, second, 1)};
    __builtin_memcpy(cells, halves, sizeof halves);
  }
}

inline void quantise_in_pairs(const float* x, int64_t rows, int64_t depth, int group,
                              PanelCode code, std::byte* out) {
  const auto pair =
      code == PanelCode::kNibbles ? pair_rows<PanelCode::kNibbles> : pair_rows<PanelCode::kBytes>;
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t count = least(kTileRows, rows - first);
    quantise(x + first * depth, count, depth, group, code, out);
    for (int64_t k = 0; k < depth; k += group) {
      out += count * kCellBytes;
      for (int i = 0; i < group; i += kCellBytes, out += count * kCellBytes) pair(out, count);
    }
  }
}

using ManyRowsForm = ByPair;
inline constexpr auto kQuantise = quantise_in_pairs;

#else

using ManyRowsForm = ByLane;
inline constexpr auto kQuantise = quantise;

#endif

}  // namespace
}  // namespace minnow::kernels::simd
