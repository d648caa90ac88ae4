#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// Whether it is a plain 3 x 3 convolution, with enough channels to repay the transforms.
[[nodiscard]] bool suits_winograd(const op::Conv2d& conv);

/// Needs a quarter of the direct form's multiplications, and keeps no copy of the filter. A pixel's
/// rounding depends on the whole 4 x 4 tile that it lies in. `conv` must outlive the step.
[[nodiscard]] std::unique_ptr<Step> make_winograd_step(const op::Conv2d& conv, Isa isa);

}  // namespace minnow::cpu
