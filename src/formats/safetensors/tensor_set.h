#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "graph/matrix.h"

namespace minnow::safetensors {

/// A tensor, left as it lies in its mapped file.
struct Tensor {
  std::string name;
  std::string dtype;  // As the file spells it: "BF16", "I64" and so on.
  std::vector<int64_t> shape;
  Bytes data;

  /// Throws kUnsupported unless it is F32, F16 or BF16.
  [[nodiscard]] Storage storage() const;
  /// A view whose rows are the first axis and whose columns are all the others.
  [[nodiscard]] std::shared_ptr<const Matrix> matrix() const;
  [[nodiscard]] std::vector<float> floats() const;
};

/// The files that hold a folder's weights: model.safetensors, else the shards that an index names,
/// else every .safetensors file. Empty if there are none.
[[nodiscard]] std::vector<std::filesystem::path> weight_files(const std::filesystem::path& folder);

/// The tensors of a folder's weight_files(). Opening checks every header, and throws kBadModel
/// naming the file and the tensor at fault.
class TensorSet {
 public:
  explicit TensorSet(const std::filesystem::path& folder);

  /// Null if there is no such tensor.
  [[nodiscard]] const Tensor* find(std::string_view name) const;
  /// Throws kBadModel if the tensor is missing or has another shape.
  [[nodiscard]] const Tensor& get(std::string_view name, const std::vector<int64_t>& shape) const;

 private:
  void add_file(const std::filesystem::path& path);

  std::filesystem::path folder_;
  std::map<std::string, Tensor, std::less<>> tensors_;
};

}  // namespace minnow::safetensors
