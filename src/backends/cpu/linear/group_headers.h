#pragma once

#include <cstddef>
#include <span>

#include "graph/matrix.h"
#include "kernels/matmul.h"

// The headers of a matrix whose scales lie in groups, as a GGUF file's do. They hold the very
// numbers of the file, in little more room.

namespace minnow::cpu {

[[nodiscard]] kernels::HeaderCode header_of(const GroupFormat& groups);

/// Writes the leads and headers of the panel at `out`, from each column's first group. Returns
/// false if a number is not finite.
[[nodiscard]] bool pack_group_headers(const GroupFormat& groups,
                                      std::span<const std::byte* const> columns,
                                      const kernels::PanelFormat& format, std::byte* out);

}  // namespace minnow::cpu
