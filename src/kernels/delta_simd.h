#pragma once

// The source of every row of delta_table().

#include "kernels/delta.h"
#include "kernels/simd_math.h"

namespace minnow::kernels::simd {
namespace {

/// Two vectors give four independent sums, which is enough to keep the multipliers busy.
inline constexpr int kStripVectors = 2;
inline constexpr int64_t kDeltaColumns = kStripVectors * kLanes;

[[gnu::flatten]] inline void convolve(const float* const* rows, const float* filter,
                                      int64_t filter_stride, int64_t taps, int64_t first,
                                      int64_t count, float* out) {
  for_each_vector(count, [&](auto place) {
    Floats sum{};
    for (int64_t tap = 0; tap < taps; ++tap) {
      sum = mul_add(place.read(filter + tap * filter_stride + first), place.read(rows[tap] + first),
                    sum);
    }
    place.write(out, silu(sum));
  });
}

inline float dot(const float* a, const float* b, int64_t size) {
  return sum_over(size, [&](auto place) { return place.read(a) * place.read(b); });
}

inline float scale_query_and_key(float* query, float* key, int64_t size, bool normalise) {
  constexpr float kEpsilon = 1e-6F;
  const auto unit = [&](const float* x) {
    return normalise ? 1 / __builtin_sqrtf(dot(x, x, size) + kEpsilon) : 1;
  };
  const float query_scale = unit(query) / __builtin_sqrtf(static_cast<float>(size));
  const float key_scale = unit(key);
  for_each_vector(size, [&](auto place) {
    place.write(query, place.read(query) * query_scale);
    place.write(key, place.read(key) * key_scale);
  });
  return dot(query, key, size);
}

/// Applies an update, and shows `visit` each new vector with its row and its place in the row.
template <bool kCold, typename Visit>
[[gnu::always_inline]] inline void sweep(const DeltaUpdate& update, int64_t key_size,
                                         const float* from, float* to, Visit visit) {
  constexpr int64_t kFloatsAhead = 512;
  const Floats decay = splat(update.decay);
  const float* key = update.key;
  Floats change[kStripVectors];
  for (int v = 0; v < kStripVectors; ++v) change[v] = load(update.change + v * kLanes);
#pragma GCC unroll 2
  for (int64_t row = 0; row < key_size; ++row, from += kDeltaColumns, to += kDeltaColumns) {
    for (int at = 0; kCold && at < kDeltaColumns; at += 16)
      __builtin_prefetch(from + kFloatsAhead + at);
    const Floats factor = splat(key[row]);
    Floats updated[kStripVectors];
    for (int v = 0; v < kStripVectors; ++v) {
      updated[v] = mul_add(factor, change[v], decay * load(from + v * kLanes));
      visit(row, v, updated[v]);
    }
    for (int v = 0; v < kStripVectors; ++v) store(to + v * kLanes, updated[v]);
  }
}

inline void update_strip(const DeltaUpdate& update, int64_t key_size, const float* from,
                         float* to) {
  sweep<true>(update, key_size, from, to, [](int64_t /*row*/, int /*v*/, Floats /*updated*/) {});
}

inline void step_strip(const DeltaUpdate& previous, const DeltaRow& row, int64_t key_size,
                       const float* from, float* to, float* change, float* out) {
  const float* key = row.key;
  const float* query = row.query;
  Floats along_key[kStripVectors] = {};
  Floats along_query[kStripVectors] = {};
  const auto project = [&](int64_t channel, int v, Floats updated) {
    along_key[v] = mul_add(splat(key[channel]), updated, along_key[v]);
    along_query[v] = mul_add(splat(query[channel]), updated, along_query[v]);
  };
  // Stores retire in order, so a miss on the output would hold up the whole of the next sweep.
  for (int64_t at = 0; at < row.columns; at += 16) __builtin_prefetch(out + at, 1);
  if (row.cold) {
    sweep<true>(previous, key_size, from, to, project);
  } else {
    sweep<false>(previous, key_size, from, to, project);
  }
#pragma GCC unroll 2
  for (int v = 0; v < kStripVectors; ++v) {
    const int64_t at = least(v * kLanes, row.columns);
    const Tail place{at, least(kLanes, row.columns - at)};
    const Floats difference = row.beta * (place.read(row.value) - row.decay * along_key[v]);
    store(change + v * kLanes, difference);
    place.write(out, row.decay * along_query[v] + row.overlap * difference);
  }
}

inline constexpr DeltaKernels kDeltaRow{kIsa,         kDeltaColumns, convolve, scale_query_and_key,
                                        update_strip, step_strip};

}  // namespace
}  // namespace minnow::kernels::simd
