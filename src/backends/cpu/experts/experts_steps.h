#pragma once

#include <memory>
#include <vector>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// A step for each Experts node of `graph`, by node index; null for the other nodes.
///
/// Experts may be larger than memory, so they are never packed into it. They are mapped from a
/// file of the cache; or, if there can be none, each pass packs the strips that it uses.
[[nodiscard]] std::vector<std::unique_ptr<Step>> make_experts_steps(const Graph& graph, Isa isa,
                                                                    const LoadOptions& options,
                                                                    ThreadPool& pool);

}  // namespace minnow::cpu
