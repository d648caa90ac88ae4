#include "runtime/backend.h"

namespace minnow {

StateSize state_size(const Graph& graph, CacheType cache_type) {
  constexpr int64_t kFloat = sizeof(float);
  StateSize size;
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
