#pragma once

#include <memory>

#include "backends/cpu/step.h"

namespace minnow::cpu {

[[nodiscard]] std::unique_ptr<Step> make_matmul_step(Isa isa);

}  // namespace minnow::cpu
