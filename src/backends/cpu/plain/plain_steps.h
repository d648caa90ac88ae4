#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// For Pad, GatherNd, GatherElements, the scatters, NonZero, Range, Reduce, CumSum, TopK, Unfold,
/// Pool and Resize; null for any other op.
[[nodiscard]] std::unique_ptr<Step> make_plain_step(const StepSource& source);

}  // namespace minnow::cpu
