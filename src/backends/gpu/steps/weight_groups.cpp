#include "backends/gpu/steps/weight_groups.h"

#include <algorithm>

namespace minnow::gpu {
namespace {

// Consecutive parts that are packed alike, at most `most` at a time.
std::vector<std::span<const Projection>> runs_of(std::span<const Projection> parts, size_t most) {
  std::vector<std::span<const Projection>> runs;
  while (!parts.empty()) {
    const Packing packing(*parts[0].weight);
    size_t count = 1;
    while (count < std::min(most, parts.size()) && Packing(*parts[count].weight) == packing)
      ++count;
    runs.push_back(parts.first(count));
    parts = parts.subspan(count);
  }
  return runs;
}

int64_t taps_of(const op::Conv2d& conv) { return conv.window.kernel[0] * conv.window.kernel[1]; }

}  // namespace

std::vector<WeightGroup> weight_groups(const op::Linear& linear) {
  std::vector<WeightGroup> groups;
  for (const std::span<const Projection> run : runs_of(linear.parts, kOutputs)) {
    WeightGroup& group = groups.emplace_back();
    for (const Projection& part : run) group.parts.push_back(&part);
    group.order.gated = linear.gated && run.size() == 2;
  }
  return groups;
}

std::vector<WeightGroup> weight_groups(const op::Experts& mixture) {
  const Expert& first = mixture.experts[0];
  std::vector<WeightGroup> groups;
  size_t begin = 0;
  for (const std::span<const Projection> run : runs_of(first.inner, SIZE_MAX)) {
    WeightGroup& group = groups.emplace_back(WeightGroup{.order = {.together = 0}});
    for (const Projection& part : run) group.order.together += part.weight->rows;
    for (const Expert& expert : mixture.experts) {
      for (size_t i = 0; i < run.size(); ++i) group.parts.push_back(&expert.inner[begin + i]);
    }
    begin += run.size();
  }
  WeightGroup& outer =
      groups.emplace_back(WeightGroup{.order = {.together = first.outer.weight->rows}});
  for (const Expert& expert : mixture.experts) outer.parts.push_back(&expert.outer);
  return groups;
}

WeightGroup weight_group(const op::Conv2d& conv) {
  return {{&conv.filter}, {.taps = goes_by_pixels(conv) ? taps_of(conv) : 1}};
}

bool goes_by_pixels(const op::Conv2d& conv) {
  const Matrix& filter = *conv.filter.weight;
  const int64_t taps = taps_of(conv);
  // Weights that share a scale must stay together.
  return filter.columns % (4 * taps) == 0 && (taps == 1 || !filter.is_quantised());
}

int64_t packed_bytes(const Device& device, const Node& node) {
  std::vector<WeightGroup> groups;
  if (const auto* linear = node.as<op::Linear>()) groups = weight_groups(*linear);
  if (const auto* mixture = node.as<op::Experts>()) groups = weight_groups(*mixture);
  if (const auto* conv = node.as<op::Conv2d>(); conv != nullptr && !conv->transposed) {
    groups = {weight_group(*conv)};
  }
  int64_t bytes = 0;
  for (WeightGroup& group : groups) {
    bytes += Weights(std::move(group.parts), group.order, device).bytes();
  }
  return bytes;
}

}  // namespace minnow::gpu
