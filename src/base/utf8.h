#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace minnow {

constexpr char32_t kReplacementCharacter = 0xFFFD;

struct Utf8Char {
  enum class Status { kValid, kInvalid, kTruncated };

  char32_t code = kReplacementCharacter;
  size_t bytes = 1;  // When not valid, those that one U+FFFD stands for.
  Status status = Status::kInvalid;
};

/// The first character of `text`, which is not empty. kTruncated means more bytes could mend it.
[[nodiscard]] Utf8Char first_char(std::string_view text);

[[nodiscard]] constexpr bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

/// Counts the bytes that start one.
[[nodiscard]] size_t count_characters(std::string_view text);

void append_utf8(std::string& text, char32_t code);

[[nodiscard]] bool is_valid_utf8(std::string_view text);

/// Replaces each malformed sequence with U+FFFD, as Python's errors="replace" does.
[[nodiscard]] std::string repair_utf8(std::string_view text);

/// Text as editors save it, to UTF-8: with a byte-order mark or none; UTF-8, or UTF-16 or UTF-32 in
/// either order. Bytes that are none of these are read as Windows-1252, unless they hold UTF-8
/// characters too, which marks them as damaged UTF-8.
[[nodiscard]] std::string decode_text(std::string bytes);

}  // namespace minnow
