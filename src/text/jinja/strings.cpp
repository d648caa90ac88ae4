#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "base/search.h"
#include "base/utf8.h"
#include "text/jinja/limits.h"
#include "text/jinja/markup.h"

namespace minnow::text::jinja {
namespace {

using CharacterTest = FunctionRef<bool(char32_t)>;

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

/// Bytes at the start of `text` whose characters all pass `test`.
size_t leading(std::string_view text, CharacterTest test) {
  size_t at = 0;
  while (at < text.size()) {
    const Utf8Char next = first_char(text.substr(at));
    if (!test(next.code)) break;
    at += next.bytes;
  }
  StepBudget::spend(1 + at / 4);
  return at;
}

size_t trailing(std::string_view text, CharacterTest test) {
  size_t end = text.size();
  while (end > 0) {
    size_t begin = end - 1;
    while (begin > 0 && continues_character(text[begin])) --begin;
    if (!test(first_char(text.substr(begin)).code)) break;
    end = begin;
  }
  StepBudget::spend(1 + (text.size() - end) / 4);
  return text.size() - end;
}

bool is_line_break(char32_t code) {
  return (code >= 0x0A && code <= 0x0D) || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

void add_piece(Items& pieces, Text piece) {
  StepBudget::spend_bytes(sizeof(Value));
  pieces.emplace_back(std::move(piece));
}

const Text& separator_of(const Value& separator) {
  if (separator.text().empty()) fail("the separator is empty");
  return separator.text();
}

Items split_at_spaces(Text rest, int64_t limit) {
  Items pieces;
  for (; !(rest = strip(rest, {}, Ends::kLeft)).empty(); --limit) {
    const size_t size =
        limit == 0 ? rest.size() : leading(rest.view(), [](char32_t c) { return !is_space(c); });
    add_piece(pieces, rest.part(0, size));
    rest = rest.from(size);
  }
  return pieces;
}

void append_in_case(std::string& out, char32_t code, bool upper) {
  const auto point = static_cast<utf8proc_int32_t>(code);
  if (upper && code == U'ß') {
    out += "SS";
  } else {
    append_utf8(out, upper ? utf8proc_toupper(point) : utf8proc_tolower(point));
  }
}

/// Whether the character after `previous` becomes a capital.
bool capital_follows(char32_t previous, LetterCase letter_case) {
  if (letter_case == LetterCase::kTitle) return !is_lower(previous) && !is_upper(previous);
  if (letter_case == LetterCase::kJinjaTitle) {
    return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != kNowhere;
  }
  return letter_case == LetterCase::kUpper;
}

}  // namespace

bool is_space(char32_t code) {
  if (code < 0x80) return (code >= 0x09 && code <= 0x0D) || (code >= 0x1C && code <= 0x20);
  return is_line_break(code) || category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }
bool is_lower(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LL; }
bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_printable(char32_t code) {
  return code == ' ' ||
         (category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS);
}

size_t leading_space(std::string_view text) {
  return leading(text, [](char32_t code) { return is_space(code); });
}

size_t trailing_space(std::string_view text) {
  return trailing(text, [](char32_t code) { return is_space(code); });
}

size_t count_characters(std::string_view text) {
  StepBudget::spend_bytes(text.size());
  return minnow::count_characters(text);
}

size_t character_offset(std::string_view text, size_t index) {
  return leading(text, [&](char32_t) { return index-- > 0; });
}

Items characters(const Text& text) {
  Items result;
  for (size_t at = 0; at < text.size();) {
    const size_t end = at + first_char(text.view().substr(at)).bytes;
    add_piece(result, text.part(at, end));
    at = end;
  }
  return result;
}

bool any_character(std::string_view text, CharacterTest test) {
  return leading(text, [&](char32_t code) { return !test(code); }) < text.size();
}

bool has_text_at(const Text& text, size_t at, const Text& needle) {
  StepBudget::spend_bytes(needle.size());
  return at <= text.size() && text.view().substr(at).starts_with(needle.view()) &&
         !Markup::is_imitation(text.part(at, at + needle.size()), needle);
}

size_t find_text(const Text& text, const Text& needle, size_t from) {
  if (needle.empty()) return from;
  for (;;) {
    const size_t at = find_in_linear_time(text.view(), needle.view(), from);
    StepBudget::spend_bytes(std::min(at, text.size()) - from + needle.size());
    if (at == kNowhere || !Markup::is_imitation(text.part(at, at + needle.size()), needle)) {
      return at;
    }
    from = at + 1;
  }
}

size_t find_last_text(const Text& text, const Text& needle) {
  for (size_t end = text.size(); end >= needle.size(); --end) {
    if (has_text_at(text, end - needle.size(), needle)) return end - needle.size();
  }
  return kNowhere;
}

Text strip(const Text& text, const Value& set, Ends ends) {
  const auto removed = [&](char32_t code) {
    if (set.is_absent()) return is_space(code);
    return any_character(set.text().view(), [&](char32_t member) { return member == code; });
  };
  const Text rest = ends == Ends::kRight ? text : text.from(leading(text.view(), removed));
  return ends == Ends::kLeft ? rest : rest.part(0, rest.size() - trailing(rest.view(), removed));
}

Items split(const Text& text, const Value& separator, int64_t limit) {
  limit = std::max<int64_t>(limit, -1);
  if (separator.is_absent()) return split_at_spaces(text, limit);
  const Text& needle = separator_of(separator);
  Items pieces;
  size_t begin = 0;
  for (; limit != 0; --limit) {
    const size_t end = find_text(text, needle, begin);
    if (end == kNowhere) break;
    add_piece(pieces, text.part(begin, end));
    begin = end + needle.size();
  }
  add_piece(pieces, text.from(begin));
  return pieces;
}

Items split_from_right(const Text& text, const Value& separator, int64_t limit) {
  const auto reversed = [](const Text& forwards) {
    Items letters = characters(forwards);
    std::reverse(letters.begin(), letters.end());
    return join(letters, {});
  };
  Items pieces;
  if (separator.is_absent()) {
    pieces = split(reversed(text), separator, limit);
    for (Value& piece : pieces) piece = reversed(piece.text());
  } else {
    const Text& needle = separator_of(separator);
    Text rest = text;
    for (limit = std::max<int64_t>(limit, -1); limit != 0; --limit) {
      const size_t at = find_last_text(rest, needle);
      if (at == kNowhere) break;
      add_piece(pieces, rest.from(at + needle.size()));
      rest = rest.part(0, at);
    }
    add_piece(pieces, rest);
  }
  std::reverse(pieces.begin(), pieces.end());
  return pieces;
}

Items split_lines(const Text& text, bool keep_ends) {
  Items lines;
  for (Text rest = text; !rest.empty();) {
    const size_t size = leading(rest.view(), [](char32_t code) { return !is_line_break(code); });
    const std::string_view tail = rest.view().substr(size);
    size_t end = size;
    if (!tail.empty()) end += tail.starts_with("\r\n") ? 2 : first_char(tail).bytes;
    add_piece(lines, rest.part(0, keep_ends ? end : size));
    rest = rest.from(end);
  }
  return lines;
}

Text join(const Items& texts, const Text& separator) {
  StepBudget::spend(texts.size());
  TextBuilder out;
  for (const Value& piece : texts) {
    if (&piece != texts.data()) out.append(separator);
    out.append(piece.text());
  }
  return out.finish();
}

Text replace(const Text& text, const Text& old, const Text& with, int64_t limit) {
  if (!old.empty()) return join(split(text, old, limit), with);
  TextBuilder out;
  limit = std::max<int64_t>(limit, -1);
  for (const Value& character : characters(text)) {
    if (limit != 0) {
      out.append(with);
      --limit;
    }
    out.append(character.text());
  }
  if (limit != 0) out.append(with);
  return out.finish();
}

Text repeat(const Text& text, int64_t times) {
  TextBuilder out;
  for (int64_t i = 0; i < times && !text.empty(); ++i) out.append(text);
  return out.finish();
}

Text change_case(const Text& text, LetterCase letter_case) {
  bool capital = letter_case != LetterCase::kLower;
  return map_characters(text, [&](char32_t code, std::string& out) {
    append_in_case(out, code, capital);
    capital = capital_follows(code, letter_case);
  });
}

Text map_characters(const Text& text, FunctionRef<void(char32_t, std::string&)> write) {
  TextBuilder out;
  text.for_each_run([&](std::string_view run, bool literal) {
    std::string mapped;
    leading(run, [&](char32_t code) {
      write(code, mapped);
      return true;
    });
    out.append(mapped, literal);
  });
  return out.finish();
}

}  // namespace minnow::text::jinja
