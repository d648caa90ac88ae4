#pragma once

#include <span>

#include "base/cpu_features.h"

namespace minnow::kernels {

/// The first row of a kernel table that a CPU with `isa` can run. A table lists the preferred rows
/// first, each with a member `isa`, and ends with the portable one, so there is always a match.
template <typename Row>
[[nodiscard]] const Row& choose(std::span<const Row* const> table, Isa isa) {
  for (const Row* row : table) {
    if (isa_includes(isa, row->isa)) return *row;
  }
  return *table.back();
}

}  // namespace minnow::kernels
