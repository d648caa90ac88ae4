#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace minnow::cli {

/// "512 B", "84.3 MB": in powers of 1,000.
[[nodiscard]] std::string format_bytes(int64_t count);

/// "0:07", "12:30", "1:02:03".
[[nodiscard]] std::string format_duration(double seconds);

using Table = std::vector<std::vector<std::string>>;

/// Left-aligned columns, each row indented by `indent` spaces.
[[nodiscard]] std::string format_table(const Table& rows, int indent = 0);

/// A heading over indented rows, or over "none"; then an empty line.
[[nodiscard]] std::string format_section(const std::string& heading, const Table& rows);

/// Text that cannot drive a terminal: valid UTF-8 whose control characters, but for tabs and line
/// feeds, are shown as symbols. Carriage returns are dropped.
[[nodiscard]] std::string harmless(std::string_view text);

/// At most `bytes` bytes from the start, ending between two characters.
[[nodiscard]] std::string_view head(std::string_view text, size_t bytes);

}  // namespace minnow::cli
