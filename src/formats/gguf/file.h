#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf/metadata.h"
#include "graph/matrix.h"

// A GGUF file is [header][keys and values][a description of each tensor][padding][the tensors].

namespace minnow::gguf {

struct Tensor {
  std::string name;
  uint32_t type = 0;
  std::vector<int64_t> shape;  // With the longest stride first, which is the reverse of the file.
  Bytes data;                  // Empty if Minnow does not read the type.

  /// Of all the axes but the last.
  [[nodiscard]] int64_t rows() const;
};

/// Whether `path` is a file that starts as a GGUF file does, whatever its name.
[[nodiscard]] bool has_magic(const std::filesystem::path& path);

/// The first file of a split model, given any; otherwise `path`.
[[nodiscard]] std::filesystem::path first_part(const std::filesystem::path& path);

/// A model's file or, if it is split, all its files. They are mapped, and no weight is read.
class File {
 public:
  /// Checks every header. A damaged or missing file throws, naming it.
  explicit File(const std::filesystem::path& path);

  /// Of the first file.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] const std::map<std::string, Tensor, std::less<>>& tensors() const {
    return tensors_;
  }

  /// Null if there is none.
  [[nodiscard]] const Tensor* find(std::string_view name) const;

  /// A view of `count` of a tensor's rows. Throws kUnsupported, naming the type, if it is not read.
  [[nodiscard]] Matrix matrix(const Tensor& tensor, int64_t first, int64_t count) const;

 private:
  /// Adds the file's tensors.
  Metadata read_part(const std::filesystem::path& path);
  void read_tensors(const Bytes& file, Cursor& cursor, uint64_t count, int64_t alignment);
  void read_other_parts();

  std::filesystem::path path_;
  Metadata metadata_;
  std::map<std::string, Tensor, std::less<>> tensors_;
};

}  // namespace minnow::gguf
