#include "cli/format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/utf8.h"

namespace minnow::cli {
std::string format_bytes(int64_t count) {
  if (count < 1000) return fmt::format("{} B", count);
  auto bytes = static_cast<double>(count);
  for (const char* unit : {"kB", "MB"}) {
    bytes /= 1000;
    if (bytes < 999.95) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.2f} GB", bytes / 1000);
}

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string format_table(const Table& rows, int indent) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], count_characters(row[i]));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    text.append(indent, ' ');
    for (size_t i = 0; i < row.size(); ++i) {
      text += row[i];
      if (i + 1 < row.size()) text.append(widths[i] + kGap - count_characters(row[i]), ' ');
    }
    text += '\n';
  }
  return text;
}

std::string format_section(const std::string& heading, const Table& rows) {
  return heading + "\n" + format_table(rows.empty() ? Table{{"none"}} : rows, 2) + "\n";
}

std::string harmless(std::string_view text) {
  constexpr char32_t kControlPictures = 0x2400;
  std::string shown;
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    text.remove_prefix(next.bytes);
    char32_t code = next.code;
    if (code == '\r') continue;
    if (code < 0x20 && code != '\n' && code != '\t') code += kControlPictures;
    if (code >= 0x7F && code < 0xA0) code = kReplacementCharacter;
    append_utf8(shown, code);
  }
  return shown;
}

std::string_view head(std::string_view text, size_t bytes) {
  while (bytes > 0 && bytes < text.size() && continues_character(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

}  // namespace minnow::cli
