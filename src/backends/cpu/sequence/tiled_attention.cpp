#include "backends/cpu/sequence/tiled_attention.h"

#include <algorithm>

#include "backends/cpu/sequence/prefetch.h"
#include "base/checked.h"
#include "base/memory.h"
#include "kernels/table.h"

namespace minnow::cpu {
namespace {

using kernels::kPagePositions;
using kernels::kSpanPositions;

// Queries in a tile. The most keeps a tile's scores and results in the second-level cache.
constexpr int64_t kLeastTile = 24;
constexpr int64_t kMostTile = 96;
constexpr int64_t kTilesPerThread = 4;

// When threads share out spans: the most queries over all heads, and the partial results that may
// wait to be merged.
constexpr int64_t kMostSplitQueries = 512;
constexpr int64_t kWaitingPartials = 4096;

}  // namespace

struct TiledAttention::Workspace {
  kernels::Visibility* visible;
  float* kernel_scratch;
  float* partials;
  float* running;
  float* queries;
  std::byte* rounded;  // For ShortSpans.
};

TiledAttention::TiledAttention(const op::Attention& attention, const kernels::HeadLayout& layout,
                               int64_t heads, int64_t key_heads, Isa isa, bool may_round)
    : attention_(attention),
      layout_(layout),
      key_heads_(key_heads),
      group_(heads / key_heads),
      kernels_(kernels::choose(kernels::attention_table(), isa)),
      vector_(kernels::choose(kernels::vector_table(), isa)) {
  const kernels::MatmulKernels& matmul = kernels::choose(kernels::matmul_table(), isa);
  if (may_round && ShortSpans::suit(matmul, layout)) shorts_.emplace(matmul, kernels_, layout);
}

size_t TiledAttention::workspace_bytes() const {
  const int64_t per_query = kernels::kScoreStride + 2 * layout_.partial_size + layout_.key_size;
  static_assert(kMostTile * sizeof(kernels::Visibility) % kCacheLine == 0);
  static_assert(kMostTile * sizeof(float) % kCacheLine == 0);
  static_assert(kMostTile * ShortSpans::kRoundedBytes % kCacheLine == 0);
  return kMostTile * (sizeof(kernels::Visibility) + (shorts_ ? ShortSpans::kRoundedBytes : 0)) +
         (kernels::kPanelSize + kMostTile * per_query) * sizeof(float);
}

size_t TiledAttention::scratch_bytes(int threads) const {
  const int64_t shared = threads > 1 ? kMostSplitQueries + kWaitingPartials : 0;
  return threads * workspace_bytes() + shared * layout_.partial_size * sizeof(float);
}

TiledAttention::Workspace TiledAttention::workspace(std::byte* scratch, int thread) const {
  Workspace work{};
  work.visible = reinterpret_cast<kernels::Visibility*>(scratch + thread * workspace_bytes());
  work.kernel_scratch = reinterpret_cast<float*>(work.visible + kMostTile);
  work.partials = work.kernel_scratch + kernels::kPanelSize + kMostTile * kernels::kScoreStride;
  work.running = work.partials + kMostTile * layout_.partial_size;
  work.queries = work.running + kMostTile * layout_.partial_size;
  work.rounded = reinterpret_cast<std::byte*>(work.queries + kMostTile * layout_.key_size);
  return work;
}

void TiledAttention::store(const PagedHeads& heads, const float* keys, const float* values,
                           int64_t rows, int64_t first_position, ThreadPool& pool) const {
  const int64_t end = first_position + rows;
  const int64_t first_page = first_position / kPagePositions;
  const int64_t pages = ceil_div(end, kPagePositions) - first_page;
  pool.run(pages * heads.count, [&](int64_t task, int /*thread*/) {
    store_page(heads, keys, values, rows, first_position, first_page + task / heads.count,
               task % heads.count);
  });
}

void TiledAttention::store_page(const PagedHeads& heads, const float* keys, const float* values,
                                int64_t rows, int64_t first_position, int64_t page,
                                int64_t head) const {
  std::byte* target = heads.pages[page] + heads.offset + head * layout_.bytes;
  const int64_t origin = page * kPagePositions;
  const int64_t stop = std::min(first_position + rows, origin + kPagePositions);
  for (int64_t position = std::max(first_position, origin); position < stop; ++position) {
    const int64_t index = (position - first_position) * key_heads_ + heads.first + head;
    if (position + kRowsAhead < stop) {
      const int64_t later = index + kRowsAhead * key_heads_;
      prefetch(keys + later * layout_.key_size, layout_.key_size);
      prefetch(values + later * layout_.value_size, layout_.value_size);
    }
    if (!kernels_.store(layout_, keys + index * layout_.key_size,
                        values + index * layout_.value_size, target, position - origin)) {
      throw Error(ErrorCode::kNumeric, "a key or value at position {} is not finite{}", position,
                  layout_.format == kernels::PageFormat::kF16
                      ? ", or is above 65504, the most that an fp16 cache holds; try an fp32 cache"
                      : "");
    }
  }
}

int64_t TiledAttention::bytes_in_spans(const AttentionJob& job) const {
  // With less than a span there is little to gain. The number of rows must not decide, or a row's
  // result would depend on the others of its pass.
  if (!shorts_ || job.keys < kSpanPositions) return 0;
  // A span's values share their scales, so a hidden one would change the rows that cannot see it.
  if (job.mask != nullptr || job.causal_rows > 0) return 0;
  return span_offset(job, 1, 0);
}

int64_t TiledAttention::span_offset(const AttentionJob& job, int64_t head, int64_t span) const {
  return checked_mul(head * ceil_div(job.keys, kSpanPositions) + span, shorts_->span_bytes());
}

void TiledAttention::store_spans(const AttentionJob& job, const float* keys, const float* values,
                                 ThreadPool& pool, std::byte* scratch, std::byte* spans) const {
  static_assert(ShortSpans::kBlockFloats <= kMostTile * kernels::kScoreStride);
  const int64_t heads = job.heads.count;
  pool.run(ceil_div(job.keys, kSpanPositions) * heads, [&](int64_t task, int thread) {
    const int64_t first = task / heads * kSpanPositions;
    const int64_t index = first * key_heads_ + job.heads.first + task % heads;
    shorts_->store(keys + index * layout_.key_size, key_heads_ * layout_.key_size,
                   values + index * layout_.value_size, key_heads_ * layout_.value_size,
                   std::min(kSpanPositions, job.keys - first),
                   workspace(scratch, thread).kernel_scratch,
                   spans + span_offset(job, task % heads, task / heads));
  });
}

kernels::Visibility TiledAttention::visibility(const AttentionJob& job, int64_t row) const {
  const float* mask = job.mask == nullptr ? nullptr : job.mask + row * job.keys;
  if (row >= job.causal_rows) return {0, job.keys, mask};
  const int64_t next = job.first_position + row + 1;
  const int64_t window = attention_.rule.window;
  const int64_t end = row < job.rows - job.mutual_rows ? std::min(next, job.keys) : job.keys;
  return {window > 0 ? std::clamp<int64_t>(next - window, 0, end) : 0, end, mask};
}

int64_t TiledAttention::index_of(const AttentionJob& job, const Run& run, int64_t query) const {
  const int64_t at = run.first + query;
  return (at / group_ * key_heads_ + job.heads.first + run.head) * group_ + at % group_;
}

kernels::QueryTile TiledAttention::gather(const AttentionJob& job, const Run& run,
                                          const Workspace& work) const {
  kernels::QueryTile tile{work.queries, work.visible, run.count, job.keys, 0, attention_.cap};
  const int64_t size = layout_.key_size;
  for (int64_t query = 0; query < run.count; ++query) {
    if (query + kRowsAhead < run.count) {
      prefetch(job.queries + index_of(job, run, query + kRowsAhead) * size, size);
    }
    vector_.binary(BinaryFn::kMul, job.queries + index_of(job, run, query) * size, 1,
                   &attention_.scale, 0, work.queries + query * size, size);
    work.visible[query] = visibility(job, (run.first + query) / group_);
    tile.begin = std::min(tile.begin, work.visible[query].begin);
    tile.end = std::max(tile.end, work.visible[query].end);
  }
  return tile;
}

kernels::HeadPages TiledAttention::pages_of(const AttentionJob& job, const Run& run) const {
  return {job.heads.pages, job.heads.offset + run.head * layout_.bytes};
}

kernels::SpanPages TiledAttention::span_pages(const AttentionJob& job,
                                              const kernels::QueryTile& tile, int64_t head,
                                              int64_t span) const {
  kernels::SpanPages pages{};
  int64_t position = span * kSpanPositions;
  for (const std::byte*& address : pages.heads) {
    const int64_t page = std::clamp(position, tile.begin, tile.end - 1) / kPagePositions;
    address = job.heads.pages[page] + job.heads.offset + head * layout_.bytes;
    position += kPagePositions;
  }
  return pages;
}

void TiledAttention::start(const AttentionJob& job, const Run& run, float* running) const {
  const std::vector<float>& sinks = attention_.sinks;
  for (int64_t query = 0; query < run.count; ++query) {
    const float* sink = sinks.empty() ? nullptr : &sinks[index_of(job, run, query) % sinks.size()];
    kernels::start_partial(layout_, sink, running + query * layout_.partial_size);
  }
}

void TiledAttention::finish(const AttentionJob& job, const Run& run, const float* running) const {
  const int64_t size = layout_.value_size;
  for (int64_t query = 0; query < run.count; ++query) {
    if (query + kRowsAhead < run.count) {
      prefetch(job.out + index_of(job, run, query + kRowsAhead) * size, size);
    }
    kernels_.finish(layout_, running + query * layout_.partial_size,
                    job.out + index_of(job, run, query) * size);
  }
}

void TiledAttention::attend(const AttentionJob& job, ThreadPool& pool, std::byte* scratch) const {
  const int64_t queries = job.rows * group_;
  const bool few_queries = queries <= kMostTile && queries * job.heads.count <= kMostSplitQueries;
  // Sharing out spans relies on the last row seeing the last key, as it does in a conversation.
  const bool many_spans = job.keys > kSpanPositions && job.causal_rows >= job.rows &&
                          job.first_position + job.rows == job.keys;
  if (pool.size() > 1 && few_queries && many_spans) {
    attend_by_spans(job, pool, scratch);
  } else {
    attend_by_queries(job, pool, scratch);
  }
}

// A task is a tile of one head's queries against all their keys.
void TiledAttention::attend_by_queries(const AttentionJob& job, ThreadPool& pool,
                                       std::byte* scratch) const {
  const int64_t queries = job.rows * group_;
  const int64_t share = ceil_div(queries * job.heads.count, kTilesPerThread * pool.size());
  const int64_t size = std::min(round_up(share, kLeastTile), kMostTile);
  const int64_t tiles = ceil_div(queries, size);
  pool.run(tiles * job.heads.count, [&](int64_t task, int thread) {
    const int64_t first = task % tiles * size;
    const int64_t next_head = (task + 1) / tiles % job.heads.count;
    attend_run(job, {task / tiles, first, std::min(size, queries - first)}, next_head,
               workspace(scratch, thread));
  });
}

void TiledAttention::attend_run(const AttentionJob& job, const Run& run, int64_t next_head,
                                const Workspace& work) const {
  const kernels::QueryTile tile = gather(job, run, work);
  start(job, run, work.running);
  const int64_t spans = tile.begin < tile.end ? ceil_div(tile.end, kSpanPositions) : 0;
  const int64_t first_span = tile.begin / kSpanPositions;
  if (job.spans != nullptr) shorts_->round_queries(tile, work.rounded);
  for (int64_t span = first_span; span < spans; ++span) {
    if (job.spans != nullptr) {
      shorts_->attend(job.spans + span_offset(job, run.head, span), span,
                      std::min(kSpanPositions, job.keys - span * kSpanPositions), tile,
                      work.rounded, work.kernel_scratch, work.partials);
    } else {
      const kernels::SpanPages next = span + 1 < spans
                                          ? span_pages(job, tile, run.head, span + 1)
                                          : span_pages(job, tile, next_head, first_span);
      kernels_.attend(layout_, pages_of(job, run), tile, span, next, work.kernel_scratch,
                      work.partials);
    }
    kernels_.merge(layout_, work.partials, work.running, run.count);
  }
  finish(job, run, work.running);
}

void TiledAttention::attend_in_task(const AttentionJob& job, const float* keys, const float* values,
                                    std::byte* scratch, int thread) const {
  const int64_t queries = job.rows * group_;
  for (int64_t head = 0; head < job.heads.count; ++head) {
    for (int64_t page = 0; page < ceil_div(job.keys, kPagePositions); ++page) {
      store_page(job.heads, keys, values, job.keys, 0, page, head);
    }
    for (int64_t first = 0; first < queries; first += kMostTile) {
      attend_run(job, {head, first, std::min(kMostTile, queries - first)}, head,
                 workspace(scratch, thread));
    }
  }
}

// A task is all of one head's queries against one span, so the cache is read once, and even a
// single head keeps every thread busy. Spans go in waves, which bounds the memory for their
// results. A span's heads are consecutive tasks, since they are neighbours in each of its pages.
void TiledAttention::attend_by_spans(const AttentionJob& job, ThreadPool& pool,
                                     std::byte* scratch) const {
  const int64_t queries = job.rows * group_;
  const int64_t heads = job.heads.count;
  const int64_t run_floats = queries * layout_.partial_size;
  auto* running = reinterpret_cast<float*>(scratch + pool.size() * workspace_bytes());
  float* waiting = running + heads * run_floats;

  const int64_t first_span = visibility(job, 0).begin / kSpanPositions;
  const int64_t end_span = ceil_div(job.keys, kSpanPositions);
  const int64_t wave_spans = kWaitingPartials / (queries * heads);
  for (int64_t wave = first_span; wave < end_span; wave += wave_spans) {
    const int64_t spans = std::min(wave_spans, end_span - wave);
    pool.run(heads * spans, [&](int64_t task, int thread) {
      const Workspace work = workspace(scratch, thread);
      const Run run{task % heads, 0, queries};
      const kernels::QueryTile tile = gather(job, run, work);
      const kernels::SpanPages next =
          span_pages(job, tile, (task + 1) % heads, wave + (task + 1) / heads);
      kernels_.attend(layout_, pages_of(job, run), tile, wave + task / heads, next,
                      work.kernel_scratch, waiting + task * run_floats);
    });
    pool.run(heads, [&](int64_t head, int /*thread*/) {
      const Run run{head, 0, queries};
      float* total = running + head * run_floats;
      if (wave == first_span) start(job, run, total);
      for (int64_t span = 0; span < spans; ++span) {
        kernels_.merge(layout_, waiting + (span * heads + head) * run_floats, total, queries);
      }
      if (wave + spans == end_span) finish(job, run, total);
    });
  }
}

}  // namespace minnow::cpu
