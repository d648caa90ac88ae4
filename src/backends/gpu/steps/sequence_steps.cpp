#include <algorithm>
#include <bit>

#include "backends/gpu/state.h"
#include "backends/gpu/steps/step.h"

namespace minnow::gpu {
namespace {

constexpr int64_t kLeastLanes = 16;

// Calls `visit` with each segment's place in the tensors and in its cache, and with that cache.
template <typename Visit>
void for_each_segment(const Call& call, const StateLayout& layout, size_t number,
                      const Visit& visit) {
  check_segment_rows(call.segments, call.input().extents[0]);
  int64_t first_row = 0;
  for (const Segment& segment : call.segments) {
    const GpuState& state = GpuState::of(segment);
    visit({.cache = layout.caches[number].shape,
           .first_row = first_row,
           .rows = segment.rows,
           .first_position = state.length(),
           .keys = state.length() + segment.rows,
           .causal_rows = segment.rows,
           .mutual_rows = segment.mutual_rows},
          state.cache(number));
    first_row += segment.rows;
  }
}

void launch_store(LaunchList& list, int format, const AttentionParameters& where,
                  const Bound& buffers) {
  const CacheParameters& cache = where.cache;
  const int64_t quads = ceil_div(cache.key_size.value, 4) + ceil_div(cache.value_size.value, 4);
  list.launch({"cache_store", {format}},
              ceil_div(quads * cache.heads.value * where.rows.value, kThreads), where, buffers);
}

// A Rope whose results go straight into the cache of `reader`, along with that op's values.
void rotate_and_append(const Node& reader, const StateLayout& layout, const Call& call) {
  const size_t number = layout.cache_numbers.at(reader.as<op::Attention>()->cache);
  for_each_segment(call, layout, number, [&](AttentionParameters where, const BufferPtr& pages) {
    where.rotation = {call.input(1).last_extent(), call.node.as<op::Rope>()->interleaved};
    launch_store(
        call.list, layout.caches[number].format, where,
        {{call.read(0), call.values.read_on_device(reader.inputs[2]), call.read(1), call.read(2)},
         {pages}});
  });
}

struct AttentionStep {
  const op::Attention& attention;
  bool appends;  // Not if a Rope has.
  BufferPtr sinks;
  const StateLayout& layout;

  void operator()(const Call& call) const {
    if (attention.cache < 0) return attend_without_cache(call);
    const size_t number = layout.cache_numbers.at(attention.cache);
    const int format = layout.caches[number].format;
    for_each_segment(
        call, layout, number, [&](const AttentionParameters& where, const BufferPtr& pages) {
          if (appends)
            launch_store(call.list, format, where, {{call.read(1), call.read(2)}, {pages}});
          attend(call, format, where, pages);
        });
  }

  // Keys and values are first laid out as an fp32 cache.
  void attend_without_cache(const Call& call) const {
    const Tensor& keys = call.input(1);
    const CacheLayout cache(kCacheF32, keys.extents[1], keys.extents[2], call.input(2).extents[2]);
    const BufferPtr pages = call.list.scratch(cache.bytes(keys.extents[0]));
    AttentionParameters where{
        .cache = cache.shape, .rows = keys.extents[0], .keys = keys.extents[0]};
    launch_store(call.list, cache.format, where, {{call.read(1), call.read(2)}, {pages}});
    where.rows = call.input().extents[0];
    const MaskRule& rule = attention.rule;
    if (rule.causal) {
      where.causal_rows = rule.causal_rows ? call.evaluate(*rule.causal_rows) : where.rows;
    }
    attend(call, cache.format, where, pages);
  }

  void attend(const Call& call, int format, AttentionParameters where,
              const BufferPtr& pages) const {
    const CacheParameters& cache = where.cache;
    const int64_t heads = call.input().extents[1];
    const bool has_mask = call.node.inputs.size() > 3;
    where.query_heads = heads;
    where.window = std::min<int64_t>(attention.rule.window, where.keys.value + where.rows.value);
    where.has_mask = has_mask;
    where.has_sinks = sinks != nullptr;
    where.scale = attention.scale;
    where.cap = attention.cap;

    const int64_t rows = where.rows.value;
    const bool is_decoding = attention.cache >= 0 && rows <= kMostDecodingRows;
    const int queries = is_decoding ? kDecodingQueries : kPrefillQueries;
    const int64_t quads = ceil_div(cache.value_size.value, 4);
    const auto lanes = static_cast<int>(
        std::clamp<uint64_t>(std::bit_ceil<uint64_t>(quads), kLeastLanes, kThreads));
    const int source = cache.key_size.value % 4 == 0 ? kRowsAligned : kRowsRagged;
    const Kernel kernel{"attention", {format, source, queries, lanes}};
    const int64_t groups = ceil_div(rows * heads / cache.heads.value, queries) * cache.heads.value *
                           ceil_div(quads, lanes);
    Bound buffers{{call.read(), pages, has_mask ? call.read(3) : nullptr, sinks}, {call.write()}};
    if (!is_decoding) {
      call.list.launch(kernel, groups, where, buffers);
      call.list.add_work(rows * heads * where.keys.value * 2 * cache.key_size.value);
      return;
    }

    const int64_t shares =
        std::min<int64_t>(ceil_div(where.keys.value, kPagePositions), kMostShares);
    const int64_t share_bytes =
        rows * heads * (kShareHeader + cache.value_size.value) * sizeof(float);
    where.shares = shares;
    // Rounding up spares an allocation for most new pages.
    buffers.outputs[0] = call.list.scratch(std::bit_ceil<uint64_t>(shares) * share_bytes);
    call.list.launch(kernel, groups * shares, where, buffers);
    call.list.launch({"attention_merge"}, rows * heads * ceil_div(cache.value_size.value, kThreads),
                     where, {{buffers.outputs[0]}, {call.write()}});
  }
};

void run_recurrent_op(size_t number, const Call& call) {
  check_segment_rows(call.segments, call.input().extents[0]);
  Bound tensors;
  for (size_t i = 0; i < call.node.inputs.size(); ++i) tensors.inputs[i] = call.read(i);
  tensors.outputs[0] = call.write();
  int64_t first_row = 0;
  for (const Segment& segment : call.segments) {
    GpuState::of(segment).run_recurrent(number, segment, first_row, tensors, call.list);
    first_row += segment.rows;
  }
}

}  // namespace

Step make_sequence_step(const StepSource& source) {
  const StateLayout& layout = source.layout;
  if (const auto* attention = source.node.as<op::Attention>()) {
    const bool appends = attention->appends && !layout.rotated_keys.contains(
                                                   source.graph.underlying(source.node.inputs[1]));
    return AttentionStep{*attention, appends, source.uploads.upload(attention->sinks), layout};
  }
  if (const auto keys = layout.rotated_keys.find(source.node.outputs[0]);
      keys != layout.rotated_keys.end()) {
    return [&reader = source.graph.nodes[keys->second], &layout](const Call& call) {
      rotate_and_append(reader, layout, call);
    };
  }
  if (!is_recurrent(*source.node.op)) return nullptr;
  return [number = layout.recurrent_numbers.at(source.node.outputs[0])](const Call& call) {
    run_recurrent_op(number, call);
  };
}

}  // namespace minnow::gpu
