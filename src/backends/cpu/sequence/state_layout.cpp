#include "backends/cpu/sequence/state_layout.h"

#include <algorithm>

#include "backends/cpu/sequence/sequence_steps.h"
#include "base/checked.h"
#include "kernels/delta.h"
#include "kernels/table.h"

namespace minnow::cpu {
namespace {

kernels::PageFormat page_format(CacheType cache_type) {
  switch (cache_type) {
    case CacheType::kF16: return kernels::PageFormat::kF16;
    case CacheType::kI8: return kernels::PageFormat::kI8;
    default: return kernels::PageFormat::kF32;
  }
}

void plan_cache(const Graph& graph, const Node& node, CacheType cache_type, bool slides,
                StateLayout& layout) {
  const op::Attention& attention = *node.as<op::Attention>();
  const Shape& keys = graph.values[node.inputs[1]].shape;
  const Shape& values = graph.values[node.inputs[2]].shape;
  int64_t& page_bytes = slides ? layout.sliding_page_bytes : layout.page_bytes;
  const CacheLayout wanted{{page_format(cache_type), keys[2].constant(), values[2].constant()},
                           keys[1].constant(),
                           page_bytes,
                           slides};
  const auto [found, is_new] = layout.caches.emplace(attention.cache, wanted);
  const CacheLayout& cache = found->second;
  if (is_new != attention.appends) {
    throw Error(ErrorCode::kBadModel, "attention '{}' {} cache {}, which {} earlier op fills",
                node.name, is_new ? "reads" : "fills", attention.cache, is_new ? "no" : "an");
  }
  if (cache.heads != wanted.heads || cache.head.key_size != wanted.head.key_size ||
      cache.head.value_size != wanted.head.value_size) {
    throw Error(ErrorCode::kBadModel,
                "attention '{}' has {} heads with keys of {} and values of {}, but the cache that "
                "it shares has {} heads with keys of {} and values of {}",
                node.name, wanted.heads, wanted.head.key_size, wanted.head.value_size, cache.heads,
                cache.head.key_size, cache.head.value_size);
  }
  if (is_new) page_bytes = checked_add(page_bytes, checked_mul(cache.heads, cache.head.bytes));
}

RecurrentLayout recurrent_sizes(const Node& node, Isa isa) {
  if (const auto* conv = node.as<op::ShortConv>()) {
    return {.channels = conv->channels(), .taps = conv->taps};
  }
  const op::LinearAttention& linear = *node.as<op::LinearAttention>();
  const int64_t columns = kernels::choose(kernels::delta_table(), isa).strip_columns;
  return {.channels = std::ssize(linear.filter) / linear.taps,
          .taps = linear.taps,
          .key_heads = linear.key_heads,
          .value_heads = linear.value_heads,
          .key_size = linear.key_size,
          .value_size = linear.value_size,
          .strip_columns = columns,
          .strips = ceil_div(linear.value_size, columns)};
}

void plan_recurrent(const Node& node, StateLayout& layout) {
  RecurrentLayout part = recurrent_sizes(node, layout.isa);
  part.matrices_offset = layout.matrix_floats;
  part.entry_offset = layout.entry_floats;
  layout.recurrent.emplace(node.outputs[0], part);
  layout.matrix_floats = checked_add(
      layout.matrix_floats, checked_mul(part.value_heads * part.strips, part.strip_size()));
  layout.entry_floats = round_up(part.decay_at(part.value_heads), kCacheLine / sizeof(float));
  layout.most_taps = std::max(layout.most_taps, part.taps);
}

}  // namespace

std::shared_ptr<const StateLayout> plan_state(const Graph& graph, Isa isa, CacheType cache_type) {
  auto layout = std::make_shared<StateLayout>();
  layout->isa = isa;
  const std::map<int, int64_t> windows = sliding_caches(graph);
  for (const auto& [cache, window] : windows) layout->window = std::max(layout->window, window);
  for (const Node& node : graph.nodes) {
    const auto* attention = node.as<op::Attention>();
    if (attention != nullptr && attention->cache >= 0) {
      plan_cache(graph, node, cache_type, windows.contains(attention->cache), *layout);
    }
    if (is_recurrent(*node.op)) plan_recurrent(node, *layout);
  }
  return layout;
}

}  // namespace minnow::cpu
