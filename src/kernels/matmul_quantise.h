#pragma once

// Activations to int8. A row is a run of cells: for each group a header, then its bytes. A tile of
// R rows interleaves them, so cell i of row r is the tile's cell i * R + r.

#include "kernels/matmul_scaling.h"

namespace minnow::kernels::simd {
namespace {

/// Sums are those of (level - kCentre) * x. That keeps 32 products within 16 bits.
inline constexpr int kCentre = 8;

/// Six bits have a higher centre, and so fewer products.
inline int centre_of(PanelCode code, int64_t group) {
  if (code != PanelCode::kSixBits) return kCentre;
  return group == kCellBytes ? 32 : 16;
}

/// For |n| < 2^22, the float kMagic + n has the bits kMagicBits + n. A wide sum starts from those
/// bits, and so needs no conversion.
inline constexpr float kMagic = 0x1.8p23F;
inline constexpr int32_t kMagicBits = 0x4B400000;

struct GroupHeader {
  float scale;
  float unbias;  // -kMagic * scale, exactly; but see x86/matmul_zen4_quantise.h.
  float sum;     // Of the group's rounded values.
  int32_t seed;  // What a lane of sums starts from.
};
static_assert(sizeof(GroupHeader) == kCellBytes);

template <PanelCode kCode>
inline constexpr int kLinesPerCell =
    kCode == PanelCode::kNibbles ? 2 : (kCode == PanelCode::kSixBits ? 3 : 4);

/// What quantise() wrote.
struct QuantisedRows {
  const std::byte* data;
  int64_t rows;
  int64_t groups;  // In a row.
  int cells;       // In a group, without its header.

  [[nodiscard]] int64_t row_bytes() const { return groups * (cells + 1) * kCellBytes; }

  /// One group of the tile of `count` rows from `row`.
  [[nodiscard]] const std::byte* tile(int64_t row, int count, int64_t group) const {
    return data + row * row_bytes() + group * count * (cells + 1) * kCellBytes;
  }
};

/// Walks the groups of a panel.
struct GroupCursor {
  int64_t lead = 0;  // Offsets in the panel.
  int64_t header;
  int64_t lines;

  explicit GroupCursor(const PanelFormat& format)
      : header(format.lead_bytes), lines(header + format.header_bytes) {}

  template <PanelCode kCode>
  void advance(const PanelFormat& format, int cells) {
    lines += cells * kLinesPerCell<kCode> * kLineBytes;
    if (lines < header + format.block_bytes) return;
    header = lines;
    if (header == lead + format.run_bytes) {
      lead = header;
      header += format.lead_bytes;
    }
    lines = header + format.header_bytes;
  }

  [[nodiscard]] int64_t header_in_run() const { return header - lead; }
  [[nodiscard]] bool starts_run(const PanelFormat& format) const {
    return lines == lead + format.lead_bytes + format.header_bytes;
  }

  /// The first byte that has not been read.
  [[nodiscard]] int64_t position(const PanelFormat& format) const {
    return lines == header + format.header_bytes ? header : lines;
  }
};

inline Ints larger_ints(Ints a, Ints b) { return a > b ? a : b; }

// Compared as integers, infinity and NaN beat every finite number.
template <int kDistance = kLanes / 2>
float largest_magnitude(Ints bits) {
  if constexpr (kDistance == 0) {
    return from_bits(bits)[0];
  } else {
    const Ints swapped = bits_of(swap_lanes<kDistance>(from_bits(bits)));
    return largest_magnitude<kDistance / 2>(larger_ints(bits, swapped));
  }
}

/// If kBounded, the sum of each even input and the next must fit a byte too.
template <bool kBounded = false>
float group_scale(const float* x, int group) {
  // The floor keeps the scale's reciprocal finite.
  Ints largest = bits_of(splat(1e-30F));
  for (int i = 0; i < group; i += kLanes) {
    const Floats inputs = load(x + i);
    largest = larger_ints(largest, bits_of(magnitude(inputs)));
    if constexpr (kBounded) {
      largest = larger_ints(largest, bits_of(magnitude(inputs + swap_lanes<1>(inputs))));
    }
  }
  // Two spare bits make its product with kMagic exact.
  const float scale = largest_magnitude(largest) * (1.0F / 127);
  return __builtin_bit_cast(float, __builtin_bit_cast(int32_t, scale) & ~3);
}

inline Cell round_cell(const float* x, float inverse, PanelCode code) {
  Ints lanes[kVectorsPerPanel];
  MINNOW_UNROLL
  for (int i = 0; i < kVectorsPerPanel; ++i) {
    const Floats shifted = mul_add(load(x + i * kLanes), splat(inverse), splat(kMagic));
    lanes[i] = Ints(Unsigneds(shifted) - kMagicBits);
  }
  const Cell cell = narrow(lanes);
  if (code != PanelCode::kNibbles) return cell;
  // A line's high nibbles are the even inputs, and its low nibbles the odd ones.
  return __builtin_shufflevector(cell, cell, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
}

template <bool kBounded = false>
void quantise_group(const float* x, int group, PanelCode code, std::byte* out, int64_t stride) {
  using Words = int16_t __attribute__((vector_size(kCellBytes)));
  const float scale = group_scale<kBounded>(x, group);
  const float inverse = 1 / scale;
  Words pairs{};
  for (int i = 0; i < group / kCellBytes; ++i) {
    const Cell cell = round_cell(x + i * kCellBytes, inverse, code);
    __builtin_memcpy(out + (i + 1) * stride, &cell, sizeof cell);
    pairs += ((Words(cell) << 8) >> 8) + (Words(cell) >> 8);
  }
  pairs += __builtin_shufflevector(pairs, pairs, 4, 5, 6, 7, 0, 1, 2, 3);
  pairs += __builtin_shufflevector(pairs, pairs, 2, 3, 0, 1, 6, 7, 4, 5);
  // The sums of the bytes that the low and the high half of a lane will meet.
  const int low = pairs[0];
  const int high = pairs[1];
  const int centre = centre_of(code, group);
  const int32_t seed = kWideDot ? kMagicBits - centre * (low + high)
                                : (-centre * low & 0xFFFF) | (-centre * high << 16);
  const GroupHeader header{scale, -kMagic * scale, scale * static_cast<float>(low + high), seed};
  __builtin_memcpy(out, &header, sizeof header);
}

template <bool kBounded>
void quantise_rows(const float* x, int64_t rows, int64_t depth, int group, PanelCode code,
                   std::byte* out) {
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t count = least(kTileRows, rows - first);
    for (int64_t k = 0; k < depth; k += group) {
      for (int64_t row = 0; row < count; ++row) {
        quantise_group<kBounded>(x + (first + row) * depth + k, group, code, out + row * kCellBytes,
                                 count * kCellBytes);
      }
      out += count * (kCellBytes + group);
    }
  }
}

inline void quantise(const float* x, int64_t rows, int64_t depth, int group, PanelCode code,
                     std::byte* out) {
  quantise_rows<false>(x, rows, depth, group, code, out);
}

}  // namespace
}  // namespace minnow::kernels::simd
