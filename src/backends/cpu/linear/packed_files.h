#pragma once

#include <filesystem>
#include <optional>

// The files of weight_cache.cpp, as whoever counts and removes them sees them.

namespace minnow::cpu {

struct PackedFile {
  std::filesystem::path stamp;  // A small file that goes with it.
  /// The canonical path of one of the files that it was packed from. Empty if it will not be used
  /// again, since one has changed or gone, or since it is damaged or of an older layout.
  std::filesystem::path source;
};

/// Nothing unless `path` is named as packed weights are. Throws if it cannot be read.
[[nodiscard]] std::optional<PackedFile> inspect_packed_file(const std::filesystem::path& path);

}  // namespace minnow::cpu
