#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace minnow::cpu {

/// The direct form, for any convolution. It keeps no copy of an ordinary filter, but packs a part
/// at a time in each pass. A pixel's result depends only on its window. `conv` must outlive the
/// step.
[[nodiscard]] std::unique_ptr<Step> make_conv_step(const op::Conv2d& conv, Isa isa);

}  // namespace minnow::cpu
