#pragma once

#include <cstdint>
#include <vector>

#include "llm/prompt.h"

namespace minnow::llm {

/// The ascending lengths at which to copy a state that cannot be cut, while the prompt is prefilled
/// from row `resumed`. `shared` is where it parts from an earlier prompt, as others are then likely
/// to.
[[nodiscard]] std::vector<int64_t> plan_checkpoints(const Model& model, const Prompt& prompt,
                                                    int64_t resumed, int64_t shared);

}  // namespace minnow::llm
