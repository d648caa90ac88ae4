#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace minnow::convert {

inline constexpr std::filesystem::perms kOwnerOnlyFile =
    std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;

/// Absolute, and with no separator at the end.
[[nodiscard]] std::filesystem::path resolved_folder(const std::filesystem::path& path);

/// Files that reach their folder together, once all are whole. Until then they lie in a hidden
/// folder, which a failure removes, and which the next attempt reuses if the process is killed.
class OutputFolder {
 public:
  /// Throws kIo if another process is writing to the same place. No file gets a mode wider than
  /// `widest`, or than that of the file that it replaces. With kOwnerOnlyFile, a new folder is the
  /// owner's alone too.
  explicit OutputFolder(const std::filesystem::path& destination,
                        std::filesystem::perms widest = std::filesystem::perms::all);
  ~OutputFolder();
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;

  /// Where to write.
  [[nodiscard]] const std::filesystem::path& path() const { return staging_; }

  /// A new folder appears in one step. In one that exists, those `leaving` are deleted, files of
  /// the same names are replaced, and others stay; the old graphs go first and the new ones come
  /// last, so that no graph is ever beside another's weights. Returns the size of the files.
  int64_t commit(const std::vector<std::string>& leaving = {});

 private:
  void move_files(const std::vector<std::string>& leaving) const;

  std::filesystem::path destination_;
  std::filesystem::perms widest_;
  bool existed_;
  std::filesystem::path staging_;
  std::optional<FileLock> lock_;
};

}  // namespace minnow::convert
