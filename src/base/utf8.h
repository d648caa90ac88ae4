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

[[nodiscard]] bool has_byte_order_mark(std::string_view bytes);

/// Text to UTF-8, from the encoding that its byte-order mark gives, or else from `encoding`, which
/// is one of iconv's names. With neither, it must be UTF-8. A NUL is refused, as the sign of a
/// binary file or of UTF-16. Nothing is guessed or replaced: any fault throws kInvalidArgument.
[[nodiscard]] std::string decode_text(std::string bytes, std::string_view encoding = {});

}  // namespace minnow
