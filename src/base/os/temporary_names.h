#pragma once

#include <fmt/core.h>

#include <filesystem>

namespace minnow::os {

[[nodiscard]] inline std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : std::filesystem::path(".");
}

/// A name beside `path`. Every process tries the same ones, from 0 upwards, so what a killed one
/// leaves goes with the folder's next write.
[[nodiscard]] inline std::filesystem::path temporary_name(const std::filesystem::path& path,
                                                          int number) {
  return folder_of(path) / fmt::format(".minnow-{}.tmp", number);
}

}  // namespace minnow::os
