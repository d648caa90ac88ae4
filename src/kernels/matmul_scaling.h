#pragma once

// Reading the scales and offsets of a block. With HeaderCode::kWords a product is summed in each
// column's unit, so that a scale is a whole number, and apply_units() finishes it. For example, the
// word 0x0AC8 with a ratio of 1/4096 gives the scale 200 and the offset 200 * 2760 / 4096.

#include "kernels/matmul_tiles.h"

namespace minnow::kernels::simd {
namespace {

/// weight = level * scale + offset, for the lanes of one vector.
struct Scaling {
  Floats scale;
  Floats offset;
};

inline Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }

/// Four levels of each column of PanelCode::kSixBits. `line(i)` reads one of the cell's lines, and
/// `step` is from 0 to 3.
template <typename Line>
[[gnu::always_inline]] inline Unsigneds six_bit_levels(int step, const Line& line) {
  if (step < 3) return line(step) & 0x3F3F3F3FU;
  constexpr uint32_t kTop = 0xC0C0C0C0U;
  return (line(0) & kTop) >> 6 | (line(1) & kTop) >> 4 | (line(2) & kTop) >> 2;
}

/// The scaling of levels from which `centre` has been taken. `headers` is at the start of a block,
/// which is `position` bytes into its run.
template <int kVectors>
[[gnu::always_inline]] inline Scaling read_scaling(const PanelFormat& format,
                                                   const TilePanels<kVectors>& headers,
                                                   int64_t position, int vector, int centre) {
  const Floats shift = splat(static_cast<float>(int64_t{centre} - format.zero));
  Scaling read{};
  if (format.header == HeaderCode::kWords) {
    const Ints words = load_words(headers.lanes(vector, 2));
    const auto ratios = read_as<Floats>(headers.lanes(vector, 4) - position);
    read.scale = to_floats(words & 0xFF);
    return {read.scale, mul_add(to_floats(words), ratios, shift) * read.scale};
  }
  if (format.header == HeaderCode::kFactors) {
    const Ints words = load_words(headers.lanes(vector, 2));
    const std::byte* units = headers.lanes(vector, 4) - position;
    read.scale = to_floats(Ints(Unsigneds(words) << 24) >> 24) * read_as<Floats>(units);
    if (format.has_offset)
      read.offset = to_floats(words >> 8) * read_as<Floats>(units + kLeadBytes);
  } else if (format.header == HeaderCode::kF16) {
    const auto* halves = reinterpret_cast<const uint16_t*>(headers.lanes(vector, 2));
    read.scale = load(halves);
    if (format.has_offset) read.offset = load(halves + kPanelColumns);
  } else {
    const auto* floats = reinterpret_cast<const float*>(headers.lanes(vector, 4));
    read.scale = load(floats);
    if (format.has_offset) read.offset = load(floats + kPanelColumns);
  }
  return {read.scale, mul_add(read.scale, shift, read.offset)};
}

/// Multiplies a strip's finished sums by their columns' units, if its format has any.
inline void apply_units(const Strip& strip, int64_t rows, float* sums) {
  if (strip.format->header != HeaderCode::kWords) return;
  const int vectors = strip.panels * kVectorsPerPanel;
  Floats units[kStripPanels * kVectorsPerPanel];
  for (int v = 0; v < vectors; ++v) {
    const std::byte* lead = strip.data + v / kVectorsPerPanel * strip.format->panel_bytes;
    units[v] = Floats(read_as<Unsigneds>(lead + v % kVectorsPerPanel * sizeof(Floats)) << 16);
  }
  for (; rows > 0; --rows, sums += kStripColumns) {
    for (int v = 0; v < vectors; ++v) store(sums + v * kLanes, load(sums + v * kLanes) * units[v]);
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
