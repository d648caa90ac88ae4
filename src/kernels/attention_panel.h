#pragma once

// The one product behind both halves of attention. Each lane has its own column, and each sum runs
// down the panel in order, so the shape of a register tile cannot change a result.

#include <cstddef>

#include "kernels/attention.h"
#include "kernels/simd.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = kRegisters >= 32 ? 4 : 2;
/// Up to this many rows convert a panel as they read it; more share one widened copy.
inline constexpr int64_t kDirectRows = kIsa == Isa::kPortable ? kTileRows : 4 * kTileRows;

/// The widest tile of so many rows whose sums fit the registers. Decoding needs the width: with
/// few sums each waits for its own last addition, and the panel is read in several sweeps.
constexpr int tile_vectors(int64_t rows) {
  int vectors = kTileVectors;
  while (2 * vectors * rows <= kTileRows * kTileVectors && vectors * kLanes < 64) vectors *= 2;
  return vectors;
}

/// out [rows, columns] = (or +=) left [rows, depth] x panel [depth, columns].
struct PanelProduct {
  const float* left;
  int64_t left_stride;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t depth;
  int64_t columns;  // A multiple of 16.
  int64_t panel_stride;
  bool accumulate;
};

/// Whether so few rows wait for memory, and not for arithmetic.
constexpr bool waits_for_memory(int64_t rows) {
  return rows <= kTileRows && tile_vectors(rows) * kLanes >= 32;
}

// Each step of a product fetches a little of what will be needed soon, so that the memory bus is
// busy for as long as the arithmetic lasts. There are two ways to do so.

// NOLINTBEGIN(performance-no-int-to-ptr): the addresses may run past the end of their allocation.

/// For rows that wait for arithmetic: the next panel goes straight to the first-level cache.
struct PanelAhead {
  static constexpr bool kWideTiles = false;

  uintptr_t address;
  uintptr_t step;
  uintptr_t second_half;  // Two streams keep more lines in flight than one.

  void fetch(int /*columns*/) {
    __builtin_prefetch(reinterpret_cast<const void*>(address));
    __builtin_prefetch(reinterpret_cast<const void*>(address + second_half));
    address += step;
  }
};

/// For rows that wait for memory: the next span's pages go side by side to the second-level cache.
/// Four long streams reach the memory's rate, which two short ones do not.
struct SpanAhead {
  static constexpr bool kWideTiles = true;
  static constexpr int kFractionBits = 16;

  const SpanPages* pages;
  int64_t pace;  // The bytes of each page to fetch for each element multiplied, in fixed point.
  int64_t owed = 0;
  uintptr_t offset = 0;

  void fetch(int columns) {
    for (owed += pace * columns; owed > 0; owed -= int64_t{64} << kFractionBits, offset += 64) {
#pragma GCC unroll 4
      for (const std::byte* head : pages->heads) {
        const uintptr_t address = reinterpret_cast<uintptr_t>(head) + offset;
        __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
      }
    }
  }
};

// NOLINTEND(performance-no-int-to-ptr)

template <int kRows, int kVectors, typename Visit>
[[gnu::always_inline]] inline void for_each_sum(Floats (&sums)[kRows][kVectors], float* out,
                                                int64_t stride, Visit visit) {
  // This stops the compiler from keeping every sum's address on the stack between two visits.
  asm volatile("" : "+r"(out));
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row, out += stride) {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) visit(sums[row][v], out + v * kLanes);
  }
}

/// One step down the panel. The shorter side stays in registers while the longer is swept.
template <int kRows, int kVectors, typename Element>
[[gnu::always_inline]] inline void add_outer_product(Floats (&sums)[kRows][kVectors],
                                                     const float* left, int64_t left_stride,
                                                     const Element* panel) {
  if constexpr (kVectors > kTileVectors) {
    Floats factors[kRows];
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) factors[row] = splat(left[row * left_stride]);
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      const Floats right = load(panel + v * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row)
        sums[row][v] = mul_add(factors[row], right, sums[row][v]);
    }
  } else {
    Floats right[kVectors];
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) right[v] = load(panel + v * kLanes);
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      const Floats factor = splat(left[row * left_stride]);
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) sums[row][v] = mul_add(factor, right[v], sums[row][v]);
    }
  }
}

template <int kRows, int kVectors, typename Element, typename Ahead>
[[gnu::noinline]] void multiply_tile(const PanelProduct& product, const float* left,
                                     const Element* panel, float* out, Ahead& lookahead) {
  const int64_t left_stride = product.left_stride;
  const int64_t out_stride = product.out_stride;
  const int64_t panel_stride = product.panel_stride;
  Ahead ahead = lookahead;
  Floats sums[kRows][kVectors] = {};
  if (product.accumulate) {
    for_each_sum(sums, out, out_stride, [](Floats& sum, const float* at) { sum = load(at); });
  }
  const float* const end = left + product.depth;
  do {
    ahead.fetch(kVectors * kLanes);
    add_outer_product(sums, left, left_stride, panel);
    panel += panel_stride;
  } while (++left != end);
  for_each_sum(sums, out, out_stride, [](Floats sum, float* at) { store(at, sum); });
  lookahead = ahead;
}

/// Covers the columns from `column` on with the widest tiles that fit.
template <int kRows, int kVectors, typename Element, typename Ahead>
void multiply_columns(const PanelProduct& product, const Element* panel, int64_t row,
                      int64_t column, Ahead& ahead) {
  for (; column + kVectors * kLanes <= product.columns; column += kVectors * kLanes) {
    multiply_tile<kRows, kVectors>(product, product.left + row * product.left_stride,
                                   panel + column, product.out + row * product.out_stride + column,
                                   ahead);
  }
  if constexpr (kVectors * kLanes > 16) {
    multiply_columns<kRows, kVectors / 2>(product, panel, row, column, ahead);
  }
}

template <int kRows = kTileRows, typename Element, typename Ahead>
void multiply_rows(const PanelProduct& product, const Element* panel, int64_t row, int64_t rows,
                   Ahead& ahead) {
  if constexpr (!Ahead::kWideTiles || waits_for_memory(kRows)) {
    constexpr int kVectors = Ahead::kWideTiles ? tile_vectors(kRows) : kTileVectors;
    if (rows == kRows) return multiply_columns<kRows, kVectors>(product, panel, row, 0, ahead);
  }
  if constexpr (kRows > 1) multiply_rows<kRows - 1>(product, panel, row, rows, ahead);
}

/// Splits the rows evenly, since a tile of one or two rows is slow.
template <typename Element>
void multiply_all(const PanelProduct& product, const Element* panel, PanelAhead ahead) {
  const int64_t tiles = (product.rows + kTileRows - 1) / kTileRows;
  const int64_t fewest = product.rows / tiles;
  const int64_t taller = product.rows % tiles;
  for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
    const int64_t rows = fewest + (tile < taller ? 1 : 0);
    multiply_rows(product, panel, row, rows, ahead);
    row += rows;
  }
}

/// Computes the product, and meanwhile fetches as many bytes from `next` as the panel has.
/// `widened` has room for the panel as floats.
template <typename Element>
void multiply_panel(const PanelProduct& product, const Element* panel, uintptr_t next,
                    float* widened) {
  constexpr int64_t kTileColumns = kTileVectors * kLanes;
  const int64_t halves = 2 * ((product.rows + kTileRows - 1) / kTileRows) *
                         ((product.columns + kTileColumns - 1) / kTileColumns);
  const uintptr_t row_bytes = product.panel_stride * sizeof(Element);
  const PanelAhead ahead{next, (row_bytes + halves - 1) / halves, row_bytes * product.depth / 2};
  if (sizeof(Element) == sizeof(float) || product.rows <= kDirectRows) {
    return multiply_all(product, panel, ahead);
  }
  const int64_t count = product.depth * product.panel_stride;
  for (int64_t at = 0; at < count; at += kLanes) store(widened + at, load(panel + at));
  multiply_all<float>(product, widened, ahead);
}

}  // namespace
}  // namespace minnow::kernels::simd
