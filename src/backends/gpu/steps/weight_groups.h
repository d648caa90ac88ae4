#pragma once

#include <vector>

#include "backends/gpu/steps/weights.h"
#include "graph/graph.h"

// Which of an op's matrices lie together on the device. Loading and the estimates of memory both
// follow this. Matrices of different packings never do, so that each keeps its own width.

namespace minnow::gpu {

/// The matrices of one product. They point into the op.
struct WeightGroup {
  std::vector<const Projection*> parts;
  Weights::Order order;
};

/// Runs of its parts, in order. A gated layer has one group if that can gate as it stores, and
/// otherwise two.
[[nodiscard]] std::vector<WeightGroup> weight_groups(const op::Linear& linear);
/// Runs of the inner parts, each with all the experts' matrices, and last the outer ones. Every
/// expert must be packed as the first.
[[nodiscard]] std::vector<WeightGroup> weight_groups(const op::Experts& mixture);
[[nodiscard]] WeightGroup weight_group(const op::Conv2d& conv);

/// Whether the filter is laid out for kRowsPixels.
[[nodiscard]] bool goes_by_pixels(const op::Conv2d& conv);

/// What the node's matrices would take on the device; 0 if it has none. It reads no weight.
[[nodiscard]] int64_t packed_bytes(const Device& device, const Node& node);

}  // namespace minnow::gpu
