#pragma once

#include <optional>
#include <span>

#include "backends/cpu/strided_loop.h"
#include "backends/gpu/launch_list.h"
#include "graph/ops.h"

// The interpreter of element-wise formulas. Its registers are the operands, then the constants, and
// then the result of each instruction.

namespace minnow::gpu {

/// Nothing if the interpreter lacks the function.
[[nodiscard]] std::optional<uint32_t> encode(const op::Map::Instruction& instruction);

struct MapOperand {
  BufferPtr buffer;
  cpu::Strides strides;
  int64_t start = 0;
};

void launch_map(LaunchList& list, std::span<const int64_t> shape,
                std::span<const MapOperand> operands, std::span<const float> constants,
                std::span<const uint32_t> instructions, const BufferPtr& out);

}  // namespace minnow::gpu
