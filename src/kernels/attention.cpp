#include "kernels/attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/checked.h"

namespace minnow::kernels {

extern const AttentionKernels kAttentionAvx512;
extern const AttentionKernels kAttentionAvx2;
extern const AttentionKernels kAttentionNeon;
extern const AttentionKernels kAttentionPortable;

std::span<const AttentionKernels* const> attention_table() {
  static constexpr std::array kRows{
#if defined(__x86_64__)
      &kAttentionAvx512,
      &kAttentionAvx2,
#elif defined(__aarch64__)
      &kAttentionNeon,
#endif
      &kAttentionPortable,
  };
  return kRows;
}

HeadLayout::HeadLayout(PageFormat page_format, int64_t key_channels, int64_t value_channels)
    : format(page_format),
      key_size(key_channels),
      value_size(value_channels),
      padded_value_size(round_up(value_size, kValueAlignment)),
      element_bytes(format == PageFormat::kF32   ? 4
                    : format == PageFormat::kF16 ? 2
                                                 : 1),
      values_offset(checked_mul(key_size, kPagePositions * element_bytes)),
      scales_offset(checked_add(values_offset,
                                checked_mul(padded_value_size, kPagePositions * element_bytes))),
      bytes(checked_add(scales_offset,
                        format == PageFormat::kI8 ? 2 * kPagePositions * sizeof(float) : 0)),
      partial_size(padded_value_size + kValueAlignment) {}

void start_partial(const HeadLayout& layout, const float* sink, float* running) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  float* totals = std::fill_n(running, layout.padded_value_size, 0.0F);
  const bool sunk = sink != nullptr && !(*sink < kLowest);
  totals[kPeakIndex] = sunk ? *sink : kLowest;
  totals[kWeightIndex] = sunk ? 1 : 0;
}

void read_position(const HeadLayout& layout, const std::byte* head, int64_t slot, std::byte* out) {
  const int64_t size = layout.element_bytes;
  for (int64_t channel = 0; channel < layout.key_size; ++channel) {
    out = std::copy_n(head + (channel * kPagePositions + slot) * size, size, out);
  }
  for (int64_t column = 0; column < layout.padded_value_size; column += kValueStripColumns) {
    const int64_t width = std::min(kValueStripColumns, layout.padded_value_size - column);
    const int64_t first = column * kPagePositions + slot * width;
    out = std::copy_n(head + layout.values_offset + first * size, width * size, out);
  }
  constexpr int64_t kScale = sizeof(float);
  for (int64_t at = layout.scales_offset; at < layout.bytes; at += kPagePositions * kScale) {
    out = std::copy_n(head + at + slot * kScale, kScale, out);
  }
}

void clear_positions(const HeadLayout& layout, std::byte* head, int64_t slot) {
  // Each part is [position][so many bytes], and the parts follow each other.
  const auto clear_part = [&](int64_t bytes) {
    head = std::fill_n(head + slot * bytes, (kPagePositions - slot) * bytes, std::byte{});
  };
  for (int64_t channel = 0; channel < layout.key_size; ++channel) clear_part(layout.element_bytes);
  for (int64_t column = 0; column < layout.padded_value_size; column += kValueStripColumns) {
    clear_part(std::min(kValueStripColumns, layout.padded_value_size - column) *
               layout.element_bytes);
  }
  if (layout.format != PageFormat::kI8) return;
  clear_part(sizeof(float));
  clear_part(sizeof(float));
}

}  // namespace minnow::kernels
