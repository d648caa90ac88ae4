#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "diffusion/adapter.h"
#include "diffusion/bundle.h"
#include "graph/graph.h"

namespace minnow::diffusion {

/// Adapters, bound to the layers of a bundle's transformer. Each update runs beside its own layer:
/// it is less than a level of a quantised weight, so merging would drown it.
class SideBranches {
 public:
  SideBranches() = default;
  /// Throws kInvalidArgument, naming the adapter and the tensor, if an update finds no layer or
  /// does not fit its layer.
  SideBranches(const Bundle& bundle, std::span<const AppliedAdapter> adapters);

  /// `graph` is any import of that transformer, not yet compiled.
  [[nodiscard]] Graph added_to(Graph graph) const;

 private:
  /// The same for a matrix in every import of a file.
  using MatrixKey = std::pair<uint64_t, std::string>;
  [[nodiscard]] static MatrixKey key_of(const Matrix& matrix) {
    return {matrix.identity(), matrix.name};
  }

  std::map<MatrixKey, std::vector<LowRank>> updates_;  // Their scales include the strength.
};

}  // namespace minnow::diffusion
