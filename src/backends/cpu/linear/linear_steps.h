#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// A step for each Linear node of `graph`, by node index; null for the other nodes. Their weights
/// are packed together, or mapped from the cache, and the steps keep them alive.
/// Scales are narrowed only if the graph `decodes`, since only a pass of few rows gains by it.
[[nodiscard]] std::vector<std::unique_ptr<Step>> make_linear_steps(const Graph& graph, Isa isa,
                                                                   const LoadOptions& options,
                                                                   bool decodes, ThreadPool& pool);

/// For MatMul and Conv2d; null for any other op.
[[nodiscard]] std::unique_ptr<Step> make_product_step(const StepSource& source);

}  // namespace minnow::cpu
