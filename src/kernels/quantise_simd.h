#pragma once

// QuantiseKernels for the instruction set that this file is being compiled for.

#include "kernels/quantise.h"
#include "kernels/simd.h"

namespace minnow::kernels::simd {
namespace {

static_assert(kBandRows % (2 * kLanes) == 0);

struct Grid {
  Floats low;
  Floats step;
};

struct Fit {
  Grid grid;
  Floats error;
};

inline Floats reciprocal_or_zero(Floats x) { return x > 0 ? 1.0F / x : Floats{}; }

inline Floats nearest_level(Floats position, Floats top) {
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves no bits for a fraction.
  return (smaller(larger(position, Floats{}), top) + kRounder) - kRounder;
}

// Rounds to `grid`, and then moves the grid to where those levels have the least error. The sums
// are of residuals, in steps: sums of the weights themselves would cancel at 8 bits.
inline Fit refit(const float* lines, const float* importance, int64_t count, float total,
                 Floats top, Grid grid) {
  const Floats per_step = reciprocal_or_zero(grid.step);
  Floats sum_q{};
  Floats sum_qq{};
  Floats sum_r{};
  Floats sum_qr{};
  Floats sum_rr{};
  for (int64_t i = 0; i < count; ++i) {
    const Floats position = (load(lines + i * kBandRows) - grid.low) * per_step;
    const Floats level = nearest_level(position, top);
    const Floats residual = position - level;
    const Floats weighted_level = level * importance[i];
    const Floats weighted_residual = residual * importance[i];
    sum_q += weighted_level;
    sum_r += weighted_residual;
    sum_qq = mul_add(weighted_level, level, sum_qq);
    sum_qr = mul_add(weighted_level, residual, sum_qr);
    sum_rr = mul_add(weighted_residual, residual, sum_rr);
  }
  const Floats spread = sum_qq * total - sum_q * sum_q;
  const Floats best_slope = (sum_qr * total - sum_q * sum_r) * reciprocal_or_zero(spread);
  const Floats slope = smaller(larger(best_slope, splat(-0.25F)), splat(0.25F));
  const Floats shift = (sum_r - slope * sum_q) / total;
  const Floats error = sum_rr - 2 * (slope * sum_qr + shift * sum_r) + slope * slope * sum_qq +
                       2 * slope * shift * sum_q + shift * shift * total;
  return {{grid.low + shift * grid.step, grid.step + slope * grid.step},
          error * grid.step * grid.step};
}

inline void keep_better(Fit& best, const Fit& other) {
  const Ints better = other.error < best.error;
  best.grid.low = better ? other.grid.low : best.grid.low;
  best.grid.step = better ? other.grid.step : best.grid.step;
  best.error = better ? other.error : best.error;
}

inline Grid search(const float* lines, const float* importance, int64_t count, float top) {
  // How far each end of a trial grid lies inside the weights' range, in steps.
  constexpr float kInsets[] = {-0.25F, 0.1F, 0.45F, 0.8F};
  Floats lowest = load(lines);
  Floats highest = lowest;
  Floats poison{};  // Not a number once any weight is not finite.
  float total = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Floats line = load(lines + i * kBandRows);
    lowest = smaller(lowest, line);
    highest = larger(highest, line);
    poison += line * 0.0F;
    total += importance[i];
  }
  const Floats step = (highest - lowest) / top;
  const auto trial = [&](Grid grid) {
    return refit(lines, importance, count, total, splat(top), grid);
  };
  Fit best = trial({lowest, step});
  for (const float below : kInsets) {
    for (const float above : kInsets) {
      keep_better(best, trial({lowest + step * below, step * ((top - below - above) / top)}));
    }
  }
  keep_better(best, trial(best.grid));
  return {best.grid.low + poison, best.grid.step};
}

inline void fit_grid(const float* lines, const float* importance, int64_t count, float top,
                     float* low, float* step) {
  for (int64_t lane = 0; lane < kBandRows; lane += kLanes) {
    const Grid grid = search(lines + lane, importance, count, top);
    store(low + lane, grid.low);
    store(step + lane, grid.step);
  }
}

inline void round_line(float* line, const float* carried, const float* low, const float* step,
                       float top, float* error) {
  for (int64_t lane = 0; lane < kBandRows; lane += kLanes) {
    const Floats above_low = load(line + lane) - load(low + lane);
    const Floats size = load(step + lane);
    const Floats level =
        nearest_level((above_low + load(carried + lane)) * reciprocal_or_zero(size), splat(top));
    store(line + lane, level);
    store(error + lane, above_low - level * size);
  }
}

inline void add_products(const float* lines, const float* factors, int64_t depth_stride,
                         int64_t line_stride, int64_t depth, float* out, int64_t out_stride) {
  for (int64_t lane = 0; lane < kBandRows; lane += 2 * kLanes) {
    Floats sums[kTileLines][2] = {};
    for (int64_t k = 0; k < depth; ++k) {
      const Floats left = load(lines + k * kBandRows + lane);
      const Floats right = load(lines + k * kBandRows + lane + kLanes);
      for (int64_t r = 0; r < kTileLines; ++r) {
        const Floats factor = splat(factors[k * depth_stride + r * line_stride]);
        sums[r][0] = mul_add(left, factor, sums[r][0]);
        sums[r][1] = mul_add(right, factor, sums[r][1]);
      }
    }
    for (int64_t r = 0; r < kTileLines; ++r) {
      float* line = out + r * out_stride + lane;
      store(line, load(line) + sums[r][0]);
      store(line + kLanes, load(line + kLanes) + sums[r][1]);
    }
  }
}

inline void add_scaled(const float* x, float factor, float* out, int64_t count) {
  for_each_vector(count, [&](auto place) {
    place.write(out, mul_add(place.read(x), splat(factor), place.read(out)));
  });
}

inline constexpr QuantiseKernels kQuantiseRow{kIsa, fit_grid, round_line, add_products, add_scaled};

}  // namespace
}  // namespace minnow::kernels::simd
