#pragma once

#include <cstdint>
#include <span>

#include "base/cpu_features.h"

namespace minnow::kernels {

/// The quantiser works on this many rows of a matrix at once, transposed: a *line* is one column's
/// kBandRows floats, so that every lane does the same thing to a different row.
constexpr int64_t kBandRows = 32;
/// The lines that add_products() updates at once.
constexpr int64_t kTileLines = 4;

/// The converter's loops. A grid is two lines, `low` and `step`: level q, from 0 to `top`, stands
/// for low + q * step.
struct QuantiseKernels {
  Isa isa;

  /// Searches for the grid that gives `count` lines the least squared error, each line weighted by
  /// its `importance`, which is positive. A lane that holds a weight that is not finite gets a
  /// `low` that is not.
  void (*fit_grid)(const float* lines, const float* importance, int64_t count, float top,
                   float* low, float* step);

  /// Replaces one line by the levels nearest to line + carried; `error` gets line - their values.
  void (*round_line)(float* line, const float* carried, const float* low, const float* step,
                     float top, float* error);

  /// For each r < kTileLines, adds to the line at out + r * out_stride the sum over k < depth of
  /// lines[k] * factors[k * depth_stride + r * line_stride].
  void (*add_products)(const float* lines, const float* factors, int64_t depth_stride,
                       int64_t line_stride, int64_t depth, float* out, int64_t out_stride);

  /// out += factor * x.
  void (*add_scaled)(const float* x, float factor, float* out, int64_t count);
};

[[nodiscard]] std::span<const QuantiseKernels* const> quantise_table();

}  // namespace minnow::kernels
