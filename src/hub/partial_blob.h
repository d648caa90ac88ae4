#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "base/os/file.h"
#include "hub/digest.h"

namespace minnow::hub {

/// A file on its way down. What has been appended survives a kill, and is taken up again by the
/// next PartialBlob at that path. The caller holds the file's lock.
class PartialBlob {
 public:
  PartialBlob(std::filesystem::path path, RemoteFile file, const Monitor& monitor);
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;

  [[nodiscard]] int64_t size() const { return size_; }
  void append(std::string_view bytes);
  void restart();

  /// If the hash is right, flushes the file, gives it the name `blob` and returns true. Otherwise
  /// it restarts.
  [[nodiscard]] bool finish(const std::filesystem::path& blob);

 private:
  std::filesystem::path path_;
  RemoteFile file_;
  os::File opened_;
  Digest digest_;
  int64_t size_ = 0;
};

}  // namespace minnow::hub
