#pragma once

#include <cstdint>
#include <span>

#include "base/cpu_features.h"

// The gated delta rule. The columns of a head's matrix S evolve independently, so S is stored as
// strips [key size][strip columns], each small enough to stay in the first-level cache.
//
// A row's update is applied only when the next row reads S. One sweep thus serves each row, and an
// update that is still pending can be dropped.

namespace minnow::kernels {

/// S = decay * S + key * change', for one strip.
struct DeltaUpdate {
  float decay;
  const float* key;
  const float* change;  // A whole strip's columns.
};

/// One row's inputs for one strip.
struct DeltaRow {
  const float* query;
  const float* key;
  const float* value;
  int64_t columns;  // Of `value` and of the output; the strip's other columns stay zero.
  float overlap;    // key . query
  float decay;
  float beta;
  bool cold;  // The strip is probably not in the cache yet.
};

struct DeltaKernels {
  Isa isa;
  int64_t strip_columns;

  /// out[c] = silu(the sum over t of filter[t * filter_stride + c] * rows[t][c]), for `count`
  /// channels c from `first`. They are written from out[0].
  void (*convolve)(const float* const* rows, const float* filter, int64_t filter_stride,
                   int64_t taps, int64_t first, int64_t count, float* out);

  /// Scales both to unit length if `normalise`, divides the query by sqrt(size), and returns their
  /// dot product.
  float (*scale_query_and_key)(float* query, float* key, int64_t size, bool normalise);

  /// `to` may be `from`.
  void (*update)(const DeltaUpdate& update, int64_t key_size, const float* from, float* to);

  /// Writes `from`, with the previous row's update applied exactly as by `update`, to `to`. Then
  /// gives this row's change and output. `to` may be `from`, and `change` may be previous.change.
  void (*step)(const DeltaUpdate& previous, const DeltaRow& row, int64_t key_size,
               const float* from, float* to, float* change, float* out);
};

[[nodiscard]] std::span<const DeltaKernels* const> delta_table();

}  // namespace minnow::kernels
