#pragma once

#include <memory>

#include "backends/cpu/sequence/state_layout.h"
#include "backends/cpu/step.h"

namespace minnow::cpu {

/// For a ShortConv node.
[[nodiscard]] std::unique_ptr<Step> make_short_conv_step(const StepSource& source,
                                                         const RecurrentLayout& layout);

}  // namespace minnow::cpu
