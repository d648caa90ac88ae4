#include "base/environment.h"

#include <cstdlib>

namespace minnow {

std::string_view version() { return MINNOW_VERSION; }

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::filesystem::path user_cache_dir() {
  if (const auto folder = environment("XDG_CACHE_HOME")) return *folder;
  if (const auto home = environment("HOME")) return std::filesystem::path(*home) / ".cache";
  return {};
}

std::filesystem::path minnow_home() {
  if (const auto folder = environment("MINNOW_HOME")) return *folder;
  const std::filesystem::path cache = user_cache_dir();
  return cache.empty() ? cache : cache / "minnow";
}

}  // namespace minnow
