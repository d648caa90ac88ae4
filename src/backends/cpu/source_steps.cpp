#include <algorithm>
#include <limits>

#include "backends/cpu/steps.h"

namespace minnow::cpu {
namespace {

void fill_mask(const op::Mask& mask, const Invocation& call) {
  const Tensor& out = call.output();
  const int64_t queries = out.extents[out.rank - 2];
  const int64_t keys = out.last_extent();
  std::fill_n(out.as(), out.elements, -std::numeric_limits<float>::infinity());
  float* row = out.as();
  for (const MaskRule& rule : mask.planes) {
    const int64_t causal_rows = !rule.causal       ? 0
                                : rule.causal_rows ? rule.causal_rows->evaluate(call.symbols)
                                                   : queries;
    for (int64_t query = 0; query < queries; ++query, row += keys) {
      const bool bound = query < causal_rows;
      const int64_t end = bound ? std::min(query + 1, keys) : keys;
      const int64_t first = bound && rule.window > 0 ? query + 1 - rule.window : 0;
      std::fill(row + std::clamp<int64_t>(first, 0, end), row + end, 0.0F);
    }
  }
}

}  // namespace

std::unique_ptr<Step> make_source_step(const StepSource& source) {
  if (const auto* ints = source.node.as<op::Ints>()) {
    return make_step([ints](const Invocation& call) {
      auto* out = call.output().as<int32_t>();
      for (const Dim& element : ints->elements) {
        *out++ = static_cast<int32_t>(element.evaluate(call.symbols));
      }
    });
  }
  if (const auto* mask = source.node.as<op::Mask>()) {
    return make_step([mask](const Invocation& call) { fill_mask(*mask, call); });
  }
  return nullptr;
}

}  // namespace minnow::cpu
