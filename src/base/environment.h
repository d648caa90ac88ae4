#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace minnow {

[[nodiscard]] std::string_view version();

/// An environment variable. One that is set but empty counts as absent.
[[nodiscard]] std::optional<std::string> environment(const char* name);

/// $XDG_CACHE_HOME, else ~/.cache; empty if there is no home folder.
[[nodiscard]] std::filesystem::path user_cache_dir();

/// With the home folder, if there is one, in place of a first part that is "~".
[[nodiscard]] std::string with_home_expanded(const std::string& path);

/// Where packed weights, converted bundles and profiles live: $MINNOW_HOME, else `minnow` in the
/// user's cache folder, else empty. It may not exist yet, or be writable.
[[nodiscard]] std::filesystem::path minnow_home();

}  // namespace minnow
