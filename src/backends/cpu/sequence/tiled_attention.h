#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backends/cpu/sequence/short_spans.h"
#include "base/thread_pool.h"
#include "graph/ops.h"
#include "kernels/attention.h"
#include "kernels/vector.h"

namespace minnow::cpu {

/// Where some of an op's key heads are stored.
struct PagedHeads {
  std::byte* const* pages = nullptr;
  int64_t offset = 0;  // Of the first of them in each page, in bytes.
  int64_t first = 0;
  int64_t count = 0;
};

/// The queries of one sequence. Only the query heads that belong to `heads` are computed.
struct AttentionJob {
  PagedHeads heads;
  const float* queries = nullptr;
  float* out = nullptr;
  int64_t rows = 0;
  int64_t first_position = 0;  // Of row 0.
  int64_t keys = 0;
  int64_t causal_rows = 0;  // The rows before this one obey the causal rule and its window.
  int64_t mutual_rows = 0;  // The last so many keep the window, but see every later key.
  const float* mask = nullptr;
  const std::byte* spans = nullptr;  // If set, store_spans() has put the heads here, not in pages.
};

/// Shares the work of one Attention op between threads. The result is the same however it does so.
class TiledAttention {
 public:
  /// `attention` must outlive this. It may use ShortSpans only if `may_round`.
  TiledAttention(const op::Attention& attention, const kernels::HeadLayout& layout, int64_t heads,
                 int64_t key_heads, Isa isa, bool may_round = false);

  [[nodiscard]] const kernels::HeadLayout& layout() const { return layout_; }
  [[nodiscard]] int64_t key_heads() const { return key_heads_; }
  /// It does not depend on the job, so a growing conversation never makes scratch memory grow.
  [[nodiscard]] size_t scratch_bytes(int threads) const;

  /// Stores `rows` keys and values from `first_position` on. Throws kNumeric if they do not fit.
  void store(const PagedHeads& heads, const float* keys, const float* values, int64_t rows,
             int64_t first_position, ThreadPool& pool) const;

  /// The bytes that store_spans() needs for one head of `job`, or 0 if the job should use pages.
  [[nodiscard]] int64_t bytes_in_spans(const AttentionJob& job) const;
  /// Stores all the keys and values of the job's heads, rounded to 16 bits.
  void store_spans(const AttentionJob& job, const float* keys, const float* values,
                   ThreadPool& pool, std::byte* scratch, std::byte* spans) const;

  void attend(const AttentionJob& job, ThreadPool& pool, std::byte* scratch) const;

  /// store() and attend() of a whole sequence, from inside the task of one `thread`.
  void attend_in_task(const AttentionJob& job, const float* keys, const float* values,
                      std::byte* scratch, int thread) const;

 private:
  struct Workspace;
  /// Consecutive queries of one key head, counted row by row through the head's group.
  struct Run {
    int64_t head;  // Counted from job.heads.first.
    int64_t first;
    int64_t count;
  };

  [[nodiscard]] size_t workspace_bytes() const;
  [[nodiscard]] Workspace workspace(std::byte* scratch, int thread) const;
  [[nodiscard]] kernels::Visibility visibility(const AttentionJob& job, int64_t row) const;
  /// The query's place among all the job's [rows, heads].
  [[nodiscard]] int64_t index_of(const AttentionJob& job, const Run& run, int64_t query) const;
  [[nodiscard]] kernels::QueryTile gather(const AttentionJob& job, const Run& run,
                                          const Workspace& work) const;
  [[nodiscard]] kernels::HeadPages pages_of(const AttentionJob& job, const Run& run) const;
  /// The pages of a span that hold keys of `tile`; if none does, the nearest that does.
  [[nodiscard]] kernels::SpanPages span_pages(const AttentionJob& job,
                                              const kernels::QueryTile& tile, int64_t head,
                                              int64_t span) const;
  /// The distance of one of a head's spans from AttentionJob::spans.
  [[nodiscard]] int64_t span_offset(const AttentionJob& job, int64_t head, int64_t span) const;
  void start(const AttentionJob& job, const Run& run, float* running) const;
  void finish(const AttentionJob& job, const Run& run, const float* running) const;

  void store_page(const PagedHeads& heads, const float* keys, const float* values, int64_t rows,
                  int64_t first_position, int64_t page, int64_t head) const;
  /// `next_head` is the one that the thread is likely to take next, whose pages are prefetched.
  void attend_run(const AttentionJob& job, const Run& run, int64_t next_head,
                  const Workspace& work) const;
  void attend_by_queries(const AttentionJob& job, ThreadPool& pool, std::byte* scratch) const;
  void attend_by_spans(const AttentionJob& job, ThreadPool& pool, std::byte* scratch) const;

  const op::Attention& attention_;
  kernels::HeadLayout layout_;
  int64_t key_heads_;
  int64_t group_;  // Query heads for each key head.
  const kernels::AttentionKernels& kernels_;
  const kernels::VectorKernels& vector_;
  std::optional<ShortSpans> shorts_;
};

}  // namespace minnow::cpu
