#pragma once

#include <cstddef>
#include <memory>

#include "backends/cpu/step.h"
#include "base/function_ref.h"

namespace minnow::cpu {

/// `panels_of` gives each matrix's packed panels; or null for all of them, and the step then packs
/// a few at a time in each pass. `linear` must outlive the step.
[[nodiscard]] std::unique_ptr<Step> make_linear_step(
    const op::Linear& linear, Isa isa, Precision precision,
    FunctionRef<std::shared_ptr<const std::byte>(const Matrix&)> panels_of);

}  // namespace minnow::cpu
