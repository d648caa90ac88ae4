#include "backends/cpu/sequence/sequence_steps.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "backends/cpu/sequence/cpu_state.h"
#include "backends/cpu/sequence/delta_step.h"
#include "backends/cpu/sequence/short_conv_step.h"
#include "backends/cpu/sequence/tiled_attention.h"
#include "backends/cpu/workers.h"
#include "base/checked.h"

namespace minnow::cpu {
namespace {

// Without a cache, keys and values are packed for as many heads at a time as fit in this.
constexpr int64_t kPackedBytesPerThread = 4 << 20;

void attend_with_cache(const TiledAttention& tiled, const CacheLayout& cache, bool appends,
                       const Invocation& call) {
  const Tensor& queries = call.input(0);
  check_segment_rows(call.segments, queries.extents[0]);
  call.scratch.ensure(tiled.scratch_bytes(call.pool.size()));
  int64_t row = 0;
  const auto from_row = [&](const Tensor& tensor) {
    return tensor.as() + row * tensor.count(1, 3);
  };
  for (const Segment& segment : call.segments) {
    const CpuState& state = CpuState::of(segment);
    const PagedHeads heads{state.pages(cache), cache.offset, 0, cache.heads};
    if (appends) {
      tiled.store(heads, from_row(call.input(1)), from_row(call.input(2)), segment.rows,
                  state.length(), call.pool);
    }
    tiled.attend({.heads = heads,
                  .queries = from_row(queries),
                  .out = from_row(call.output()),
                  .rows = segment.rows,
                  .first_position = state.length(),
                  .keys = state.length() + segment.rows,
                  .causal_rows = segment.rows,
                  .mutual_rows = segment.mutual_rows},
                 call.pool, call.scratch.data());
    row += segment.rows;
  }
}

void attend_without_cache(const TiledAttention& tiled, const MaskRule& rule,
                          const Invocation& call) {
  AttentionJob job{.queries = call.input(0).as(),
                   .out = call.output().as(),
                   .rows = call.input(0).extents[0],
                   .keys = call.input(1).extents[0],
                   .mask = call.inputs.size() > 3 ? call.input(3).as() : nullptr};
  if (rule.causal) {
    job.causal_rows = rule.causal_rows ? rule.causal_rows->evaluate(call.symbols) : job.rows;
  }

  const int64_t pages = std::max<int64_t>(ceil_div(job.keys, kernels::kPagePositions), 1);
  const int64_t span_bytes = tiled.bytes_in_spans(job);
  const int64_t head_bytes = span_bytes > 0 ? span_bytes : checked_mul(pages, tiled.layout().bytes);
  const int64_t packed_bytes = std::clamp(kPackedBytesPerThread * call.pool.size(), head_bytes,
                                          checked_mul(head_bytes, tiled.key_heads()));
  const int64_t batch = packed_bytes / head_bytes;
  const size_t work_bytes = tiled.scratch_bytes(call.pool.size());
  call.scratch.ensure(work_bytes + packed_bytes + pages * sizeof(std::byte*));
  std::byte* packed = call.scratch.data() + work_bytes;
  auto** addresses = reinterpret_cast<std::byte**>(packed + packed_bytes);
  if (span_bytes > 0) job.spans = packed;
  for (int64_t page = 0; page < pages && span_bytes == 0; ++page) {
    addresses[page] = packed + page * batch * tiled.layout().bytes;
  }

  for (int64_t first = 0; first < tiled.key_heads(); first += batch) {
    if (call.turn != nullptr) call.turn->give_way();
    job.heads = {addresses, 0, first, std::min(batch, tiled.key_heads() - first)};
    if (span_bytes > 0) {
      tiled.store_spans(job, call.input(1).as(), call.input(2).as(), call.pool, call.scratch.data(),
                        packed);
    } else {
      tiled.store(job.heads, call.input(1).as(), call.input(2).as(), job.keys, 0, call.pool);
    }
    tiled.attend(job, call.pool, call.scratch.data());
  }
}

// Segments without a cache are many and short, so a task is one key head of one of them. Each
// thread packs its keys and values into pages of its own.
void attend_within_segments(const TiledAttention& tiled, const MaskRule& rule,
                            const Invocation& call) {
  MINNOW_ASSERT(call.inputs.size() == 3 && !rule.causal_rows);
  check_segment_rows(call.segments, call.input(0).extents[0]);
  check_segment_rows(call.segments, call.input(1).extents[0]);
  const int64_t longest = std::ranges::max(call.segments, {}, &Segment::rows).rows;
  const int64_t own_pages = ceil_div(longest, kernels::kPagePositions);
  const int64_t pages = own_pages * call.pool.size();
  const size_t work_bytes = tiled.scratch_bytes(call.pool.size());
  const int64_t packed_bytes = checked_mul(pages, tiled.layout().bytes);
  call.scratch.ensure(work_bytes + packed_bytes + pages * sizeof(std::byte*) +
                      call.segments.size() * sizeof(int64_t));
  std::byte* packed = call.scratch.data() + work_bytes;
  auto** addresses = reinterpret_cast<std::byte**>(packed + packed_bytes);
  for (int64_t page = 0; page < pages; ++page)
    addresses[page] = packed + page * tiled.layout().bytes;
  auto* first_rows = reinterpret_cast<int64_t*>(addresses + pages);
  std::transform_exclusive_scan(call.segments.begin(), call.segments.end(), first_rows, int64_t{0},
                                std::plus(), [](const Segment& segment) { return segment.rows; });

  call.pool.run(std::ssize(call.segments) * tiled.key_heads(), [&](int64_t task, int thread) {
    const int64_t segment = task / tiled.key_heads();
    const int64_t rows = call.segments[segment].rows;
    const auto own_rows = [&](const Tensor& tensor) {
      return tensor.as() + first_rows[segment] * tensor.count(1, 3);
    };
    tiled.attend_in_task({.heads = {addresses + thread * own_pages, 0, task % tiled.key_heads(), 1},
                          .queries = own_rows(call.input(0)),
                          .out = own_rows(call.output()),
                          .rows = rows,
                          .keys = rows,
                          .causal_rows = rule.causal ? rows : 0},
                         own_rows(call.input(1)), own_rows(call.input(2)), call.scratch.data(),
                         thread);
  });
}

std::unique_ptr<Step> make_attention_step(const StepSource& source, const StateLayout& layout) {
  const op::Attention& attention = *source.node.as<op::Attention>();
  const auto extent = [&](int input, int axis) {
    return source.graph.values[source.node.inputs[input]].shape[axis].constant();
  };
  if (attention.cache >= 0) {
    const CacheLayout& cache = layout.caches.at(attention.cache);
    const TiledAttention tiled(attention, cache.head, extent(0, 1), cache.heads, source.isa);
    return make_step([tiled, cache, &attention](const Invocation& call) {
      attend_with_cache(tiled, cache, attention.appends, call);
    });
  }
  const kernels::HeadLayout packed(kernels::PageFormat::kF32, extent(1, 2), extent(2, 2));
  const TiledAttention tiled(attention, packed, extent(0, 1), extent(1, 1), source.isa,
                             source.many_rows && source.precision == Precision::kLow);
  return make_step([tiled, &attention](const Invocation& call) {
    if (call.segments.size() > 1) return attend_within_segments(tiled, attention.rule, call);
    attend_without_cache(tiled, attention.rule, call);
  });
}

}  // namespace

std::unique_ptr<Step> make_sequence_step(const StepSource& source, const StateLayout& layout) {
  if (source.node.as<op::Attention>() != nullptr) return make_attention_step(source, layout);
  if (source.node.as<op::LinearAttention>() != nullptr) {
    return make_delta_step(source, layout.recurrent.at(source.node.outputs[0]));
  }
  if (source.node.as<op::ShortConv>() != nullptr) {
    return make_short_conv_step(source, layout.recurrent.at(source.node.outputs[0]));
  }
  return nullptr;
}

}  // namespace minnow::cpu
