#pragma once

#include "backends/gpu/steps/weights.h"
#include "runtime/backend.h"

// Launches of gemv and gemm, in the variants that the device has chosen.

namespace minnow::gpu {

/// What decides a product's kernel, apart from its number of rows.
struct ProductKind {
  const Packing& packing;
  int64_t depth;
  Precision precision;
};

constexpr int kMostGemvRows = 8;  // Of a work-group.

/// The rows of a work-group in a launch of this many: a power of two. `input` is a kInput constant.
[[nodiscard]] int gemv_tile_rows(Device& device, const ProductKind& kind, int input, int64_t rows);

/// A row's result does not depend on the other rows, or on their number.
void launch_gemv(LaunchList& list, const ProductKind& kind, int input, int tile_rows,
                 const GemvParameters& parameters, const Bound& buffers);

/// Likewise, but the result need not be gemv's to the last bit.
void launch_gemm(LaunchList& list, const ProductKind& kind, const ProductParameters& layer,
                 const Bound& buffers);

/// In fp32 at any precision. `batches` counts the matrices of a MatMul, or the groups of a
/// convolution.
void launch_float_gemm(LaunchList& list, int format, int source, int64_t batches,
                       const GemmParameters& parameters, const Bound& buffers);

}  // namespace minnow::gpu
