#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "base/files.h"

// NumPy's array files.

namespace minnow::cli {

/// A file of float32 [rows, columns], written a row at a time. It appears on commit().
class LogitsFile {
 public:
  explicit LogitsFile(const std::filesystem::path& path);

  void add_row(std::span<const float> row);
  void commit();

 private:
  AtomicFile file_;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
};

/// Writes float32, atomically. `shape` has two or three extents.
void write_npy(const std::filesystem::path& path, const std::vector<int64_t>& shape,
               std::span<const float> values);

/// The row-major elements of an array [rows, columns] or [1, rows, columns] of 16-, 32- or 64-bit
/// floats, in either byte order and either memory order. Any other throws, naming the file.
[[nodiscard]] std::vector<float> read_npy(const std::filesystem::path& path, int64_t rows,
                                          int64_t columns);

}  // namespace minnow::cli
