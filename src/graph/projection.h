#pragma once

#include <algorithm>

#include "base/error.h"
#include "graph/ops.h"

namespace minnow {

/// Throws kBadModel unless the matrix is valid and any bias has `outputs` entries. An all-zero bias
/// is dropped.
inline void check_projection(Projection& projection, int64_t outputs) {
  projection.weight->validate();
  std::vector<float>& bias = projection.bias;
  if (!bias.empty() && std::ssize(bias) != outputs) {
    throw Error(ErrorCode::kBadModel, "the matrix '{}' has {} outputs but {} biases",
                projection.weight->name, outputs, bias.size());
  }
  if (std::ranges::all_of(bias, [](float value) { return value == 0; })) {
    bias = std::vector<float>();
  }
}

}  // namespace minnow
