#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "base/utf8.h"

namespace minnow::text {
namespace {

using Code = utf8proc_int32_t;

constexpr size_t kLongestDecomposition = 32;  // Unicode promises at most 18.

bool is_ascii(char byte) { return static_cast<unsigned char>(byte) < 0x80; }

int combining_class(Code code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own ordering is a bubble sort, which is quadratic in the length of a run.
void order_marks(std::vector<Code>& codes) {
  const auto is_mark = [](Code code) { return combining_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    if (std::ranges::is_sorted(begin, end, {}, combining_class)) continue;
    std::map<int, std::vector<Code>> by_class;
    for (auto at = begin; at != end; ++at) by_class[combining_class(*at)].push_back(*at);
    auto out = begin;
    for (const auto& [number, marks] : by_class) out = std::ranges::copy(marks, out).out;
  }
}

void append_normalized(std::string& out, std::string_view valid, NormalForm form) {
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE | (form.compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (form.compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<Code> codes;
  std::array<Code, kLongestDecomposition> parts{};
  while (!valid.empty()) {
    const Utf8Char next = first_char(valid);
    const auto count = utf8proc_decompose_char(static_cast<Code>(next.code), parts.data(),
                                               parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    valid.remove_prefix(next.bytes);
  }
  order_marks(codes);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
  for (const Code code : codes) append_utf8(out, static_cast<char32_t>(code));
}

size_t last_char_start(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && text.size() - start < 4 && continues_character(text[start])) --start;
  return start;
}

}  // namespace

std::string to_normal_form(std::string_view text, NormalForm form) {
  if (std::ranges::all_of(text, is_ascii)) return std::string(text);
  std::string out;
  while (!text.empty()) {
    const size_t valid = valid_prefix(text);
    append_normalized(out, text.substr(0, valid), form);
    out += text.substr(valid, 1);
    text.remove_prefix(std::min(valid + 1, text.size()));
  }
  return out;
}

std::string map_characters(std::string_view text,
                           FunctionRef<void(char32_t, std::string&)> rewrite) {
  std::string out;
  while (!text.empty()) {
    const Utf8Char next = first_char(text);
    if (next.status == Utf8Char::Status::kValid) {
      rewrite(next.code, out);
    } else {
      out += text.substr(0, next.bytes);
    }
    text.remove_prefix(next.bytes);
  }
  return out;
}

size_t valid_prefix(std::string_view text) {
  size_t at = 0;
  while (at < text.size()) {
    if (is_ascii(text[at])) {
      ++at;
      continue;
    }
    const Utf8Char next = first_char(text.substr(at));
    if (next.status != Utf8Char::Status::kValid) break;
    at += next.bytes;
  }
  return at;
}

char32_t last_char(std::string_view text) {
  text.remove_prefix(last_char_start(text));
  const Utf8Char last = first_char(text);
  return last.bytes == text.size() ? last.code : kReplacementCharacter;
}

bool is_white_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_word_char(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(code));
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || code == 0x200C || code == 0x200D;
}

std::string_view trim_left(std::string_view text) {
  while (!text.empty() && is_white_space(first_char(text).code)) {
    text.remove_prefix(first_char(text).bytes);
  }
  return text;
}

std::string_view trim_right(std::string_view text) {
  while (!text.empty() && is_white_space(last_char(text))) {
    text = text.substr(0, last_char_start(text));
  }
  return text;
}

}  // namespace minnow::text
