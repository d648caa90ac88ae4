#include "backends/cpu/sequence/short_spans.h"

#include <algorithm>

#include "base/checked.h"

// A span is the blocks of its keys, each [channels][positions], and then those of its values, each
// [positions][channels]. They lie in the order in which they are read.

namespace minnow::cpu {

using kernels::kShortBlockColumns;
using kernels::short_block_bytes;

static_assert(kernels::kSpanPositions == kernels::kShortPiece);

bool ShortSpans::suit(const kernels::MatmulKernels& matmul, const kernels::HeadLayout& layout) {
  return matmul.multiply_short_block != nullptr && layout.key_size <= kernels::kShortPiece &&
         layout.key_size % kernels::kShortRun == 0 && layout.value_size % kShortBlockColumns == 0;
}

int64_t ShortSpans::span_bytes() const {
  return kernels::kSpanPositions / kShortBlockColumns * short_block_bytes(layout_.key_size) +
         layout_.value_size / kShortBlockColumns * short_block_bytes(kernels::kSpanPositions);
}

void ShortSpans::store(const float* keys, int64_t key_stride, const float* values,
                       int64_t value_stride, int64_t count, float* block, std::byte* span) const {
  const int64_t size = layout_.key_size;
  for (int64_t first = 0; first < count; first += kShortBlockColumns) {
    const int64_t columns = std::min<int64_t>(kShortBlockColumns, count - first);
    if (columns < kShortBlockColumns) std::fill_n(block, size * kShortBlockColumns, 0.0F);
    for (int64_t column = 0; column < columns; ++column) {
      const float* key = keys + (first + column) * key_stride;
      for (int64_t i = 0; i < size; ++i) block[i * kShortBlockColumns + column] = key[i];
    }
    matmul_.round_short_block(block, size, span);
    span += short_block_bytes(size);
  }
  const int64_t depth = round_up(count, kernels::kShortRun);
  std::fill(block + count * kShortBlockColumns, block + depth * kShortBlockColumns, 0.0F);
  for (int64_t first = 0; first < layout_.value_size; first += kShortBlockColumns) {
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(values + i * value_stride + first, kShortBlockColumns,
                  block + i * kShortBlockColumns);
    }
    matmul_.round_short_block(block, depth, span);
    span += short_block_bytes(depth);
  }
}

void ShortSpans::round_queries(const kernels::QueryTile& tile, std::byte* rounded) const {
  matmul_.round_to_shorts(tile.queries, tile.count, layout_.key_size, layout_.key_size, rounded);
}

void ShortSpans::attend(const std::byte* span, int64_t index, int64_t count,
                        const kernels::QueryTile& tile, std::byte* rounded, float* scores,
                        float* partials) const {
  for (int64_t first = 0; first < count; first += kShortBlockColumns) {
    matmul_.multiply_short_block(span, layout_.key_size, rounded, tile.count, scores + first,
                                 kernels::kScoreStride);
    span += short_block_bytes(layout_.key_size);
  }
  attention_.weigh(layout_, tile, index, scores, partials);
  const int64_t depth = round_up(count, kernels::kShortRun);
  std::byte* weights = rounded + tile.count * kernels::kShortPieceBytes;
  matmul_.round_to_shorts(scores, tile.count, depth, kernels::kScoreStride, weights);
  for (int64_t first = 0; first < layout_.value_size; first += kShortBlockColumns) {
    matmul_.multiply_short_block(span, depth, weights, tile.count, partials + first,
                                 layout_.partial_size);
    span += short_block_bytes(depth);
  }
}

}  // namespace minnow::cpu
