#include "runtime/backend.h"

#include <algorithm>

#include "base/error.h"

namespace minnow {
namespace {

// A longer window is seldom outgrown, and its cache is of more use if it can be cut anywhere.
constexpr int64_t kLongestFreedWindow = 8192;

Error unsaveable_state() {
  return {ErrorCode::kUnsupported, "only the CPU's states can be stored"};
}

}  // namespace

StateImage State::save() { throw unsaveable_state(); }

void State::restore(const StateImage& /*image*/, int64_t /*length*/) { throw unsaveable_state(); }

std::map<int, int64_t> sliding_caches(const Graph& graph) {
  std::map<int, int64_t> windows;
  for (const Node& node : graph.nodes) {
    const auto* attention = node.as<op::Attention>();
    if (attention == nullptr || attention->cache < 0) continue;
    int64_t& longest = windows[attention->cache];
    longest = std::max(longest, attention->rule.window > 0 ? attention->rule.window : INT64_MAX);
  }
  std::erase_if(windows, [](const auto& cache) { return cache.second > kLongestFreedWindow; });
  return windows;
}

int64_t StateSize::bytes_at(int64_t length) const {
  return fixed + kept_per_row() * length +
         sliding_per_row * std::min(length, window + kRowsBehindWindow);
}

StateSize state_size(const Graph& graph, CacheType cache_type) {
  constexpr int64_t kFloat = sizeof(float);
  const std::map<int, int64_t> windows = sliding_caches(graph);
  StateSize size;
  for (const auto& [cache, window] : windows) size.window = std::max(size.window, window);
  for (const Node& node : graph.nodes) {
    if (const auto* attention = node.as<op::Attention>()) {
      if (attention->cache < 0 || !attention->appends) continue;
      for (const ValueId cached : {node.inputs[1], node.inputs[2]}) {
        const Shape& shape = graph.values[cached].shape;
        const int64_t width = shape[2].constant();
        const int64_t per_head = cache_type == CacheType::kF32   ? width * kFloat
                                 : cache_type == CacheType::kF16 ? width * 2
                                                                 : width + kFloat;
        size.per_row += shape[1].constant() * per_head;
        if (windows.contains(attention->cache))
          size.sliding_per_row += shape[1].constant() * per_head;
      }
    } else if (const auto* linear = node.as<op::LinearAttention>()) {
      // For each row in reach of the convolution: its channels, and its update of the matrices.
      const int64_t update =
          linear->key_heads * linear->key_size + linear->value_heads * (linear->value_size + 1);
      const int64_t history = std::ssize(linear->filter) + linear->taps * update;
      size.fixed +=
          (linear->value_heads * linear->key_size * linear->value_size + history) * kFloat;
    } else if (const auto* conv = node.as<op::ShortConv>()) {
      size.fixed += std::ssize(conv->filter) * kFloat;
    }
  }
  return size;
}

}  // namespace minnow
