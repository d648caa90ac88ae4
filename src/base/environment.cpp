#include "base/environment.h"

#include "base/os/process.h"

namespace minnow {

std::string_view version() { return MINNOW_VERSION; }

std::optional<std::string> environment(const char* name) {
  std::optional<std::string> value = os::variable(name);
  if (value && value->empty()) value.reset();
  return value;
}

std::filesystem::path user_cache_dir() {
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder;
  const std::filesystem::path home = os::home_folder();
  return home.empty() ? home : home / ".cache";
}

std::string with_home_expanded(const std::string& path) {
  constexpr char kSeparator = std::filesystem::path::preferred_separator;
  if (!path.starts_with('~') || (path.size() > 1 && path[1] != '/' && path[1] != kSeparator)) {
    return path;
  }
  const std::filesystem::path home = os::home_folder();
  return home.empty() ? path : home.string() + path.substr(1);
}

std::filesystem::path minnow_home() {
  if (const auto folder = environment("MINNOW_HOME")) return *folder;
  const std::filesystem::path cache = user_cache_dir();
  return cache.empty() ? cache : cache / "minnow";
}

}  // namespace minnow
