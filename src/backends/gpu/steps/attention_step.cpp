#include <algorithm>
#include <bit>

#include "backends/gpu/state.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kLeastLanes = 16;
constexpr int64_t kLongestWindow = 1 << 30;
// The most floats of queries that a work-group keeps, within the least shared memory of a device.
constexpr int64_t kMostStagedFloats = 3072;

// Consecutive pages of a sequence that lie in one buffer.
struct PageRun {
  int64_t first = 0;
  int64_t end = 0;
  BufferPtr buffer;
};

// The keys that some rows attend to.
struct Sequence {
  AttentionParameters where;
  int format = kCacheF32;
  int64_t first_position = 0;
  int64_t keys = 0;
  std::vector<PageRun> runs;
};

// As AttentionParameters::context_at describes.
template <typename PlaceOf>
void add_context(std::vector<uint32_t>& table, const Sequence& sequence, const PlaceOf& place_of) {
  table.push_back(Int(sequence.first_position).value);
  table.push_back(Int(sequence.keys).value);
  for (int64_t page = 0; page * kPagePositions < sequence.keys; ++page) {
    table.push_back(place_of(page));
  }
}

class AttentionStep {
 public:
  explicit AttentionStep(const StepSource& source)
      : attention_(*source.node.as<op::Attention>()),
        layout_(source.layout),
        sinks_(source.uploads.upload(attention_.sinks)),
        key_rope_(Folds::find(source.folds.keys, source.node)),
        query_rope_(Folds::find(source.folds.queries, source.node)) {
    if (query_rope_ != nullptr) rotate_queries_ = make_row_step(source.about(*query_rope_));
  }

  void operator()(const Call& call) const {
    if (attention_.cache < 0) return attend_without_cache(call);
    check_segment_rows(call.segments, call.input().extents[0]);
    const auto stages = [&](const Segment& segment) {
      return staged_quads(call, queries_for(call, segment.rows)) > 0;
    };
    if (rotate_queries_ && !std::ranges::all_of(call.segments, stages)) {
      rotate_queries_(call.about(*query_rope_));
    }
    int64_t first_row = 0;
    for (const Segment& segment : call.segments) {
      attend(call, sequence_of(call, segment, first_row), attention_.appends);
      first_row += segment.rows;
    }
  }

 private:
  [[nodiscard]] Sequence sequence_of(const Call& call, const Segment& segment,
                                     int64_t first_row) const {
    const size_t number = layout_.cache_numbers.at(attention_.cache);
    const GpuState& state = GpuState::of(segment);
    const std::span<const PagePtr> pages = state.pages();
    Sequence sequence{.where = {.cache = layout_.caches[number].shape,
                                .first_row = first_row,
                                .rows = segment.rows,
                                .causal_rows = segment.rows,
                                .mutual_rows = segment.mutual_rows},
                      .format = layout_.caches[number].format,
                      .first_position = state.length(),
                      .keys = state.length() + segment.rows};
    sequence.where.context_at = call.list.table_entry(&state, [&](std::vector<uint32_t>& table) {
      add_context(table, sequence, [&](int64_t page) { return pages[page]->place; });
    });
    for (int64_t page = 0; page * kPagePositions < sequence.keys; ++page) {
      const BufferPtr& buffer = pages[page]->slab->caches[number];
      if (sequence.runs.empty() || sequence.runs.back().buffer != buffer) {
        sequence.runs.push_back({page, page, buffer});
      }
      ++sequence.runs.back().end;
    }
    if (key_rope_ != nullptr) {
      sequence.where.rotation = {call.about(*key_rope_).input(1).last_extent(),
                                 key_rope_->as<op::Rope>()->interleaved};
    }
    return sequence;
  }

  // Keys and values are first laid out as an fp32 cache.
  void attend_without_cache(const Call& call) const {
    const Tensor& keys = call.input(1);
    const CacheLayout cache(kCacheF32, keys.extents[1], keys.extents[2], call.input(2).extents[2]);
    Sequence sequence{.where = {.cache = cache.shape, .rows = keys.extents[0]},
                      .keys = keys.extents[0]};
    sequence.runs = {{0, ceil_div(sequence.keys, kPagePositions),
                      call.list.scratch(cache.bytes(sequence.keys))}};
    AttentionParameters& where = sequence.where;
    where.context_at = std::ssize(call.list.table());
    add_context(call.list.table(), sequence, [](int64_t page) { return page; });
    append(call, sequence);
    where.rows = call.input().extents[0];
    const MaskRule& rule = attention_.rule;
    if (rule.causal) {
      where.causal_rows = rule.causal_rows ? call.evaluate(*rule.causal_rows) : where.rows;
    }
    attend(call, sequence, false);
  }

  // The inputs of kernels/common/append.kernel.
  [[nodiscard]] Bound appended(const Call& call) const {
    Bound buffers;
    buffers.inputs[4] = call.read(2);
    if (key_rope_ == nullptr) {
      buffers.inputs[1] = call.read(1);
    } else {
      for (size_t i = 0; i < 3; ++i) buffers.inputs[1 + i] = call.about(*key_rope_).read(i);
    }
    return buffers;
  }

  void append(const Call& call, const Sequence& sequence) const {
    AttentionParameters where = sequence.where;
    const CacheParameters& cache = where.cache;
    const int64_t quads = ceil_div(cache.key_size.value, 4) + ceil_div(cache.value_size.value, 4);
    Bound buffers = appended(call);
    for (const PageRun& run : sequence.runs) {
      if (run.end * kPagePositions <= sequence.first_position) continue;
      where.first_page = run.first;
      where.end_page = run.end;
      buffers.outputs[1] = run.buffer;
      call.list.launch({"cache_store", {sequence.format}},
                       ceil_div(quads * cache.heads.value * where.rows.value, kThreads), where,
                       buffers, kThreads * 4 * kElementWork);
    }
  }

  // Of a work-group. Decoding takes enough for all the heads that share a key, if it can.
  [[nodiscard]] int queries_for(const Call& call, int64_t rows) const {
    if (attention_.cache < 0 || rows > kMostDecodingRows) return kPrefillQueries;
    const int64_t group = call.input().extents[1] / call.input(1).extents[1];
    return group > 4 && 8 * call.input().last_extent() <= kMostStagedFloats ? 8 : 4;
  }

  [[nodiscard]] static int staged_quads(const Call& call, int queries) {
    const int64_t quads = ceil_div(call.input().last_extent(), 4);
    const bool fits = queries != kPrefillQueries && 4 * quads * queries <= kMostStagedFloats;
    return fits ? static_cast<int>(quads) : 0;
  }

  void attend(const Call& call, const Sequence& sequence, bool appends) const {
    AttentionParameters where = sequence.where;
    const CacheParameters& cache = where.cache;
    const int64_t rows = where.rows.value;
    const int64_t heads = call.input().extents[1];
    const int queries = queries_for(call, rows);
    const int staged = staged_quads(call, queries);
    const bool is_decoding = queries != kPrefillQueries;
    const int64_t quads = ceil_div(cache.value_size.value, 4);
    const auto lanes = static_cast<int>(
        std::clamp<uint64_t>(std::bit_ceil<uint64_t>(quads), kLeastLanes, kThreads));
    const int64_t head_groups =
        ceil_div(rows * heads / cache.heads.value, queries) * ceil_div(quads, lanes);
    // A work-group may append only to a page that no other reads.
    const bool appends_itself = appends && rows == 1 && head_groups == 1;
    if (appends && !appends_itself) append(call, sequence);

    const int64_t shares =
        is_decoding ? std::min<int64_t>(sequence.runs.back().end, kMostShares) : 1;
    const bool rotates = query_rope_ != nullptr && staged > 0;
    const bool has_mask = call.node.inputs.size() > 3;
    where.query_heads = heads;
    where.window = std::min<int64_t>(attention_.rule.window, kLongestWindow);
    where.has_mask = has_mask;
    where.has_sinks = sinks_ != nullptr;
    where.scale = attention_.scale;
    where.cap = attention_.cap;
    where.shares = shares;
    where.rotates_queries = rotates;
    // Rounding up spares an allocation for most new pages.
    const int64_t shares_bytes = std::bit_ceil<uint64_t>(shares) * rows * heads *
                                 (kShareHeader + cache.value_size.value) * sizeof(float);
    const int source = cache.key_size.value % 4 == 0 ? kRowsAligned : kRowsRagged;

    BufferPtr carried = sinks_;
    for (size_t i = 0; i < sequence.runs.size(); ++i) {
      const PageRun& run = sequence.runs[i];
      const bool is_last = i + 1 == sequence.runs.size();
      const bool stores = appends_itself && is_last;
      where.first_page = run.first;
      where.end_page = run.end;
      where.resumes = i > 0;
      where.suspends = is_decoding || !is_last;
      Bound buffers = stores || rotates ? appended(call) : Bound();
      buffers.inputs[0] = rotates ? call.about(*query_rope_).read() : call.read();
      (stores ? buffers.outputs[1] : buffers.inputs[1]) = run.buffer;
      if (has_mask) buffers.inputs[2] = call.read(3);
      buffers.inputs[5] = carried;
      carried = where.suspends.value != 0 ? call.list.scratch(shares_bytes, i % 2) : call.write();
      buffers.outputs[0] = carried;
      const int64_t keys = ceil_div(run.end - run.first, shares) * kPagePositions;
      call.list.launch({"attention", {sequence.format, source, queries, lanes, staged, stores}},
                       head_groups * cache.heads.value * shares, where, buffers,
                       queries * keys * (cache.key_size.value + 4 * lanes));
    }
    if (!is_decoding) return;
    call.list.launch({"attention_merge"}, rows * heads * ceil_div(cache.value_size.value, kThreads),
                     where, {{carried}, {call.write()}}, kThreads * shares * kElementWork);
  }

  const op::Attention& attention_;
  const StateLayout& layout_;
  BufferPtr sinks_;
  const Node* key_rope_;  // These two are null unless they are folded.
  const Node* query_rope_;
  Step rotate_queries_;  // For segments whose attention does not.
};

}  // namespace

Step make_attention_step(const StepSource& source) {
  if (source.node.as<op::Attention>() == nullptr) return nullptr;
  return AttentionStep(source);
}

}  // namespace minnow::gpu
