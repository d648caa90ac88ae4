#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/attention.h"
#include "kernels/matmul.h"

namespace minnow::cpu {

/// Attention's two products in 16-bit integers, which x86 multiplies faster than floats. It stands
/// in for AttentionKernels::store and attend, and keeps a head's keys and values a span at a time.
class ShortSpans {
 public:
  /// Whether `matmul` can take heads of this size.
  [[nodiscard]] static bool suit(const kernels::MatmulKernels& matmul,
                                 const kernels::HeadLayout& layout);

  ShortSpans(const kernels::MatmulKernels& matmul, const kernels::AttentionKernels& attention,
             const kernels::HeadLayout& layout)
      : matmul_(matmul), attention_(attention), layout_(layout) {}

  [[nodiscard]] int64_t span_bytes() const;

  /// Rounds the first `count` positions of a span. One position's key and value are `key_stride`
  /// and `value_stride` floats from the next's. `block` has room for kBlockFloats.
  void store(const float* keys, int64_t key_stride, const float* values, int64_t value_stride,
             int64_t count, float* block, std::byte* span) const;
  static constexpr int64_t kBlockFloats = kernels::kShortPiece * kernels::kShortBlockColumns;

  /// What one query needs in a `rounded` buffer: room for itself, and for its weights.
  static constexpr int64_t kRoundedBytes = 2 * kernels::kShortPieceBytes;
  void round_queries(const kernels::QueryTile& tile, std::byte* rounded) const;

  /// Writes each query's partial result for span number `index`, which store() was given `count`
  /// positions of. `scores` has a row of kScoreStride for each query.
  void attend(const std::byte* span, int64_t index, int64_t count, const kernels::QueryTile& tile,
              std::byte* rounded, float* scores, float* partials) const;

 private:
  const kernels::MatmulKernels& matmul_;
  const kernels::AttentionKernels& attention_;
  kernels::HeadLayout layout_;
};

}  // namespace minnow::cpu
