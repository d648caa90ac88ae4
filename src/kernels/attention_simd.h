#pragma once

// The source of every row of attention_table().

#include "kernels/attention.h"
#include "kernels/attention_panel.h"
#include "kernels/simd_math.h"

namespace minnow::kernels::simd {
namespace {

// ---- Storing

/// The largest magnitude; infinity if any is NaN.
inline float largest_magnitude(const float* x, int64_t count) {
  Floats largest{};
  for_each_vector(count, [&](auto place) {
    largest = larger(smaller(magnitude(place.read(x)), splat(kInfinity)), largest);
  });
  return largest_lane(largest);
}

/// Turns one key or value into a page's elements.
template <typename Element>
class Encoder {
 public:
  Encoder(const float* x, int64_t count)
      : x_(x), count_(count), largest_(sizeof(Element) == 4 ? 0 : largest_magnitude(x, count)) {}

  [[nodiscard]] bool fits() const {
    return largest_ <= (sizeof(Element) == 2 ? 65504 : __FLT_MAX__);
  }
  [[nodiscard]] float scale() const { return largest_ / 127; }

  /// The kLanes elements from `at`, which are zero past the end.
  void encode(int64_t at, Element* out) const {
    const Floats x = at < count_ ? load_first(x_ + at, least(kLanes, count_ - at)) : Floats{};
    if constexpr (sizeof(Element) == 1) {
      using Levels = int8_t __attribute__((vector_size(kLanes)));
      const float inverse = scale() >= __FLT_MIN__ ? 1 / scale() : 0;
      const Ints rounded = __builtin_convertvector((x * inverse + kRounder) - kRounder, Ints);
      const Levels levels = __builtin_convertvector(rounded, Levels);
      __builtin_memcpy(out, &levels, sizeof levels);
    } else {
      store(out, x);
    }
  }

 private:
  const float* x_;
  int64_t count_;
  float largest_;
};

template <typename Element>
bool store_as(const HeadLayout& layout, const float* key_floats, const float* value_floats,
              std::byte* head, int64_t slot) {
  const Encoder<Element> key(key_floats, layout.key_size);
  const Encoder<Element> value(value_floats, layout.value_size);
  if (!key.fits() || !value.fits()) return false;

  Element* keys = reinterpret_cast<Element*>(head) + slot;
  // Each channel is in another cache line, and loads overlap their misses better than stores do.
  for (int64_t i = 0; i < layout.key_size; ++i) __builtin_prefetch(keys + i * kPagePositions, 1);
  for (int64_t at = 0; at < layout.key_size; at += kLanes) {
    Element encoded[kLanes];
    key.encode(at, encoded);
    const int64_t count = least(kLanes, layout.key_size - at);
    for (int64_t i = 0; i < count; ++i) keys[(at + i) * kPagePositions] = encoded[i];
  }
  auto* values = reinterpret_cast<Element*>(head + layout.values_offset);
  for (int64_t column = 0; column < layout.padded_value_size; column += kValueStripColumns) {
    const int64_t width = least(kValueStripColumns, layout.padded_value_size - column);
    Element* row = values + column * kPagePositions + slot * width;
    for (int64_t at = 0; at < width; at += kLanes) value.encode(column + at, row + at);
  }
  if constexpr (sizeof(Element) == 1) {
    auto* scales = reinterpret_cast<float*>(head + layout.scales_offset);
    scales[slot] = key.scale();
    scales[kPagePositions + slot] = value.scale();
  }
  return true;
}

inline bool store_position(const HeadLayout& layout, const float* key, const float* value,
                           std::byte* head, int64_t slot) {
  switch (layout.format) {
    case PageFormat::kF16: return store_as<uint16_t>(layout, key, value, head, slot);
    case PageFormat::kI8: return store_as<int8_t>(layout, key, value, head, slot);
    default: return store_as<float>(layout, key, value, head, slot);
  }
}

// ---- Attending

/// One tile of queries against one span. Positions here count from the span's start.
template <typename Element>
class SpanAttention {
 public:
  SpanAttention(const HeadLayout& layout, const HeadPages& head, const QueryTile& tile,
                int64_t span, const SpanPages& next, float* widened, float* scores, float* partials)
      : layout_(layout),
        head_(head),
        tile_(tile),
        origin_(span * kSpanPositions),
        begin_(most(tile.begin - origin_, 0)),
        end_(least(tile.end - origin_, kSpanPositions)),
        scored_begin_(begin_ / kPagePositions * kPagePositions),
        scored_end_((end_ + 15) / 16 * 16),
        widened_(widened),
        scores_(scores),
        partials_(partials),
        ahead_{&next, pace()} {}

  void run() {
    for (int64_t at = scored_begin_; at < end_; at += kPagePositions) score_page(at);
    weigh();
    for (int64_t at = scored_begin_; at < end_; at += kPagePositions) add_page_values(at);
  }

  void weigh() const {
    // A row's peak is found one row early, so that its latency hides behind the exponentials.
    float peak = mask_scores(0);
    for (int64_t query = 0; query < tile_.count; ++query) {
      const float next_peak = query + 1 < tile_.count ? mask_scores(query + 1) : 0;
      weigh_scores(query, peak);
      peak = next_peak;
    }
  }

  /// Gives no weight to the positions that weigh() leaves alone.
  void clear_unscored() const {
    for (float* row = scores_; row != scores_ + tile_.count * kScoreStride; row += kScoreStride) {
      for (int64_t at = 0; at < scored_begin_; at += kLanes) store(row + at, Floats{});
      for (int64_t at = scored_end_; at < kSpanPositions; at += kLanes) store(row + at, Floats{});
    }
  }

 private:
  static constexpr bool kScaled = sizeof(Element) == 1;

  [[nodiscard]] const std::byte* page(int64_t position) const {
    return head_.pages[(origin_ + position) / kPagePositions] + head_.offset;
  }

  [[nodiscard]] uintptr_t address(int64_t position, int64_t offset) const {
    return reinterpret_cast<uintptr_t>(page(position) + offset);
  }

  /// Of keys if `part` is 0, of values if it is 1.
  [[nodiscard]] Floats load_scales(int64_t position, int part) const {
    const auto* scales = reinterpret_cast<const float*>(page(position) + layout_.scales_offset);
    return load(scales + part * kPagePositions + position % kPagePositions);
  }

  /// So that the next span has been fetched just when this one has been multiplied.
  [[nodiscard]] int64_t pace() const {
    const int64_t pages = (end_ - scored_begin_ + kPagePositions - 1) / kPagePositions;
    const int64_t elements =
        pages * kPagePositions * (layout_.key_size + layout_.padded_value_size);
    return (layout_.bytes << SpanAhead::kFractionBits) / elements;
  }

  void multiply(const PanelProduct& product, const Element* panel, uintptr_t next_panel) {
    if (waits_for_memory(product.rows))
      return multiply_rows(product, panel, 0, product.rows, ahead_);
    multiply_panel(product, panel, next_panel, widened_);
  }

  void score_page(int64_t at) {
    const auto* keys = reinterpret_cast<const Element*>(page(at));
    const uintptr_t next = at + kPagePositions < end_
                               ? address(at + kPagePositions, 0)
                               : address(scored_begin_, layout_.values_offset);
    for (int64_t offset = layout_.scales_offset; offset < layout_.bytes; offset += 64) {
      __builtin_prefetch(page(at) + offset);
    }
    const int64_t size = layout_.key_size;
    const int64_t panels = (size + kPanelDepth - 1) / kPanelDepth;
    const int64_t depth = (size + panels - 1) / panels;
    for (int64_t channel = 0; channel < size; channel += depth) {
      const PanelProduct product{.left = tile_.queries + channel,
                                 .left_stride = size,
                                 .out = scores_ + at,
                                 .out_stride = kScoreStride,
                                 .rows = tile_.count,
                                 .depth = least(depth, size - channel),
                                 .columns = least(kPagePositions, scored_end_ - at),
                                 .panel_stride = kPagePositions,
                                 .accumulate = channel > 0};
      const int64_t first = channel * kPagePositions;
      multiply(product, keys + first, next + first * sizeof(Element));
    }
  }

  /// Completes a query's scores and returns their peak. The score of a slot that was never written
  /// is replaced here, like that of any other key that the query does not see.
  [[nodiscard]] float mask_scores(int64_t query) const {
    float* scores = scores_ + query * kScoreStride;
    const Visibility& visible = tile_.visible[query];
    const int64_t begin = least(most(visible.begin - origin_, begin_), end_);
    const int64_t end = least(most(visible.end - origin_, begin), end_);
    if constexpr (kScaled) {
      for (int64_t at = scored_begin_; at < scored_end_; at += kLanes) {
        store(scores + at, load(scores + at) * load_scales(at, 0));
      }
    }
    if (tile_.cap > 0) {
      for (int64_t at = scored_begin_; at < scored_end_; at += kLanes) {
        store(scores + at, tile_.cap * tanh(load(scores + at) / tile_.cap));
      }
    }
    if (visible.mask != nullptr) {
      const float* mask = visible.mask + origin_ + begin;
      float* seen = scores + begin;
      for_each_vector(end - begin,
                      [&](auto place) { place.write(seen, place.read(seen) + place.read(mask)); });
    }
    const bool sees_all = begin == scored_begin_ && end == scored_end_;
    Floats peaks = splat(-__FLT_MAX__);
    for (int64_t at = scored_begin_, stop = scored_end_; at < stop; at += kLanes) {
      Floats score = load(scores + at);
      if (!sees_all) {
        const Ints lane = lane_numbers();
        score = lane < static_cast<int32_t>(begin - at) ? splat(-kInfinity) : score;
        score = keep_first(score, end - at, -kInfinity);
        store(scores + at, score);
      }
      peaks = larger(score, peaks);
    }
    return largest_lane(peaks);
  }

  void weigh_scores(int64_t query, float peak) const {
    float* scores = scores_ + query * kScoreStride;
    Floats sums{};
    for (int64_t at = scored_begin_, stop = scored_end_; at < stop; at += kLanes) {
      const Floats weights = exp_of_negative(load(scores + at) - peak);
      sums += weights;
      store(scores + at, kScaled ? weights * load_scales(at, 1) : weights);
    }
    float* totals = partials_ + query * layout_.partial_size + layout_.padded_value_size;
    totals[kPeakIndex] = peak;
    totals[kWeightIndex] = sum_lanes(sums);
  }

  void add_page_values(int64_t at) {
    const auto* values = reinterpret_cast<const Element*>(page(at) + layout_.values_offset);
    const int64_t following = at + kPagePositions;
    // After the span's last values come the next span's first keys.
    const uintptr_t next = following < end_ ? address(following, layout_.values_offset)
                                            : reinterpret_cast<uintptr_t>(ahead_.pages->heads[0]);
    const int64_t first = most(begin_, at);
    for (int64_t column = 0; column < layout_.padded_value_size; column += kValueStripColumns) {
      const int64_t width = least(kValueStripColumns, layout_.padded_value_size - column);
      const PanelProduct product{.left = scores_ + first,
                                 .left_stride = kScoreStride,
                                 .out = partials_ + column,
                                 .out_stride = layout_.partial_size,
                                 .rows = tile_.count,
                                 .depth = least(following, end_) - first,
                                 .columns = width,
                                 .panel_stride = width,
                                 .accumulate = at > scored_begin_};
      const int64_t strip = column * kPagePositions;
      multiply(product, values + strip + (first - at) * width, next + strip * sizeof(Element));
    }
  }

  const HeadLayout& layout_;
  const HeadPages& head_;
  const QueryTile& tile_;
  int64_t origin_;
  int64_t begin_;  // The keys that the tile sees.
  int64_t end_;
  int64_t scored_begin_;  // The same, widened to what the product computes.
  int64_t scored_end_;
  float* widened_;
  float* scores_;
  float* partials_;
  SpanAhead ahead_;
};

inline void attend(const HeadLayout& layout, const HeadPages& head, const QueryTile& tile,
                   int64_t span, const SpanPages& next, float* scratch, float* partials) {
  float* scores = scratch + kPanelSize;
  switch (layout.format) {
    case PageFormat::kF16:
      return SpanAttention<uint16_t>(layout, head, tile, span, next, scratch, scores, partials)
          .run();
    case PageFormat::kI8:
      return SpanAttention<int8_t>(layout, head, tile, span, next, scratch, scores, partials).run();
    default:
      return SpanAttention<float>(layout, head, tile, span, next, scratch, scores, partials).run();
  }
}

inline void weigh(const HeadLayout& layout, const QueryTile& tile, int64_t span, float* scores,
                  float* partials) {
  const HeadPages no_head{};
  const SpanPages no_next{};
  const SpanAttention<float> attention(layout, no_head, tile, span, no_next, nullptr, scores,
                                       partials);
  attention.weigh();
  attention.clear_unscored();
}

inline void merge(const HeadLayout& layout, const float* partials, float* running, int64_t count) {
  const int64_t size = layout.padded_value_size;
  for (; count > 0; --count, partials += layout.partial_size, running += layout.partial_size) {
    // Whichever has the lower peak shrinks.
    const float rise = partials[size + kPeakIndex] - running[size + kPeakIndex];
    const Floats shrink = exp_of_negative(-magnitude(splat(rise)));
    const Ints rises = splat(rise) > 0.0F;
    const Floats old_factor = rises ? shrink : splat(1);
    const Floats new_factor = rises ? splat(1) : shrink;
    for (int64_t at = 0; at < size; at += kLanes) {
      store(running + at,
            mul_add(load(partials + at), new_factor, load(running + at) * old_factor));
    }
    float& peak = running[size + kPeakIndex];
    float& weight = running[size + kWeightIndex];
    peak = partials[size + kPeakIndex] > peak ? partials[size + kPeakIndex] : peak;
    weight = weight * old_factor[0] + partials[size + kWeightIndex] * new_factor[0];
  }
}

inline void finish(const HeadLayout& layout, const float* running, float* out) {
  const float weight = running[layout.padded_value_size + kWeightIndex];
  const float scale = weight == 0 ? 0 : 1 / weight;
  for_each_vector(layout.value_size,
                  [&](auto place) { place.write(out, place.read(running) * scale); });
}

inline constexpr AttentionKernels kAttentionRow{kIsa, store_position, attend, weigh, merge, finish};

}  // namespace
}  // namespace minnow::kernels::simd
