#include "base/utf8.h"

#include <algorithm>
#include <array>
#include <cstdint>

namespace minnow {
namespace {

using namespace std::string_view_literals;

bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

std::string decode_units(std::string_view bytes, size_t width, bool big_endian) {
  const auto unit_at = [&](size_t at) {
    char32_t unit = 0;
    for (size_t i = 0; i < width; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : width - 1 - i)]);
    }
    return unit;
  };
  std::string text;
  for (size_t at = 0; at + width <= bytes.size(); at += width) {
    char32_t code = unit_at(at);
    if (width == 2 && code >> 10 == 0x36 && at + 4 <= bytes.size() &&
        unit_at(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10) + (unit_at(at) & 0x3FF);
    }
    append_utf8(text, code);
  }
  return text;
}

std::string decode_windows_1252(std::string_view bytes) {
  static constexpr std::u32string_view kFrom0x80 =
      U"€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008DŽ\u008F\u0090‘’“”•–—˜™š›œ\u009DžŸ";
  std::string text;
  for (const char byte : bytes) {
    const auto code = static_cast<uint8_t>(byte);
    append_utf8(text, code >= 0x80 && code < 0xA0 ? kFrom0x80[code - 0x80] : code);
  }
  return text;
}

bool has_multibyte_character(std::string_view text) {
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    if (next.status == Utf8Char::Status::kValid && next.bytes > 1) return true;
    text.remove_prefix(next.bytes);
  }
  return false;
}

}  // namespace

Utf8Char first_char(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1, Utf8Char::Status::kValid};
  if (lead < 0xC2 || lead > 0xF4) return {};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {.bytes = i, .status = Utf8Char::Status::kTruncated};
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte < lowest || byte > highest) return {.bytes = i};
    code = code << 6 | (byte & 0x3FU);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {code, length, Utf8Char::Status::kValid};
}

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

void append_utf8(std::string& text, char32_t code) {
  if (code > 0x10FFFF || is_surrogate(code)) code = kReplacementCharacter;
  const int tail = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  static constexpr std::array<uint8_t, 4> kLead{0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLead[tail] | code >> (6 * tail));
  for (int i = tail - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    if (next.status != Utf8Char::Status::kValid) return false;
    text.remove_prefix(next.bytes);
  }
  return true;
}

std::string repair_utf8(std::string_view text) {
  std::string repaired;
  repaired.reserve(text.size());
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    append_utf8(repaired, next.code);
    text.remove_prefix(next.bytes);
  }
  return repaired;
}

std::string decode_text(std::string bytes) {
  const std::string_view view = bytes;
  if (view.starts_with("\xFF\xFE\0\0"sv)) return decode_units(view.substr(4), 4, false);
  if (view.starts_with("\0\0\xFE\xFF"sv)) return decode_units(view.substr(4), 4, true);
  if (view.starts_with("\xFF\xFE")) return decode_units(view.substr(2), 2, false);
  if (view.starts_with("\xFE\xFF")) return decode_units(view.substr(2), 2, true);
  // With no mark, UTF-16 shows by the zero half of its first character, if that is a Latin one.
  if (view.size() >= 2 && view.size() % 2 == 0 && (view[0] == '\0') != (view[1] == '\0')) {
    return decode_units(view, 2, view[0] == '\0');
  }
  if (view.starts_with("\xEF\xBB\xBF")) return repair_utf8(view.substr(3));
  if (is_valid_utf8(view)) return bytes;
  return has_multibyte_character(view) ? repair_utf8(view) : decode_windows_1252(view);
}

}  // namespace minnow
