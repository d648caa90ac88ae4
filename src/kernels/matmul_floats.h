#pragma once

// Weights of any code, widened to fp32, times fp32 activations: y = w * x + y, input after input.

#include "kernels/matmul_scaling.h"

namespace minnow::kernels::simd {
namespace {

/// The inputs of one cache line of activations.
inline constexpr int kRun = kCacheLineBytes / sizeof(float);
/// Calls of NextPiece::step() in each: enough for eight tiles of rows to fetch a piece of fp32.
inline constexpr int kStepsPerRun = 2;
/// The inputs that are decoded at a time: 24 KiB, which leaves the first-level cache room for `x`.
/// Zen is faster with a piece in the second level, since its own prefetcher then has long enough
/// runs of `x` to follow.
inline constexpr int kPieceDepth = ((kForZen ? 64 : 24) << 10) / (kTileVectors * sizeof(Floats));

/// Half a tile, where that is whole panels, for the end of a strip.
inline constexpr int kNarrowVectors =
    kTileVectors > kVectorsPerPanel ? kTileVectors / 2 : kTileVectors;

/// Float weights as they lie in the panels.
template <PanelCode kCode, int kVectors>
struct PackedFloats {
  static constexpr int kSize = kCode == PanelCode::kF32 ? 4 : 2;
  static constexpr int kInputBytes = kSize * kPanelColumns;
  TilePanels<kVectors> panels;

  PackedFloats(const Strip& strip, int panel, int64_t input)
      : panels(strip, panel, input * kInputBytes) {}

  [[nodiscard]] Floats weights(int vector) const {
    const std::byte* lanes = panels.lanes(vector, kSize);
    if constexpr (kCode == PanelCode::kF16) return load(reinterpret_cast<const uint16_t*>(lanes));
    if constexpr (kCode == PanelCode::kBf16) return from_bits(load_words(lanes) << 16);
    return read_as<Floats>(lanes);
  }
  void next_input() { panels.advance(kInputBytes); }
};

/// [inputs][kTileVectors].
struct DecodedFloats {
  const Floats* at;

  [[nodiscard]] Floats weights(int vector) const { return at[vector]; }
  void next_input() { at += kTileVectors; }
};

struct FloatRows {
  const float* data;
  int64_t stride;

  [[nodiscard]] FloatRows from(int64_t row, int64_t input) const {
    return {data + row * stride + input, stride};
  }
};

/// Adds `depth` inputs to a tile of `sums`. The last two arguments are for prefetching.
template <int kRows, int kVectors, typename Weights, typename EachRun, typename EachInput>
[[gnu::always_inline]] inline void add_inputs(Weights source, FloatRows x, int64_t depth,
                                              float* sums, const EachRun& each_run,
                                              const EachInput& each_input) {
  Floats totals[kRows][kVectors];
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v)
      totals[row][v] = load(sums + row * kStripColumns + v * kLanes);
  }
  const auto add_input = [&](int64_t k) __attribute__((always_inline)) {
    each_input(source);
    Floats weights[kVectors];
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v) weights[v] = in_register(source.weights(v));
    MINNOW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats input = splat(x.data[row * x.stride + k]);
      MINNOW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        totals[row][v] = mul_add(weights[v], input, totals[row][v]);
        if constexpr (kForZen) totals[row][v] = in_register(totals[row][v]);
      }
    }
    source.next_input();
  };
  int64_t k = 0;
  if constexpr (kForZen && kRows == kTileRows && __is_same(Weights, DecodedFloats)) {
    // Fewer instructions matter when another thread shares the core.
    for (; k + kRun <= depth; k += kRun) {
      each_run(k);
      MINNOW_UNROLL
      for (int i = 0; i < kRun; ++i) add_input(k + i);
    }
  }
  while (k < depth) {
    each_run(k);
    for (const int64_t end = least(k + kRun, depth); k < end; ++k) add_input(k);
  }
  MINNOW_UNROLL
  for (int row = 0; row < kRows; ++row) {
    MINNOW_UNROLL
    for (int v = 0; v < kVectors; ++v)
      store(sums + row * kStripColumns + v * kLanes, totals[row][v]);
  }
}

/// One run of inputs of a whole strip, for one tile of rows.
template <PanelCode kCode, int kRows>
[[gnu::noinline]] void add_packed_run(const Strip& strip, int64_t first, FloatRows x, float* sums) {
  constexpr int kVectors = kVectorsFor<kRows>;
  using Source = PackedFloats<kCode, kVectors>;
  const int64_t ahead = stream_ahead(strip, first * Source::kInputBytes, kReadAheadBytes);
  for (int panel = 0; panel < strip.panels; panel += TilePanels<kVectors>::kCount) {
    add_inputs<kRows, kVectors>(
        Source(strip, panel, first), x, least(kRun, strip.format->depth - first),
        sums + panel * kPanelColumns, [](int64_t /*input*/) {},
        [ahead](const Source& source) { source.panels.prefetch_all(ahead); });
  }
}

template <PanelCode kCode>
void multiply_packed_floats(const Strip& strip, FloatRows x, int64_t rows, float* sums) {
  for (int64_t first = 0; first < strip.format->depth; first += kRun) {
    for (int64_t row = 0; row < rows; row += kTileRows) {
      with_rows(rows - row, [&]<int kRows>() {
        add_packed_run<kCode, kRows>(strip, first, x.from(row, first), sums + row * kStripColumns);
      });
    }
  }
}

/// Decodes inputs [first, end) of a tile's panels.
template <PanelCode kCode>
void decode_floats(const Strip& strip, int panel, int64_t first, int64_t end, Floats* out) {
  PackedFloats<kCode, kTileVectors> source(strip, panel, first);
  for (int64_t k = first; k < end; ++k, source.next_input()) {
    MINNOW_UNROLL
    for (int v = 0; v < kTileVectors; ++v) *out++ = source.weights(v);
  }
}

/// The levels of the input `index` of a block, whose first line has a vector's lanes at `lines`.
template <PanelCode kCode>
[[gnu::always_inline]] inline Ints levels_of_input(const std::byte* lines, uint64_t index) {
  const auto line = [lines](uint64_t number) {
    return read_as<Unsigneds>(lines + number * kLineBytes);
  };
  if constexpr (kCode == PanelCode::kNibbles) {
    return Ints(line(index / 8) >> static_cast<uint32_t>(4 * (index % 8 ^ 1)) & 0x0FU);
  }
  const Unsigneds four = kCode == PanelCode::kBytes
                             ? line(index / 4)
                             : six_bit_levels(static_cast<int>(index / 4 % 4),
                                              [&](int i) { return line(index / 16 * 3 + i); });
  return Ints(four >> static_cast<uint32_t>(8 * (index % 4)) & 0xFFU);
}

template <PanelCode kCode>
void decode_levels(const Strip& strip, int panel, int64_t first, int64_t end, Floats* out) {
  const PanelFormat& format = *strip.format;
  for (int64_t block = first / format.block; first < end; ++block) {
    const int64_t run = format.header == HeaderCode::kFactors ? first / kFactorRun : 0;
    const int64_t position =
        format.lead_bytes + (block - run * format.run_blocks) * format.block_bytes;
    const TilePanels<kTileVectors> headers(strip, panel, run * format.run_bytes + position);
    Scaling scalings[kTileVectors];
    MINNOW_UNROLL
    for (int v = 0; v < kTileVectors; ++v)
      scalings[v] = read_scaling(format, headers, position, v, 0);
    const int64_t start = block * format.block;
    for (const int64_t stop = least(end, start + format.block); first < stop; ++first) {
      const auto index = static_cast<uint64_t>(first - start);
      MINNOW_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        const Ints levels =
            levels_of_input<kCode>(headers.lanes(v, 4) + format.header_bytes, index);
        *out++ =
            mul_add(__builtin_convertvector(levels, Floats), scalings[v].scale, scalings[v].offset);
      }
    }
  }
}

/// Uses the first kVectors of each input's decoded vectors.
template <int kRows, int kVectors>
[[gnu::noinline]] void add_decoded_floats(const Floats* decoded, FloatRows x, int64_t depth,
                                          NextPiece& next, float* sums) {
  MINNOW_UNROLL
  for (int row = kRows; row < 2 * kRows; ++row) {
    MINNOW_UNROLL
    for (int column = 0; column < kVectors * kLanes; column += kPanelColumns) {
      prefetch(sums, (row * kStripColumns + column) * sizeof(float));
    }
  }
  const auto read_ahead = [&](int64_t input) {
    if constexpr (!kForZen) {
      MINNOW_UNROLL
      for (int row = kRows; row < 2 * kRows; ++row) {
        prefetch(x.data, (row * x.stride + input) * sizeof(float));
      }
    }
    for (int i = 0; i < kStepsPerRun; ++i) next.step();
  };
  add_inputs<kRows, kVectors>(DecodedFloats{decoded}, x, depth, sums, read_ahead,
                              [](const DecodedFloats& /*source*/) {});
}

using DecodeFloats = void (*)(const Strip&, int panel, int64_t first, int64_t end, Floats* out);

inline DecodeFloats decoder_of(PanelCode code) {
  using enum PanelCode;
  switch (code) {
    case kNibbles: return decode_levels<kNibbles>;
    case kBytes: return decode_levels<kBytes>;
    case kSixBits: return decode_levels<kSixBits>;
    case kF16: return decode_floats<kF16>;
    case kBf16: return decode_floats<kBf16>;
    case kF32: break;
  }
  return decode_floats<kF32>;
}

inline void multiply_decoded_floats(const Strip& strip, FloatRows x, int64_t rows, float* sums) {
  const PanelFormat& format = *strip.format;
  const DecodeFloats decode = decoder_of(format.code);
  const int64_t pieces = (format.depth + kPieceDepth - 1) / kPieceDepth;
  const int64_t piece_depth = (format.depth + pieces - 1) / pieces;
  const int64_t piece_bytes = format.panel_bytes * piece_depth / format.depth;
  const int64_t runs = (rows + kTileRows - 1) / kTileRows * ((piece_depth + kRun - 1) / kRun);
  Floats decoded[kPieceDepth * kTileVectors];
  for (int64_t first = 0; first < format.depth; first += piece_depth) {
    const int64_t depth = least(piece_depth, format.depth - first);
    for (int panel = 0; panel < strip.panels; panel += TilePanels<kTileVectors>::kCount) {
      decode(strip, panel, first, first + depth, decoded);
      NextPiece next(strip, panel, first / piece_depth * piece_bytes, piece_bytes,
                     kStepsPerRun * runs);
      const bool narrow = (strip.panels - panel) * kVectorsPerPanel <= kNarrowVectors;
      for (int64_t row = 0; row < rows; row += kTileRows) {
        with_rows(rows - row, [&]<int kRows>() {
          const auto add = narrow ? add_decoded_floats<kRows, kNarrowVectors>
                                  : add_decoded_floats<kRows, kTileVectors>;
          add(decoded, x.from(row, first), depth, next,
              sums + row * kStripColumns + panel * kPanelColumns);
        });
      }
    }
  }
}

inline void multiply_floats(const Strip& strip, const float* x, int64_t rows, int64_t stride,
                            float* sums) {
  using enum PanelCode;
  const PanelFormat& format = *strip.format;
  clear_sums(sums, rows);
  if (format.depth == 0) return;
  if (format.block > 0 || rows > kFewRows) {
    multiply_decoded_floats(strip, {x, stride}, rows, sums);
    apply_units(strip, rows, sums);
    return;
  }
  const auto multiply = format.code == kF16    ? multiply_packed_floats<kF16>
                        : format.code == kBf16 ? multiply_packed_floats<kBf16>
                                               : multiply_packed_floats<kF32>;
  for_each_part(strip, sums,
                [&](const Strip& part, float* out) { multiply(part, {x, stride}, rows, out); });
}

inline void add_products(const float* a, const float* b, float* sums, int64_t count) {
  for_each_vector(count, [&](auto place) {
    place.write(sums, mul_add(place.read(a), place.read(b), place.read(sums)));
  });
}

}  // namespace
}  // namespace minnow::kernels::simd
