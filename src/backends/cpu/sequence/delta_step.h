#pragma once

#include <memory>

#include "backends/cpu/sequence/state_layout.h"
#include "backends/cpu/step.h"

namespace minnow::cpu {

/// For a LinearAttention node.
[[nodiscard]] std::unique_ptr<Step> make_delta_step(const StepSource& source,
                                                    const RecurrentLayout& layout);

}  // namespace minnow::cpu
