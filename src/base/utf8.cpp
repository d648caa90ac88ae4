#include "base/utf8.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "base/error.h"
#include "base/os/encodings.h"

namespace minnow {
namespace {

using namespace std::string_view_literals;

bool is_surrogate(char32_t code) { return code >= 0xD800 && code <= 0xDFFF; }

struct ByteOrderMark {
  std::string_view bytes;
  std::string_view encoding;
};

// UTF-32's little-endian mark begins with UTF-16's, so it comes first.
constexpr std::array<ByteOrderMark, 5> kMarks = {{{"\xEF\xBB\xBF", "UTF-8"},
                                                  {"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                                  {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                                  {"\xFF\xFE", "UTF-16LE"},
                                                  {"\xFE\xFF", "UTF-16BE"}}};

const ByteOrderMark* mark_of(std::string_view bytes) {
  const auto* mark = std::ranges::find_if(
      kMarks, [&](const ByteOrderMark& one) { return bytes.starts_with(one.bytes); });
  return mark == kMarks.end() ? nullptr : mark;
}

size_t valid_utf8_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const Utf8Char next = first_char(text.substr(length));
    if (next.status != Utf8Char::Status::kValid) break;
    length += next.bytes;
  }
  return length;
}

std::string describe_fault(char byte, std::string_view text_before) {
  return fmt::format("line {} has the byte 0x{:02X}", 1 + std::ranges::count(text_before, '\n'),
                     static_cast<uint8_t>(byte));
}

std::string convert_to_utf8(std::span<char> bytes, const std::string& encoding) {
  std::optional<os::Converted> converted = os::to_utf8(bytes, encoding);
  if (!converted) {
    throw Error(ErrorCode::kInvalidArgument,
                "there is no encoding named '{:.60}'; `iconv -l` lists the names", encoding);
  }
  if (converted->bytes_used < bytes.size()) {
    throw Error(ErrorCode::kInvalidArgument, "the text is not valid {}: {}", encoding,
                describe_fault(bytes[converted->bytes_used], converted->text));
  }
  return std::move(converted->text);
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

bool is_valid_utf8(std::string_view text) { return valid_utf8_length(text) == text.size(); }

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

bool has_byte_order_mark(std::string_view bytes) { return mark_of(bytes) != nullptr; }

std::string decode_text(std::string bytes, std::string_view encoding) {
  if (const ByteOrderMark* mark = mark_of(bytes)) {
    bytes.erase(0, mark->bytes.size());
    encoding = mark->encoding;
  }
  if (!encoding.empty()) {
    bytes = convert_to_utf8(bytes, std::string(encoding));
    if (bytes.find('\0') != std::string::npos) {
      throw Error(ErrorCode::kInvalidArgument,
                  "read as {}, this holds a NUL, so it is a binary file or has another encoding",
                  encoding);
    }
  }
  const size_t end = std::min(valid_utf8_length(bytes), bytes.find('\0'));
  if (end == bytes.size()) return bytes;
  throw Error(
      ErrorCode::kInvalidArgument,
      "this is not UTF-8 text: {}. If it is text, save it as UTF-8, or name the encoding of "
      "a command's input with --encoding",
      describe_fault(bytes[end], std::string_view(bytes).substr(0, end)));
}

}  // namespace minnow
