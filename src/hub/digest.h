#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/sha.h"
#include "hub/hub.h"

namespace minnow::hub {

/// The hash that the hub gives a file: SHA-256 for a large one, otherwise git's SHA-1 of a blob.
class Digest {
 public:
  explicit Digest(const RemoteFile& file);

  void add(std::string_view bytes);
  /// Adds a file's contents, reporting progress if there are many.
  void add_file(const std::filesystem::path& path, const Monitor& monitor);
  /// Whether what was added is the file. Call it once.
  [[nodiscard]] bool matches();

 private:
  std::string task_;
  std::string expected_;
  Sha hash_;
};

}  // namespace minnow::hub
