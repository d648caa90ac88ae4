#pragma once

#include <memory>

#include "backends/cpu/linear/panels.h"
#include "backends/cpu/step.h"
#include "base/function_ref.h"

namespace minnow::cpu {

/// `panels_of` gives each matrix's format and packed panels. If it gives no panels for any of them,
/// the step packs a few at a time in each pass. Idle threads fetch the start of the layer that runs
/// `next`, if there is one. Both ops must outlive the step.
[[nodiscard]] std::unique_ptr<Step> make_linear_step(
    const op::Linear& linear, Isa isa, Precision precision,
    FunctionRef<PackedMatrix(const Matrix&)> panels_of, const op::Linear* next = nullptr);

}  // namespace minnow::cpu
