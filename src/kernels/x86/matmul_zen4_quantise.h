#pragma once

// Activations to int8 for the tile of kernels/x86/matmul_zen4_tiles.h, in the layout of
// kernels/matmul_quantise.h. Two things differ:
// - For 4-bit weights a byte is from -127 to kMostWithLevel, so that a level can be added to it.
//   The scale takes the sign that gives the longer side of that range to a group's longer side.
// - GroupHeader::unbias is what to add to a tile's sum, read as a float, to leave the true one.

#include "kernels/matmul_quantise.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr int kMostWithLevel = INT8_MAX - 15;
inline constexpr int32_t kTopBits = static_cast<int32_t>(0x80808080);

/// Lane i of the result joins the lanes of `parts[i]`, which it overwrites.
template <int kCount = kLanes, typename Join>
[[gnu::always_inline]] inline Ints join_each(Ints* parts, const Join& join) {
  if constexpr (kCount == 1) {
    return parts[0];
  } else {
    const Ints even = 2 * lane_numbers();
    MINNOW_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      const auto pick = [&](Ints lanes) {
        return Ints(_mm512_permutex2var_epi32(__m512i(parts[2 * i]), __m512i(lanes),
                                              __m512i(parts[2 * i + 1])));
      };
      parts[i] = join(pick(even), pick(even + 1));
    }
    return join_each<kCount / 2>(parts, join);
  }
}

inline Ints larger_unsigneds(Ints a, Ints b) { return Unsigneds(a) > Unsigneds(b) ? a : b; }

/// The scale of each of up to 16 groups that follow one another.
template <int kCells>
Floats group_scales(const float* x, int64_t groups, float short_side) {
  // Compared as signed integers the highest float wins, and as unsigned ones the lowest. So does
  // infinity or NaN on its side. The floor keeps a scale's reciprocal finite.
  Ints highest[kLanes];
  Ints lowest[kLanes];
  MINNOW_UNROLL
  for (int group = 0; group < kLanes; ++group) {
    highest[group] = bits_of(splat(1e-30F));
    lowest[group] = bits_of(splat(-1e-30F));
    MINNOW_UNROLL
    for (int cell = 0; cell < kCells; ++cell) {
      const Ints bits = bits_of(load(x + (least(group, groups - 1) * kCells + cell) * kLanes));
      highest[group] = larger_ints(highest[group], bits);
      lowest[group] = larger_unsigneds(lowest[group], bits);
    }
  }
  const Ints above = join_each(highest, larger_ints);
  const Ints below = join_each(lowest, larger_unsigneds) & ~kSignBit;
  const Ints leans_up = above > below;
  const Ints scale = larger_ints(bits_of(from_bits(leans_up ? above : below) * (1.0F / 127)),
                                 bits_of(from_bits(leans_up ? below : above) * (1 / short_side)));
  // Two spare bits make its product with kMagic exact.
  return flip_sign(from_bits(scale & ~3), leans_up);
}

/// A group's bytes, in the order of round_cell(), and then zeros.
template <int kCells>
[[gnu::always_inline]] inline Ints round_group(const float* x, float inverse, __m512i order) {
  __m512i cells[4] = {};
  MINNOW_UNROLL
  for (int i = 0; i < kCells; ++i) {
    const Floats shifted = mul_add(load(x + i * kLanes), splat(inverse), splat(kMagic));
    cells[i] = __m512i(Unsigneds(shifted) - kMagicBits);
  }
  const __m512i mixed = _mm512_packs_epi16(_mm512_packs_epi32(cells[0], cells[1]),
                                           _mm512_packs_epi32(cells[2], cells[3]));
  // Packing leaves a quarter of each cell in each 128 bits.
  const Ints lanes = lane_numbers();
  return Ints(_mm512_shuffle_epi8(
      _mm512_maskz_permutexvar_epi32(kAllLanes, __m512i(lanes % 4 * 4 + lanes / 4), mixed), order));
}

/// Quantises up to 16 groups of one row, whose cells lie `stride` bytes apart in `out`.
template <int kCells>
void quantise_groups(const float* x, int64_t groups, PanelCode code, bool has_stray, std::byte* out,
                     int64_t stride) {
  const bool for_nibbles = code == PanelCode::kNibbles;
  const Floats scales = group_scales<kCells>(x, groups, for_nibbles ? kMostWithLevel : 127);
  const Floats inverses = 1 / scales;
  const __m512i order = for_nibbles
                            ? _mm512_set4_epi32(0x0F0D0B09, 0x0E0C0A08, 0x07050301, 0x06040200)
                            : _mm512_set4_epi32(0x0F0E0D0C, 0x0B0A0908, 0x07060504, 0x03020100);
  // Each odd lane has the inputs x1, and the lane before it x0.
  const Ints odd = for_nibbles ? (lane_numbers() & 1) != 0 : Ints{};
  const Ints kept = has_stray ? odd : Ints{};
  Ints sums[kLanes] = {};
  Ints strays[kLanes] = {};
  for (int64_t group = 0; group < groups; ++group) {
    const Ints bytes = round_group<kCells>(x + group * kCells * kLanes, inverses[group], order);
    MINNOW_UNROLL
    for (int cell = 0; cell < kCells; ++cell) {
      __builtin_memcpy(out + (group * (kCells + 1) + 1 + cell) * stride,
                       reinterpret_cast<const std::byte*>(&bytes) + cell * kCellBytes, kCellBytes);
    }
    sums[group] = dot(Ints{}, 0x01010101 + Ints{}, bytes);
    const Ints before = bits_of(swap_lanes<1>(from_bits(bytes)));
    strays[group] = dot(Ints{}, (before & kept) ^ (kTopBits & odd), bytes);
  }
  const auto add = [](Ints a, Ints b) { return a + b; };
  const Ints sum = join_each(sums, add);
  const Ints centring = centre_of(code, kCells * kCellBytes) * sum;
  const Floats unbias = -from_bits(kMagicBits + centring + join_each(strays, add));
  const Floats scaled_sum = scales * to_floats(sum);
  const Ints seeds = kMagicBits - centring;
  for (int64_t group = 0; group < groups; ++group) {
    const GroupHeader header{scales[group], unbias[group], scaled_sum[group], seeds[group]};
    __builtin_memcpy(out + group * (kCells + 1) * stride, &header, sizeof header);
  }
}

inline void quantise_for_pairs(const float* x, int64_t rows, int64_t depth, int group,
                               PanelCode code, std::byte* out) {
  constexpr decltype(&quantise_groups<1>) kByCells[] = {quantise_groups<1>, quantise_groups<2>,
                                                        quantise_groups<3>, quantise_groups<4>};
  const auto quantise_some = kByCells[group / kCellBytes - 1];
  for (int64_t first = 0; first < rows; first += kTileRows) {
    const int64_t count = least(kTileRows, rows - first);
    for (int64_t k = 0; k < depth; k += kLanes * group) {
      const int64_t groups = least(kLanes, (depth - k) / group);
      for (int64_t row = 0; row < count; ++row) {
        quantise_some(x + (first + row) * depth + k, groups, code, takes_inner_product(row),
                      out + row * kCellBytes, count * kCellBytes);
      }
      out += groups * count * (kCellBytes + group);
    }
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
