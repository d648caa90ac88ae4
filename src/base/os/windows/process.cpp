#include "base/os/process.h"

#include <fmt/core.h>

#include <array>

#include "base/environment.h"
#include "base/os/windows/win32.h"

namespace minnow::os {
namespace {

/// The C library has only the fields of C89, and refuses a whole pattern that holds another.
std::string time_field(char letter, const std::tm& parts) {
  const auto library = [&](const std::string& pattern) {
    std::array<char, 128> text{};
    return std::string(text.data(),
                       std::strftime(text.data(), text.size(), pattern.c_str(), &parts));
  };
  switch (letter) {
    case 'D': return library("%m/%d/%y");
    case 'F': return library("%Y-%m-%d");
    case 'R': return library("%H:%M");
    case 'T': return library("%H:%M:%S");
    case 'r': return library("%I:%M:%S %p");
    case 'h': return library("%b");
    case 'e': return fmt::format("{:2}", parts.tm_mday);
    case 'k': return fmt::format("{:2}", parts.tm_hour);
    case 'l': return fmt::format("{:2}", (parts.tm_hour + 11) % 12 + 1);
    case 'u': return fmt::format("{}", (parts.tm_wday + 6) % 7 + 1);
    case 'n': return "\n";
    case 't': return "\t";
    default: break;
  }
  const std::string field{'%', letter};
  const bool is_known =
      std::string_view("aAbBcdHIjmMpSUwWxXyYzZ%").find(letter) != std::string::npos;
  return is_known ? library(field) : field;
}

}  // namespace

int64_t process_id() { return GetCurrentProcessId(); }

std::optional<std::string> variable(const char* name) {
  const std::wstring wide_name = widen(name);
  std::wstring value(GetEnvironmentVariableW(wide_name.c_str(), nullptr, 0), L'\0');
  if (value.empty()) return std::nullopt;
  value.resize(GetEnvironmentVariableW(wide_name.c_str(), value.data(), value.size()));
  return narrow(value);
}

// Python, and so the hub's own client, looks here and not at HOME.
std::filesystem::path home_folder() { return environment("USERPROFILE").value_or(""); }

bool is_phone() { return false; }

std::string format_time(const std::string& pattern, std::time_t time, TimeZone zone) {
  std::tm parts{};
  if ((zone == TimeZone::kUtc ? gmtime_s(&parts, &time) : localtime_s(&parts, &time)) != 0)
    return {};
  std::string text;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%' || at + 1 == pattern.size()) {
      text += pattern[at];
      continue;
    }
    const bool is_unpadded = pattern[at + 1] == '-' && at + 2 < pattern.size();
    at += is_unpadded ? 2 : 1;
    std::string field = time_field(pattern[at], parts);
    while (is_unpadded && field.size() > 1 && (field[0] == '0' || field[0] == ' '))
      field.erase(0, 1);
    text += field;
  }
  return text.size() < 1024 ? text : "";
}

}  // namespace minnow::os
