#pragma once

// The three transforms of Winograd's F(4 x 4, 3 x 3), with channels in the lanes. The points are 0,
// +-kNear, +-kFar and infinity, which round less than the usual whole numbers.

#include "kernels/matmul_tiles.h"

namespace minnow::kernels::simd {
namespace {

inline constexpr float kNear = 0.625F;
inline constexpr float kFar = 1.5F;
inline constexpr float kNear2 = kNear * kNear;
inline constexpr float kFar2 = kFar * kFar;

template <int kCount>
struct Vectors {
  Floats at[kCount];
};

[[gnu::always_inline]] inline Floats add_scaled(Floats a, float factor, Floats b) {
  return mul_add(splat(factor), b, a);
}

[[gnu::always_inline]] inline Vectors<kWinogradInputs> transform_taps(const Vectors<3>& taps) {
  const auto& g = taps.at;
  constexpr float kNearScale = 1 / (2 * kNear2 * (kNear2 - kFar2));
  constexpr float kFarScale = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const Floats near = add_scaled(g[0], kNear2, g[2]) * kNearScale;
  const Floats far = add_scaled(g[0], kFar2, g[2]) * kFarScale;
  return {g[0] * (1 / (kNear2 * kFar2)),
          add_scaled(near, kNear * kNearScale, g[1]),
          add_scaled(near, -kNear * kNearScale, g[1]),
          add_scaled(far, kFar * kFarScale, g[1]),
          add_scaled(far, -kFar * kFarScale, g[1]),
          g[2]};
}

[[gnu::always_inline]] inline Vectors<kWinogradInputs> transform_pixels(
    const Vectors<kWinogradInputs>& pixels) {
  const auto& d = pixels.at;
  const Floats near_even = add_scaled(d[4], -kFar2, d[2]);
  const Floats near_odd = add_scaled(d[3], -kFar2, d[1]);
  const Floats far_even = add_scaled(d[4], -kNear2, d[2]);
  const Floats far_odd = add_scaled(d[3], -kNear2, d[1]);
  return {add_scaled(add_scaled(d[4], -kNear2 - kFar2, d[2]), kNear2 * kFar2, d[0]),
          add_scaled(near_even, kNear, near_odd),
          add_scaled(near_even, -kNear, near_odd),
          add_scaled(far_even, kFar, far_odd),
          add_scaled(far_even, -kFar, far_odd),
          add_scaled(add_scaled(d[5], -kNear2 - kFar2, d[3]), kNear2 * kFar2, d[1])};
}

[[gnu::always_inline]] inline Vectors<kWinogradOutputs> transform_sums(
    const Vectors<kWinogradInputs>& sums) {
  const auto& m = sums.at;
  const Floats near_even = m[1] + m[2];
  const Floats near_odd = m[1] - m[2];
  const Floats far_even = m[3] + m[4];
  const Floats far_odd = m[3] - m[4];
  return {m[0] + near_even + far_even, add_scaled(near_odd * kNear, kFar, far_odd),
          add_scaled(near_even * kNear2, kFar2, far_even),
          add_scaled(add_scaled(m[5], kNear * kNear2, near_odd), kFar * kFar2, far_odd)};
}

/// Applies `transform` to each row of a square and then to each column. `read(index)` and
/// `write(index, value)` count row by row.
template <int kFrom, int kTo, typename Read, typename Write>
[[gnu::always_inline]] inline void transform_square(
    Vectors<kTo> (*transform)(const Vectors<kFrom>&), const Read& read, const Write& write) {
  Vectors<kTo> rows[kFrom];
  Vectors<kFrom> line;
  MINNOW_UNROLL
  for (int y = 0; y < kFrom; ++y) {
    MINNOW_UNROLL
    for (int x = 0; x < kFrom; ++x) line.at[x] = read(y * kFrom + x);
    rows[y] = transform(line);
  }
  MINNOW_UNROLL
  for (int x = 0; x < kTo; ++x) {
    MINNOW_UNROLL
    for (int y = 0; y < kFrom; ++y) line.at[y] = rows[y].at[x];
    const Vectors<kTo> column = transform(line);
    MINNOW_UNROLL
    for (int y = 0; y < kTo; ++y) write(y * kTo + x, column.at[y]);
  }
}

/// There are more planes than the CPU follows streams, so each is asked for this far ahead.
inline constexpr int64_t kPlaneAheadBytes = 2 * kCacheLineBytes;

inline void store_in_plane(float* to, Floats value) {
  prefetch(to, kPlaneAheadBytes);
  store(to, value);
}

inline void winograd_filter(const float* panel, int64_t channels, float* planes, int64_t stride) {
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int lane = 0; lane < kPanelColumns; lane += kLanes) {
      const float* taps = panel + channel * 9 * kPanelColumns + lane;
      float* out = planes + channel * kPanelColumns + lane;
      transform_square(
          transform_taps, [&](int tap) { return load(taps + tap * kPanelColumns); },
          [&](int plane, Floats value) { store_in_plane(out + plane * stride, value); });
    }
  }
}

inline void winograd_input(const float* const* pixels, int64_t channels, float* planes,
                           int64_t stride) {
  for_each_vector(channels, [&](auto place) {
    transform_square(
        transform_pixels, [&](int pixel) { return place.read(pixels[pixel]); },
        [&](int plane, Floats value) {
          store_in_plane(planes + plane * stride + place.at, value);
        });
  });
}

inline void winograd_output(const float* planes, int64_t stride, const float* bias,
                            int64_t channels, float* const* pixels) {
  for_each_vector(channels, [&](auto place) {
    const Floats offset = place.read(bias);
    const auto read = [&](int plane) {
      const float* from = planes + plane * stride + place.at;
      prefetch(from, kPlaneAheadBytes);
      return load(from);
    };
    transform_square(transform_sums, read,
                     [&](int pixel, Floats value) { place.write(pixels[pixel], value + offset); });
  });
}

}  // namespace
}  // namespace minnow::kernels::simd
