#include "base/os/encodings.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/ascii.h"
#include "base/os/windows/win32.h"
#include "base/utf8.h"

namespace minnow::os {
namespace {

/// `name` is in lower case, with no hyphens or underscores. 0 if it is unknown.
UINT code_page_of(std::string_view name) {
  constexpr auto kNamed = std::to_array<std::pair<std::string_view, UINT>>({
      {" utf8 ", CP_UTF8},
      {" ascii usascii ", 20127},
      {" latin1 ", 28591},
      {" latin2 ", 28592},
      {" latin9 ", 28605},
      {" gbk gb2312 euccn ", 936},
      {" gb18030 ", 54936},
      {" big5 ", 950},
      {" shiftjis sjis ", 932},
      {" eucjp ", 20932},
      {" euckr uhc ", 949},
      {" koi8r ", 20866},
      {" koi8u ", 21866},
      {" macintosh macroman ", 10000},
  });
  for (const auto& [names, page] : kNamed) {
    if (is_among(name, names)) return page;
  }
  constexpr auto kNumbered = std::to_array<std::pair<std::string_view, UINT>>(
      {{"windows", 0}, {"cp", 0}, {"ibm", 0}, {"iso8859", 28590}});
  for (const auto& [prefix, base] : kNumbered) {
    const char* end = name.data() + name.size();
    if (UINT number = 0; name.starts_with(prefix) &&
                         std::from_chars(name.data() + prefix.size(), end, number).ptr == end) {
      return base + number;
    }
  }
  return 0;
}

/// UTF-16 or UTF-32, which have no code page.
Converted from_units(std::span<const char> bytes, size_t width, bool big_endian) {
  const auto unit_at = [&](size_t at) -> char32_t {
    if (at + width > bytes.size()) return 0xFFFFFFFF;
    char32_t unit = 0;
    for (size_t i = 0; i < width; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : width - 1 - i)]);
    }
    return unit;
  };
  Converted converted;
  for (size_t& at = converted.bytes_used;;) {
    char32_t code = unit_at(at);
    const bool is_pair = width == 2 && IS_SURROGATE_PAIR(code, unit_at(at + 2));
    if (is_pair) code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(at + 2) & 0x3FF));
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return converted;
    append_utf8(converted.text, code);
    at += is_pair ? 4 : width;
  }
}

/// Adds all of `bytes` or none.
bool add_in_code_page(Converted& converted, std::span<const char> bytes, UINT page) {
  std::wstring wide(bytes.size(), L'\0');
  const auto size = static_cast<int>(bytes.size());
  wide.resize(
      MultiByteToWideChar(page, MB_ERR_INVALID_CHARS, bytes.data(), size, wide.data(), size));
  if (wide.empty()) return false;
  converted.text += narrow(wide);
  converted.bytes_used += bytes.size();
  return true;
}

}  // namespace

std::optional<Converted> to_utf8(std::span<char> bytes, const std::string& encoding) {
  std::string name = lower_case(encoding);
  std::erase_if(name, [](char letter) { return letter == '-' || letter == '_'; });
  if (is_among(name, " utf16 utf16le utf16be utf32 utf32le utf32be ")) {
    return from_units(bytes, name.starts_with("utf16") ? 2 : 4, name.ends_with("be"));
  }
  const UINT page = code_page_of(name);
  if (page == 0 || !IsValidCodePage(page)) return std::nullopt;
  Converted converted;
  if (add_in_code_page(converted, bytes, page)) return converted;
  // The system does not say where the fault is, so it is given one character after another.
  for (size_t size = 1; size <= std::min<size_t>(4, bytes.size() - converted.bytes_used);) {
    const bool added = add_in_code_page(converted, bytes.subspan(converted.bytes_used, size), page);
    size = added ? 1 : size + 1;
  }
  return converted;
}

}  // namespace minnow::os
