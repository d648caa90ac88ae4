#pragma once

// What the integer and float products share: register tiles and reading ahead.

#include "kernels/matmul_simd.h"

#define MINNOW_UNROLL _Pragma("GCC unroll 16")

namespace minnow::kernels::simd {
namespace {

using Unsigneds = uint32_t __attribute__((vector_size(sizeof(Ints))));

/// Whether this row reads memory in the order that suits AMD's cores. Its results are the same.
#ifdef MINNOW_ZEN
inline constexpr bool kForZen = true;
#else
inline constexpr bool kForZen = false;
#endif

/// Whether this row has the tiles for AMD's cores with AVX-512, which have pipes to spare for
/// adding.
#ifdef MINNOW_ZEN4
inline constexpr bool kForZen4 = true;
#else
inline constexpr bool kForZen4 = false;
#endif

inline constexpr int kTileColumns = kTileVectors * kLanes;
inline constexpr int kCacheLineBytes = 64;

/// Passes of up to this many rows decode weights in registers, since memory sets their pace. Larger
/// ones decode a piece into the first-level cache, and run all their rows over it.
inline constexpr int kFewRows = 2 * kTileRows;

/// How far ahead in each panel a pass of few rows asks for weights.
inline constexpr int64_t kReadAheadBytes = 1024;

/// How many panels such a pass reads side by side.
inline constexpr int kStreams = kForZen ? kStripPanels / 2 : kStripPanels;

/// Calls `body(part, sums of the part)` for each kStreams panels of a strip.
template <typename Body>
[[gnu::always_inline]] inline void for_each_part(const Strip& strip, float* sums,
                                                 const Body& body) {
  for (int first = 0; first < strip.panels; first += kStreams) {
    body(Strip{strip.format, strip.data + first * strip.format->panel_bytes,
               static_cast<int>(least(kStreams, strip.panels - first))},
         sums + first * kPanelColumns);
  }
}

/// With one or two rows there are registers for more panels, and memory is read fastest when the
/// streams take turns a line at a time.
template <int kRows>
inline constexpr int kVectorsFor = kRows == 1 ? 8 : (kRows == 2 ? kRegisters / 4 : kTileVectors);

/// Calls `body.operator()<rows>()`, for `rows` from 1 to kTileRows.
template <int kRows = kTileRows, typename Body>
[[gnu::always_inline]] inline void with_rows(int64_t rows, const Body& body) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return with_rows<kRows - 1>(rows, body);
  }
  body.template operator()<kRows>();
}

/// `x`, computed here and once. Compilers would otherwise load it again for each of its uses.
template <typename Vector>
[[gnu::always_inline]] inline Vector in_register(Vector x) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(x));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(x));
#else
  asm volatile("" : "+m"(x));
#endif
  return x;
}

/// Stops compilers from carrying loaded values past this point, in registers or on the stack.
inline void forget_memory() { asm volatile("" ::: "memory"); }

inline void clear_sums(float* sums, int64_t rows) {
  __builtin_memset(sums, 0, rows * kStripColumns * sizeof(float));
}

/// Addresses to prefetch may lie outside any object, so they are formed as numbers.
inline uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

template <int kLocality = 3>
void prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, kLocality);
}

inline void prefetch(const void* base, int64_t offset) { prefetch(address_of(base) + offset); }

/// What to add to `position` in a panel to reach the bytes that its stream will want `distance`
/// later: past the panel's end, they are in the same panel of the next strip, after its lead.
inline int64_t stream_ahead(const Strip& strip, int64_t position, int64_t distance) {
  const int64_t size = strip.format->panel_bytes;
  if (position + distance < size) return distance;
  return distance + (strip.panels - 1) * size + strip.format->lead_bytes;
}

/// One place in each of the panels under a tile of kVectors vectors. Past the strip's end the last
/// panel is repeated, which fills columns of the sums that nobody reads.
template <int kVectors>
struct TilePanels {
  static constexpr int kCount = kVectors / kVectorsPerPanel;
  const std::byte* at[kCount];

  TilePanels(const Strip& strip, int first, int64_t position) {
    MINNOW_UNROLL
    for (int i = 0; i < kCount; ++i) {
      at[i] =
          strip.data + least(first + i, strip.panels - 1) * strip.format->panel_bytes + position;
    }
  }

  /// Where a vector's lanes start in a run of 16 elements of `size` bytes.
  [[nodiscard]] const std::byte* lanes(int vector, int size) const {
    return at[vector / kVectorsPerPanel] + vector % kVectorsPerPanel * kLanes * size;
  }

  void prefetch_all(int64_t offset) const {
    MINNOW_UNROLL
    for (const std::byte* panel : at) prefetch(panel, offset);
  }

  void advance(int64_t bytes) {
    MINNOW_UNROLL
    for (const std::byte*& panel : at) panel += bytes;
  }
};

/// Draws the next piece of a tile's panels into the second-level cache, a little on each call.
struct NextPiece {
  uintptr_t address;
  int64_t panel_bytes;
  int64_t pace;

  /// The piece is `bytes` of each panel, and step() will be called `steps` times.
  NextPiece(uintptr_t start, int64_t panel_stride, int64_t bytes, int64_t steps)
      : address(start),
        panel_bytes(panel_stride),
        pace(least(bytes / steps + 1, kCacheLineBytes)) {}

  /// The piece in hand is `bytes` from `position`.
  NextPiece(const Strip& strip, int panel, int64_t position, int64_t bytes, int64_t steps)
      : NextPiece(address_of(strip.data) + panel * strip.format->panel_bytes + position +
                      stream_ahead(strip, position, bytes),
                  strip.format->panel_bytes, bytes, steps) {}

  template <int kPanels = kTileVectors / kVectorsPerPanel>
  void step() {
    MINNOW_UNROLL
    for (int i = 0; i < kPanels; ++i) prefetch<2>(address + i * panel_bytes);
    address += pace;
  }
};

}  // namespace
}  // namespace minnow::kernels::simd
