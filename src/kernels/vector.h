#pragma once

#include <cstdint>
#include <span>

#include "base/cpu_features.h"
#include "base/scalar_ops.h"

namespace minnow::kernels {

/// Loops over floats. An element's result does not depend on its place in the run or on `count`,
/// sums have one fixed order, and nothing past the end is touched. `out` may be an input.
struct VectorKernels {
  Isa isa;

  /// Any function; the common ones are vectorised.
  void (*unary)(UnaryFn fn, const float* x, float* out, int64_t count);

  /// Any function that takes floats, except comparisons. A stride is 1, or 0 to repeat a scalar.
  void (*binary)(BinaryFn fn, const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                 float* out, int64_t count);

  /// One row of op::Norm. `gain` and `bias` may be null.
  void (*norm)(const float* x, const float* gain, const float* bias, bool rms, float epsilon,
               float* out, int64_t count);

  void (*softmax)(const float* x, float* out, int64_t count);

  float (*sum)(const float* x, int64_t count);

  /// One row of op::Rope: `heads` runs of `size` floats, and `rotated` cosines and sines. Here
  /// `out` may not be `x`.
  void (*rope)(const float* x, const float* cos, const float* sin, int64_t heads, int64_t size,
               int64_t rotated, bool interleaved, float* out);
};

[[nodiscard]] std::span<const VectorKernels* const> vector_table();

}  // namespace minnow::kernels
