#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

// Sweeps over a whole vocabulary's logits, four at a time. They give the same bits on every CPU.

namespace minnow::llm {

/// Minus infinity if there are none.
[[nodiscard]] float largest(std::span<const float> values);

/// Writes exp((logit - top) * scale), where `top` is no less than any logit, and returns the sum.
/// Anything below 1e-35 becomes 0.
float exponentiate(std::span<const float> logits, float top, float scale, std::span<float> out);

/// The sum of weight * (top - logit), over the weights that are not 0.
[[nodiscard]] double weighted_gap(std::span<const float> logits, float top,
                                  std::span<const float> weights);

/// Calls `visit(index)` for each value above `floor`, in order. `visit` may raise `floor`.
template <typename Visit>
void for_each_above(std::span<const float> values, const float& floor, const Visit& visit) {
  constexpr size_t kBlock = 64;
  for (size_t begin = 0; begin < values.size(); begin += kBlock) {
    const size_t end = std::min(begin + kBlock, values.size());
    if (largest(values.subspan(begin, end - begin)) <= floor) continue;
    for (size_t i = begin; i < end; ++i) {
      if (values[i] > floor) visit(i);
    }
  }
}

/// The first of the largest values; -1 if all are minus infinity.
[[nodiscard]] ptrdiff_t arg_max(std::span<const float> values);

}  // namespace minnow::llm
