#include "backends/gpu/state_layout.h"

#include <algorithm>

#include "backends/cpu/sequence/sequence_steps.h"

namespace minnow::gpu {
namespace {

int64_t words_of(int format, int64_t size) {
  const int64_t quads = ceil_div(size, 4);
  return format == kCacheF32 ? 4 * quads : format == kCacheF16 ? 2 * quads : quads + 1;
}

}  // namespace

CacheLayout::CacheLayout(int cache_format, int64_t heads, int64_t key_size, int64_t value_size)
    : format(cache_format),
      shape{heads, key_size, value_size, words_of(format, key_size), words_of(format, value_size)} {
}

int64_t CacheLayout::bytes(int64_t positions) const {
  const int64_t words = int64_t{shape.key_words.value} + shape.value_words.value;
  return checked_mul(round_up(positions, kPagePositions) * sizeof(float),
                     shape.heads.value * words);
}

int64_t RecurrentLayout::entry_floats() const {
  if (conv() != nullptr) return conv()->channels();
  const op::LinearAttention& rule = *delta();
  return 2 * rule.key_heads * rule.key_size + rule.value_heads * (rule.value_size + 2);
}

int64_t RecurrentLayout::groups() const {
  return delta()->value_heads * ceil_div(delta()->value_size, kDeltaColumns);
}

int RecurrentLayout::floats_per_thread() const {
  return Int(ceil_div(delta()->key_size, kDeltaSlices)).value;
}

int64_t RecurrentLayout::matrix_bytes() const {
  if (delta() == nullptr) return 0;
  return groups() * floats_per_thread() * kThreads * sizeof(float);
}

StateLayout::StateLayout(std::shared_ptr<Device> owner, const Graph& graph, CacheType cache_type,
                         LaunchList& uploads)
    : device(std::move(owner)) {
  // The CPU's plan refuses ops that cannot share the cache that they name.
  (void)cpu::plan_state(graph, default_isa(), cache_type);
  const int format = cache_type == CacheType::kF32   ? kCacheF32
                     : cache_type == CacheType::kF16 ? kCacheF16
                                                     : kCacheI8;
  std::vector<int64_t> page_bytes;
  for (const Node& node : graph.nodes) {
    const auto* attention = node.as<op::Attention>();
    if (attention != nullptr && attention->cache >= 0 && attention->appends) {
      const Shape& keys = graph.values[node.inputs[1]].shape;
      cache_numbers[attention->cache] = caches.size();
      caches.emplace_back(format, keys[1].constant(), keys[2].constant(),
                          graph.values[node.inputs[2]].shape[2].constant());
      page_bytes.push_back(caches.back().bytes(1));
    } else if (is_recurrent(*node.op)) {
      const auto* conv = node.as<op::ShortConv>();
      const auto* delta = node.as<op::LinearAttention>();
      recurrent_numbers[node.outputs[0]] = recurrent.size();
      recurrent.push_back({node.op, uploads.upload(conv != nullptr ? conv->filter : delta->filter),
                           history_stride});
      history_stride += recurrent.back().entry_floats();
      history_rows = std::max(history_rows, (conv != nullptr ? conv->taps : delta->taps) - 1);
    }
  }
  if (!caches.empty()) pages = std::make_unique<PagePool>(*device, std::move(page_bytes));
}

}  // namespace minnow::gpu
