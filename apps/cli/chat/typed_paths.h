#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::cli {

/// A path as typed, or as a terminal writes a dropped file: quoted, or with backslashes.
[[nodiscard]] std::filesystem::path typed_path(std::string_view typed);

/// What may follow `typed` to make it a file's name, or a folder's with its slash.
[[nodiscard]] std::vector<std::string> path_endings(std::string_view typed);

}  // namespace minnow::cli
