#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "base/files.h"

namespace minnow::cli {

/// A NumPy file of float32 [rows, columns], written a row at a time. It appears on commit().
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

}  // namespace minnow::cli
