#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/cpu_features.h"

// Attention over pages of keys and values.
//
// Keys are cut into spans at fixed positions. A query's softmax over one span gives a partial
// result, and partial results are merged in ascending order. Every sum runs in one order, and a
// masked key adds an exact zero, so a query's result depends neither on the other queries of its
// tile nor on which thread took which span.

namespace minnow::kernels {

constexpr int64_t kPagePositions = 64;
constexpr int64_t kSpanPositions = 256;
constexpr int64_t kValueAlignment = 16;     // Values are padded with zeros to a multiple of this.
constexpr int64_t kValueStripColumns = 64;  // The last strip of values may be narrower.

enum class PageFormat : uint8_t { kF32, kF16, kI8 };

/// One head's part of a page: keys as [channel][position]; values as [strip][position][column];
/// then, for kI8, a float scale for each position's key and another for its value.
struct HeadLayout {
  HeadLayout(PageFormat page_format, int64_t key_channels, int64_t value_channels);

  PageFormat format;
  int64_t key_size;
  int64_t value_size;
  int64_t padded_value_size;
  int64_t element_bytes;
  int64_t values_offset;  // In bytes, as are the next two.
  int64_t scales_offset;
  int64_t bytes;         // A multiple of 64.
  int64_t partial_size;  // In floats.
};

// A query's partial result is its sum of values weighted by exp(score - peak), padded, and then:
constexpr int kPeakIndex = 0;    // Finite, even if no key was visible.
constexpr int kWeightIndex = 1;  // The sum of the weights.

// The scratch floats of `attend` are one panel, and a row of scores for each query.
constexpr int64_t kPanelDepth = 96;
constexpr int64_t kPanelSize = kPanelDepth * kPagePositions;
constexpr int64_t kScoreStride = kSpanPositions + 16;

/// One head's keys and values: `offset` bytes into each page.
struct HeadPages {
  const std::byte* const* pages;
  int64_t offset;
};

/// Where one head lies in each page of a span. A page may stand in for one that is not needed.
struct SpanPages {
  const std::byte* heads[kSpanPositions / kPagePositions];
};

/// What one query sees: the keys [begin, end), and optionally a number to add to each key's score.
struct Visibility {
  int64_t begin;
  int64_t end;
  const float* mask;
};

/// Queries that read the same head.
struct QueryTile {
  const float* queries;  // [count, key size], already multiplied by the scores' scale.
  const Visibility* visible;
  int64_t count;
  int64_t begin;  // The keys that any of them sees; all of these must have been stored.
  int64_t end;
  float cap;  // That of op::Attention.
};

struct AttentionKernels {
  Isa isa;

  /// Writes one position of a head's page. Returns false if a number is not finite or is too large
  /// for the format, except that kF32 takes anything.
  bool (*store)(const HeadLayout& layout, const float* key, const float* value, std::byte* head,
                int64_t slot);

  /// Writes each query's partial result for one span, which must overlap the tile's keys.
  /// Meanwhile it brings `next`, which this thread is likely to want afterwards, into the cache.
  void (*attend)(const HeadLayout& layout, const HeadPages& head, const QueryTile& tile,
                 int64_t span, const SpanPages& next, float* scratch, float* partials);

  /// The softmax of `attend` alone, for a caller that takes both products itself. It turns each
  /// query's row of `scores` into kSpanPositions weights, and writes its peak and their sum.
  void (*weigh)(const HeadLayout& layout, const QueryTile& tile, int64_t span, float* scores,
                float* partials);

  /// Adds `count` partial results to as many running ones.
  void (*merge)(const HeadLayout& layout, const float* partials, float* running, int64_t count);

  /// A query's output; zeros if it saw no key.
  void (*finish)(const HeadLayout& layout, const float* running, float* out);
};

[[nodiscard]] std::span<const AttentionKernels* const> attention_table();

/// The running result before any span. A `sink` is a logit that has weight but no value.
void start_partial(const HeadLayout& layout, const float* sink, float* running);

/// Copies out all that is stored for one position: layout.bytes / kPagePositions bytes.
void read_position(const HeadLayout& layout, const std::byte* head, int64_t slot, std::byte* out);

/// Zeroes all that is stored for the positions from `slot` on.
void clear_positions(const HeadLayout& layout, std::byte* head, int64_t slot);

}  // namespace minnow::kernels
