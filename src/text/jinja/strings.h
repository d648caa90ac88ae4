#pragma once

#include <cstdint>
#include <string_view>

#include "text/jinja/value.h"

// Python's string operations. Each result keeps the literal marks of the bytes that it took.

namespace minnow::text::jinja {

constexpr size_t kNowhere = std::string_view::npos;

enum class Ends { kLeft, kRight, kBoth };
enum class LetterCase {
  kLower,
  kUpper,
  kCapitalize,
  kTitle,      // str.title: a word is a run of letters.
  kJinjaTitle  // The `title` filter: words follow white space, hyphens and opening brackets.
};

[[nodiscard]] bool is_space(char32_t code);
[[nodiscard]] bool is_digit(char32_t code);
[[nodiscard]] bool is_letter(char32_t code);
[[nodiscard]] bool is_lower(char32_t code);
[[nodiscard]] bool is_upper(char32_t code);
[[nodiscard]] bool is_printable(char32_t code);

/// Bytes of white space at the start and at the end.
[[nodiscard]] size_t leading_space(std::string_view text);
[[nodiscard]] size_t trailing_space(std::string_view text);

[[nodiscard]] size_t count_characters(std::string_view text);
/// The byte offset of character `index`, or the size if there are too few.
[[nodiscard]] size_t character_offset(std::string_view text, size_t index);
[[nodiscard]] Items characters(const Text& text);
[[nodiscard]] bool any_character(std::string_view text, FunctionRef<bool(char32_t)> test);

/// As string_view's find and rfind, but counted against the budget. Like every search of a Text,
/// they pass over what only imitates a tag (see Markup).
[[nodiscard]] size_t find_text(const Text& text, const Text& needle, size_t from = 0);
[[nodiscard]] size_t find_last_text(const Text& text, const Text& needle);
/// Whether `needle` stands in `text` at the offset `at`, which may be any.
[[nodiscard]] bool has_text_at(const Text& text, size_t at, const Text& needle);

/// `set` is the characters to remove; if absent, white space.
[[nodiscard]] Text strip(const Text& text, const Value& set, Ends ends);
/// An absent `separator` splits at runs of white space. A negative `limit` is no limit.
[[nodiscard]] Items split(const Text& text, const Value& separator, int64_t limit);
[[nodiscard]] Items split_from_right(const Text& text, const Value& separator, int64_t limit);
[[nodiscard]] Items split_lines(const Text& text, bool keep_ends);
[[nodiscard]] Text join(const Items& texts, const Text& separator);
[[nodiscard]] Text replace(const Text& text, const Text& old, const Text& with, int64_t limit);
[[nodiscard]] Text repeat(const Text& text, int64_t times);
[[nodiscard]] Text change_case(const Text& text, LetterCase letter_case);

/// Has `write` append each character's replacement to a string; the marks carry over.
[[nodiscard]] Text map_characters(const Text& text,
                                  FunctionRef<void(char32_t code, std::string& out)> write);

}  // namespace minnow::text::jinja
