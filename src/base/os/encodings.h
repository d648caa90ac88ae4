#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace minnow::os {

struct Converted {
  std::string text;
  size_t bytes_used = 0;  // Fewer than were given, if the next is not valid in the encoding.
};

/// `encoding` is one of iconv's names. Nothing if the system does not know it.
[[nodiscard]] std::optional<Converted> to_utf8(std::span<char> bytes, const std::string& encoding);

}  // namespace minnow::os
