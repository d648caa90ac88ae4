#pragma once

#include <filesystem>
#include <optional>

#include "base/files.h"

namespace minnow::convert {

/// Files that reach their folder together, once all are whole. Until then they lie in a hidden
/// folder, which a failure removes, and which the next attempt reuses if the process is killed.
class OutputFolder {
 public:
  /// Throws kIo if another process is writing to the same place.
  explicit OutputFolder(const std::filesystem::path& destination);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Where to write.
  [[nodiscard]] const std::filesystem::path& path() const { return staging_; }

  /// A new folder appears in one step. In one that exists, files of the same names are replaced and
  /// others stay; the old graphs go first and the new ones come last, so that no graph is ever
  /// beside another's weights. Returns the size of the files.
  int64_t commit();

 private:
  void move_files() const;

  std::filesystem::path destination_;
  bool existed_;
  std::filesystem::path staging_;
  std::optional<FileLock> lock_;
};

}  // namespace minnow::convert
