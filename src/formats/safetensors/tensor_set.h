#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "graph/matrix.h"

namespace minnow::safetensors {

/// A tensor, left as it lies in its mapped file.
struct Tensor {
  std::string name;
  std::string dtype;  // As the file spells it: "BF16", "I64" and so on.
  std::vector<int64_t> shape;
  Bytes data;
  std::string stored_name;  // In the file. It is `name` unless that has been changed.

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

  using Map = std::map<std::string, Tensor, std::less<>>;

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] const Map& all() const { return tensors_; }

  /// Null if there is no such tensor.
  [[nodiscard]] const Tensor* find(std::string_view name) const;
  /// Throws kBadModel if the tensor is missing or has another shape. It notes the name for
  /// was_taken(), so threads must not share it.
  [[nodiscard]] const Tensor& get(std::string_view name, const std::vector<int64_t>& shape) const;
  /// Whether get() has returned that tensor.
  [[nodiscard]] bool was_taken(std::string_view name) const { return taken_.contains(name); }

  /// Gives each tensor its `new_name`. Throws kBadModel if two would have the same.
  void rename(const std::function<std::string(const std::string&)>& new_name);
  /// Throws kBadModel if there is one of its name.
  void insert(const Tensor& tensor);
  void erase(const std::string& name) { tensors_.erase(name); }

 private:
  [[nodiscard]] Error missing(std::string_view name) const;
  void add_file(const std::filesystem::path& path);

  std::filesystem::path folder_;
  Map tensors_;
  mutable std::set<std::string, std::less<>> taken_;
};

}  // namespace minnow::safetensors
