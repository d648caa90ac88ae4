#pragma once

#include <cstdint>
#include <span>

#include "graph/ops.h"
#include "kernels/vector.h"

namespace minnow::cpu {

/// Writes the `count` results of an expert's formula for one row. `inner` has the outputs of the
/// inner matrices, each from its entry in `part_starts`. `scratch` has `count` floats for each
/// term.
void activate(const kernels::VectorKernels& vector, std::span<const Term> terms, const float* inner,
              std::span<const int64_t> part_starts, int64_t count, float* scratch, float* out);

}  // namespace minnow::cpu
