#pragma once

#include <algorithm>
#include <filesystem>

namespace minnow {

/// The names that were appended to `folder` to make `path`. mingw's lexically_relative() gives
/// nothing for a path that starts with \\?\C:.
[[nodiscard]] inline std::filesystem::path path_within(const std::filesystem::path& folder,
                                                       const std::filesystem::path& path) {
  std::filesystem::path names;
  auto name = std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).second;
  for (; name != path.end(); ++name) names /= *name;
  return names;
}

}  // namespace minnow
