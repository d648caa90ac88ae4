#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace minnow::gpu::vulkan {

/// Makes valid SPIR-V of the module of gemm_matrices. Each of its OpTypeCooperativeMatrixKHR comes
/// with only two literals, the bits of a float and the matrix's use. It gets the operands of a
/// subgroup's matrix of `side` x `side` such floats.
[[nodiscard]] std::vector<uint32_t> complete_matrix_types(std::span<const uint32_t> module,
                                                          int side);

}  // namespace minnow::gpu::vulkan
