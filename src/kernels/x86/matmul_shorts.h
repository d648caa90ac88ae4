#pragma once

// Weights of any code times activations, both rounded to 16-bit integers as they are used. On x86
// that is faster than fp32, and about as exact as storing both in fp16.
//
// A row of activations and a column of weights each have one scale for a piece of kShortPiece
// inputs. It keeps their Euclidean length within kMostLength, so by the Cauchy-Schwarz inequality
// the piece's integer sum fits 32 bits. For each output, piece after piece:
//   y = (the exact integer sum * the scale of the weights) * the scale of x + y

#include "kernels/matmul_floats.h"
#include "kernels/matmul_quantise.h"
#include "kernels/x86/matmul_short_tiles.h"

namespace minnow::kernels::simd {
namespace {

/// Rounding lengthens a piece by at most 8, and 46,308 squared is below 2^31.
inline constexpr float kMostLength = 46300;
/// The sum of any two shorts is a short too.
inline constexpr float kMostShort = 16383;

/// Measures runs of floats, lane by lane.
struct Extent {
  Floats largest{};
  Floats squares{};

  void add(Floats x) {
    largest = larger(largest, magnitude(x));
    squares = mul_add(x, x, squares);
  }

  void join_lanes() { *this = {splat(largest_lane(largest)), splat(sum_lanes(squares))}; }

  /// It is not finite if a number was not.
  [[nodiscard]] Floats scale() const {
    // The floor covers numbers whose squares are too small to be held.
    const Floats by_largest = larger(splat(1e-21F), largest * (1 / kMostShort));
    return larger(by_largest, square_root(squares) * (1 / kMostLength));
  }
};

/// The low half of each lane is the rounded product.
inline Unsigneds round_lanes(Floats x, Floats inverse) {
  return Unsigneds(mul_add(x, inverse, splat(kMagic)));
}

/// Rounds `count` inputs. Their runs go to `out`, `stride` bytes apart.
inline ShortHeader round_piece(const float* x, int64_t count, std::byte* out, int64_t stride) {
  using Shorts = int16_t __attribute__((vector_size(sizeof(Ints) / 2)));
  Extent extent;
  for (int64_t i = 0; i < count; i += kLanes) extent.add(load(x + i));
  extent.join_lanes();
  const Floats scale = extent.scale();
  const Floats inverse = 1 / scale;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Shorts rounded = __builtin_convertvector(round_lanes(load(x + i), inverse), Shorts);
    __builtin_memcpy(out + i / kShortRun * stride + i % kShortRun * sizeof(int16_t), &rounded,
                     sizeof rounded);
  }
  Unsigneds strays{};
  for (int64_t run = 0; run < count / kShortRun; ++run) {
    for (int at = 0; at < kRunBytes; at += sizeof(Ints)) {
      const auto pairs = read_as<Ints>(out + run * stride + at);
      strays += stray_products(pairs, bits_of(swap_lanes<1>(from_bits(pairs))));
    }
  }
  // Each odd lane repeats its neighbour.
  uint32_t seed = 0;
  for (int lane = 0; lane < kLanes; lane += 2) seed -= strays[lane];
  return {scale[0], seed, {}};
}

inline int64_t short_row_stride(int64_t depth) {
  return (depth + kShortPiece - 1) / kShortPiece * kShortPieceBytes;
}

inline void round_to_shorts(const float* x, int64_t rows, int64_t depth, int64_t stride,
                            std::byte* out) {
  for (int64_t tile = 0; tile < rows; tile += kShortTileRows) {
    const int64_t count = least(kShortTileRows, rows - tile);
    for (int64_t first = 0; first < depth; first += kShortPiece, out += count * kShortPieceBytes) {
      for (int64_t row = 0; row < count; ++row) {
        const ShortHeader header =
            round_piece(x + (tile + row) * stride + first, least(kShortPiece, depth - first),
                        out + count * sizeof header + row * kRunBytes, count * kRunBytes);
        __builtin_memcpy(out + row * sizeof header, &header, sizeof header);
      }
    }
  }
}

/// Rounds the first kShortTileVectors columns of `decoded`, which is [depth][kWidth].
template <int kWidth>
void round_weights(const Floats* decoded, int64_t depth, Ints* out) {
  for (int v = 0; v < kShortTileVectors; ++v) {
    const auto input = [&](int64_t k) { return decoded[k * kWidth + v]; };
    // Four sums hide each other's latency.
    Extent parts[4];
    for (int64_t k = 0; k < depth; k += 4) {
      MINNOW_UNROLL
      for (int i = 0; i < 4; ++i) parts[i].add(input(k + i));
    }
    Extent extent;
    for (const Extent& part : parts) {
      extent = {larger(extent.largest, part.largest), extent.squares + part.squares};
    }
    const Floats scale = extent.scale();
    out[kScalesAt + v] = bits_of(scale);
    const Floats inverse = 1 / scale;
    const auto pair = [&](int64_t k) {
      return Ints((round_lanes(input(k), inverse) & 0xFFFFU) | round_lanes(input(k + 1), inverse)
                                                                   << 16);
    };
    Unsigneds seed{};
    for (int64_t k = 0; k < depth; k += 4) {
      const Ints first = pair(k);
      const Ints second = pair(k + 2);
      out[kPairsAt + k / 2 * kShortTileVectors + v] = first;
      out[kPairsAt + (k / 2 + 1) * kShortTileVectors + v] = second;
      seed -= stray_products(first, second);
    }
    out[v] = Ints(seed);
  }
}

inline void multiply_shorts(const Strip& strip, const std::byte* x, int64_t rows, float* sums) {
  const PanelFormat& format = *strip.format;
  const DecodeFloats decode = decoder_of(format.code);
  const int64_t stride = short_row_stride(format.depth);
  const int64_t piece_bytes = format.panel_bytes * kShortPiece / format.depth;
  const int64_t steps = (rows + kShortTileRows - 1) / kShortTileRows * kShortPiece / kShortRun;
  Floats decoded[kShortPiece * kTileVectors];
  Ints weights[short_tile_vectors(kShortPiece)];
  clear_sums(sums, rows);
  for (int64_t first = 0; first < format.depth; first += kShortPiece) {
    const int64_t depth = least(kShortPiece, format.depth - first);
    for (int panel = 0; panel < strip.panels; panel += TilePanels<kShortTileVectors>::kCount) {
      const int vector = panel * kVectorsPerPanel % kTileVectors;
      if (vector == 0) decode(strip, panel, first, first + depth, decoded);
      round_weights<kTileVectors>(decoded + vector, depth, weights);
      NextPiece next(strip, panel, first / kShortPiece * piece_bytes, piece_bytes, steps);
      for (int64_t row = 0; row < rows; row += kShortTileRows) {
        with_rows<kShortTileRows>(rows - row, [&]<int kRows>() {
          multiply_short_piece<kRows, true>(
              weights, depth, x + row * stride + first / kShortPiece * kRows * kShortPieceBytes,
              kRows * stride, next, sums + row * kStripColumns + panel * kPanelColumns,
              kStripColumns);
        });
      }
    }
  }
  apply_units(strip, rows, sums);
}

inline void round_short_block(const float* block, int64_t depth, std::byte* out) {
  constexpr int kWidth = kShortBlockColumns / kLanes;
  auto* tile = reinterpret_cast<Ints*>(out);
  for (int v = 0; v < kWidth; v += kShortTileVectors, tile += short_tile_vectors(depth)) {
    round_weights<kWidth>(reinterpret_cast<const Floats*>(block) + v, depth, tile);
  }
}

inline void multiply_short_block(const std::byte* block, int64_t depth, const std::byte* x,
                                 int64_t rows, float* out, int64_t stride) {
  const int64_t vectors = short_tile_vectors(depth);
  const int64_t panel_bytes = vectors * sizeof(Ints) / TilePanels<kShortTileVectors>::kCount;
  const int64_t steps = (rows + kShortTileRows - 1) / kShortTileRows * depth / kShortRun;
  const auto* tile = reinterpret_cast<const Ints*>(block);
  for (int column = 0; column < kShortBlockColumns;
       column += kShortTileVectors * kLanes, tile += vectors) {
    NextPiece next(address_of(tile + vectors), panel_bytes, panel_bytes, steps);
    for (int64_t row = 0; row < rows; row += kShortTileRows) {
      with_rows<kShortTileRows>(rows - row, [&]<int kRows>() {
        multiply_short_piece<kRows, false>(tile, depth, x + row * kShortPieceBytes,
                                           kRows * kShortPieceBytes, next,
                                           out + row * stride + column, stride);
      });
    }
  }
}

}  // namespace
}  // namespace minnow::kernels::simd
