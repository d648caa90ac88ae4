#pragma once

#include <string>
#include <string_view>

namespace minnow {

/// With each CRLF, and each lone CR, made a line feed.
[[nodiscard]] inline std::string with_line_feeds(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
  }
  return plain;
}

}  // namespace minnow
