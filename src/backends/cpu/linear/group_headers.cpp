#include "backends/cpu/linear/group_headers.h"

#include <cmath>
#include <cstring>

#include "base/half.h"

namespace minnow::cpu {
namespace {

// Stores the scale as one column of the 16 numbers at `out`, and any offset in the next 16.
template <typename Number>
void put_column(Number scale, Number offset, const kernels::PanelFormat& format, int column,
                std::byte* out) {
  std::memcpy(out + column * sizeof scale, &scale, sizeof scale);
  if (format.has_offset) {
    std::memcpy(out + (kernels::kPanelColumns + column) * sizeof offset, &offset, sizeof offset);
  }
}

void put_factors(const GroupScales& read, const kernels::PanelFormat& format, int column,
                 std::byte* run) {
  put_column(read.scale, read.offset, format, column, run);
  std::byte* word = run + format.lead_bytes + column * sizeof(int16_t);
  for (int64_t block = 0; block < format.run_blocks; ++block, word += format.block_bytes) {
    word[0] = static_cast<std::byte>(read.scale_steps[block]);
    word[1] = static_cast<std::byte>(read.offset_steps[block]);
  }
}

}  // namespace

kernels::HeaderCode header_of(const GroupFormat& groups) {
  // Any other group is a single block, whose numbers are fp16.
  return groups.weights == kernels::kFactorRun ? kernels::HeaderCode::kFactors
                                               : kernels::HeaderCode::kF16;
}

bool pack_group_headers(const GroupFormat& groups, std::span<const std::byte* const> columns,
                        const kernels::PanelFormat& format, std::byte* out) {
  for (int64_t group = 0; group < format.depth / groups.weights; ++group) {
    for (int column = 0; column < kernels::kPanelColumns; ++column) {
      const GroupScales read = groups.read_scales(columns[column] + group * groups.bytes);
      if (!std::isfinite(read.scale) || !std::isfinite(read.offset)) return false;
      if (format.header == kernels::HeaderCode::kFactors) {
        put_factors(read, format, column, out + group * format.run_bytes);
      } else {
        put_column(float_to_half(read.scale), float_to_half(read.offset), format, column,
                   out + group * format.block_bytes);
      }
    }
  }
  return true;
}

}  // namespace minnow::cpu
