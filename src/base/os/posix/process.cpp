#include "base/os/process.h"

#include <unistd.h>

#include <array>
#include <cstdlib>

#include "base/environment.h"
#include "base/os/file.h"

namespace minnow::os {

int64_t process_id() { return getpid(); }

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

std::filesystem::path home_folder() {
  std::string home = environment("HOME").value_or("");
  if (!is_phone()) return home;
  // Termux has a home. An app has only its cache folder, and `adb shell` a home that is read-only.
  for (const std::string& folder :
       {home, environment("TMPDIR").value_or(""), std::string("/data/local/tmp")}) {
    if (is_writable(folder)) return folder;
  }
  return home;
}

std::string format_time(const std::string& pattern, std::time_t time, TimeZone zone) {
  std::tm parts{};
  (zone == TimeZone::kUtc ? gmtime_r : localtime_r)(&time, &parts);
  std::array<char, 1024> text{};
  return {text.data(), std::strftime(text.data(), text.size(), pattern.c_str(), &parts)};
}

}  // namespace minnow::os
