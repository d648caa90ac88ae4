#include "text/grammar/pattern_parser.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <utility>

#include "base/utf8.h"

namespace minnow::text::grammar {
namespace {

constexpr size_t kMaxPatternBytes = 10'000;
constexpr int kMaxGroupDepth = 64;

CharSet only(char32_t code) { return {{code, code}}; }

bool is_single(const CharSet& set) { return set.size() == 1 && set[0].first == set[0].last; }

/// What `\d`, `\w` and `\s` stand for.
CharSet named_class(char letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class PatternParser {
 public:
  explicit PatternParser(std::string_view source) : rest_(source) {}

  Pattern whole() {
    if (rest_.size() > kMaxPatternBytes) fail("it is longer than 10,000 bytes");
    Pattern pattern = choice(0);
    if (!rest_.empty()) fail("a ) closes no group");
    return pattern;
  }

 private:
  using Kind = Pattern::Kind;

  [[noreturn]] static void fail(std::string_view why) {
    throw Error(ErrorCode::kInvalidArgument, "{}", why);
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t take_char() {
    if (rest_.empty()) fail("it ends too soon");
    const Utf8Char next = first_char(rest_);
    rest_.remove_prefix(next.bytes);
    return next.code;
  }

  std::optional<uint32_t> take_number(int base, size_t most_digits) {
    const std::string_view digits = rest_.substr(0, most_digits);
    uint32_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
    if (error != std::errc()) return std::nullopt;
    rest_.remove_prefix(end - digits.begin());
    return value;
  }

  Pattern choice(int depth) {
    if (depth > kMaxGroupDepth) fail("its groups are nested more than 64 deep");
    Pattern result{.kind = Kind::kChoice};
    do {
      Pattern& sequence = result.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(repeated(atom(depth)));
      }
    } while (take("|"));
    if (result.parts.size() == 1) return std::move(result.parts[0]);
    return result;
  }

  Pattern repeated(Pattern part) {
    const std::optional<Count> count = quantifier();
    if (!count) return part;
    if (count->least > count->most) fail("a repetition's bounds are out of order");
    take("?");  // Laziness does not change what matches.
    Pattern result{.kind = Kind::kRepeat, .count = *count};
    result.parts.push_back(std::move(part));
    return result;
  }

  std::optional<Count> quantifier() {
    if (take("*")) return Count();
    if (take("+")) return Count{1, kUnbounded};
    if (take("?")) return Count{0, 1};
    const std::string_view before = rest_;
    if (!take("{")) return std::nullopt;
    const std::optional<uint32_t> least = take_number(10, 9);
    const std::optional<uint32_t> most = take(",") ? take_number(10, 9) : least;
    if ((least || most) && take("}")) {
      return Count{static_cast<int32_t>(least.value_or(0)),
                   static_cast<int32_t>(most.value_or(kUnbounded))};
    }
    rest_ = before;  // The brace is a character.
    return std::nullopt;
  }

  Pattern atom(int depth) {
    if (take("(")) return group(depth + 1);
    if (take("^") || take("\\A")) return {.kind = Kind::kStart};
    if (take("$") || take("\\Z") || take("\\z")) return {.kind = Kind::kEnd};
    if (quantifier()) fail("a repetition has nothing to repeat");
    if (take(".")) {
      return {Kind::kChars, inverse({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    }
    return {Kind::kChars, take("[") ? bracketed() : member()};
  }

  Pattern group(int depth) {
    Pattern result;
    if (take("?=")) {
      result.kind = Kind::kAhead;
    } else if (take("?!")) {
      result.kind = Kind::kNotAhead;
    } else if (take("?<=") || take("?<!")) {
      fail("look-behind cannot be enforced");
    } else if (take("?<") || take("?P<")) {
      while (take_char() != '>') {
      }
    } else if (!take("?:") && take("?")) {
      fail("flags and other (? groups cannot be enforced");
    }
    result.parts.push_back(choice(depth));
    if (!take(")")) fail("a ( is not closed");
    return result;
  }

  CharSet bracketed() {
    const bool negated = take("^");
    CharSet ranges;
    while (!take("]")) {
      if (rest_.starts_with("[:")) fail("classes such as [:alpha:] cannot be enforced");
      CharSet item = member();
      if (is_single(item) && !rest_.starts_with("-]") && take("-")) {
        const CharSet end = member();
        if (!is_single(end) || end[0].last < item[0].first) fail("a range is out of order");
        item[0].last = end[0].last;
      }
      ranges.insert(ranges.end(), item.begin(), item.end());
    }
    return negated ? inverse(normalised(ranges)) : normalised(ranges);
  }

  /// A character, or an escape.
  CharSet member() {
    if (!take("\\")) return only(take_char());
    const char32_t code = take_char();
    if (code > 0x7F || std::isalnum(static_cast<int>(code)) == 0) return only(code);
    const auto letter = static_cast<char>(code);
    switch (letter) {
      case 'd':
      case 'w':
      case 's': return named_class(letter);
      case 'D':
      case 'W':
      case 'S': return inverse(named_class(static_cast<char>(std::tolower(letter))));
      case 'n': return only('\n');
      case 'r': return only('\r');
      case 't': return only('\t');
      case 'f': return only('\f');
      case 'v': return only('\v');
      case '0': return only(take_number(8, 2).value_or(0));
      case 'x': return only(hexadecimal(2));
      case 'u': return only(unicode_escape());
      default: fail(fmt::format("\\{} cannot be enforced", letter));
    }
  }

  char32_t hexadecimal(size_t digits) {
    const bool braced = take("{");
    const size_t before = rest_.size();
    const std::optional<uint32_t> code = take_number(16, braced ? 6 : digits);
    const bool whole = braced ? take("}") : before - rest_.size() == digits;
    if (!code || !whole || *code > kLastChar) fail("a hexadecimal escape is malformed");
    return *code;
  }

  char32_t unicode_escape() {
    const char32_t code = hexadecimal(4);
    if (code < 0xD800 || code > 0xDFFF) return code;
    const std::string_view before = rest_;
    const char32_t low = code < 0xDC00 && take("\\u") ? hexadecimal(4) : 0;
    if (low >= 0xDC00 && low <= 0xDFFF) return 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    rest_ = before;
    return code;
  }

  std::string_view rest_;
};

}  // namespace

Pattern parse_pattern(std::string_view source) { return PatternParser(source).whole(); }

}  // namespace minnow::text::grammar
