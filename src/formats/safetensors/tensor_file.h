#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "formats/safetensors/tensor_set.h"

namespace minnow::safetensors {

/// One safetensors file, mapped.
struct TensorFile {
  /// Checks the header, and throws kBadModel naming the file and the tensor at fault.
  [[nodiscard]] static TensorFile open(const std::filesystem::path& path);

  Bytes bytes;                  // All of it.
  std::vector<Tensor> tensors;  // In the order of their data.
  std::map<std::string, std::string> metadata;
};

}  // namespace minnow::safetensors
