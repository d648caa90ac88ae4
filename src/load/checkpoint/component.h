#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "base/monitor.h"
#include "formats/safetensors/tensor_set.h"
#include "graph/ops.h"
#include "load/checkpoint/config.h"

namespace minnow::load {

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

  std::filesystem::path folder;
  Config config;
  safetensors::TensorSet tensors;
};

}  // namespace minnow::load
