#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>
#include <optional>
#include <string>

// This process and its surroundings. All text is UTF-8.

namespace minnow::os {

[[nodiscard]] int64_t process_id();

/// An environment variable, even if it is empty.
[[nodiscard]] std::optional<std::string> variable(const char* name);

/// Empty if there is none.
[[nodiscard]] std::filesystem::path home_folder();

/// Whether this is Android, which a static program for Linux learns only as it runs.
[[nodiscard]] bool is_phone();

enum class TimeZone : uint8_t { kLocal, kUtc };

/// As POSIX's strftime. A result of over 1,023 bytes gives nothing.
[[nodiscard]] std::string format_time(const std::string& pattern, std::time_t time, TimeZone zone);

}  // namespace minnow::os
