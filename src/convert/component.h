#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/monitor.h"
#include "convert/config.h"
#include "formats/safetensors/tensor_set.h"
#include "graph/ops.h"

namespace minnow::convert {

/// Returns `config`, unless it is that of a quantised checkpoint: then throws kUnsupported.
[[nodiscard]] Config unquantised(Config config);

/// One saved network: a folder with a config.json and safetensors. Opening it reads no weight.
struct Component {
  /// `settings` is the folder's config.json.
  Component(std::filesystem::path path, Config settings);

  /// `name` + ".weight", of the given shape, with `name` + ".bias" if there is one.
  [[nodiscard]] Projection projection(const std::string& name,
                                      const std::vector<int64_t>& shape) const;
  /// Throws kBadModel if one is not finite.
  [[nodiscard]] std::vector<float> floats(const std::string& name,
                                          const std::vector<int64_t>& shape) const;

  /// Throws kBadModel if there is such a tensor, which the count `key` of layers does not reach.
  void refuse_left_out(std::string_view key, const std::string& tensor) const;

  /// Once its graphs are built: warns of the tensors that none took, except those whose names
  /// `is_spare` accepts, and of the folder's safetensors files that were not read.
  void warn_of_unused(FunctionRef<bool(std::string_view)> is_spare, const Monitor& monitor) const;

  /// Of the names, shapes and values of the tensors whose names `counts` accepts.
  [[nodiscard]] uint64_t hash_weights(FunctionRef<bool(std::string_view)> counts, uint64_t seed,
                                      const CancelToken* cancel) const;

  /// The widest mode for a file made from these weights: only the owner's, unless anybody can read
  /// them.
  [[nodiscard]] std::filesystem::perms widest_mode() const;

  std::filesystem::path folder;
  Config config;
  safetensors::TensorSet tensors;
};

}  // namespace minnow::convert
