#include "text/jinja/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/decimal.h"
#include "base/utf8.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"

namespace minnow::text::jinja {
namespace {

bool is_ascii_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_name_byte(char byte) {
  const auto code = static_cast<unsigned char>(byte);
  return code >= 0x80 || byte == '_' || is_ascii_digit(byte) || is_letter(code);
}

/// Line ends become \n, and one at the very end is dropped.
std::string normalise_lines(std::string_view source) {
  std::string text;
  for (size_t i = 0; i < source.size(); ++i) {
    if (source.substr(i).starts_with("\r\n")) continue;
    text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), line_(line) {}

  std::vector<Token> run() {
    while (at_ < source_.size()) {
      const size_t tag = next_tag(at_);
      read_data(tag);
      if (tag < source_.size()) read_tag();
    }
    emit(Token::Kind::kEnd, "the end of the template");
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] char byte_at(size_t at) const { return at < source_.size() ? source_[at] : '\0'; }
  [[nodiscard]] std::string_view rest() const { return source_.substr(at_); }

  void advance(size_t bytes) {
    const std::string_view passed = rest().substr(0, bytes);
    line_ += static_cast<int>(std::count(passed.begin(), passed.end(), '\n'));
    at_ += passed.size();
  }

  void emit(Token::Kind kind, std::string_view spelling, Value value = {}) {
    tokens_.push_back({kind, line_, std::string(spelling), std::move(value)});
  }

  [[nodiscard]] size_t next_tag(size_t from) const {
    for (size_t at = source_.find('{', from); at != kNowhere; at = source_.find('{', at + 1)) {
      const char next = byte_at(at + 1);
      if (next == '{' || next == '%' || next == '#') return at;
    }
    return source_.size();
  }

  /// The offset just after the opening delimiter at `tag` and its sign.
  [[nodiscard]] size_t tag_inside(size_t tag) const {
    return tag + (byte_at(tag + 2) == '-' || byte_at(tag + 2) == '+' ? 3 : 2);
  }

  void read_data(size_t tag) {
    std::string_view data = source_.substr(at_, tag - at_);
    const char sign = byte_at(tag + 2);
    if (sign == '-') {
      data.remove_suffix(trailing_space(data));
    } else if (tag < source_.size() && sign != '+' && byte_at(tag + 1) != '{') {
      const size_t last_line = data.rfind('\n') + 1;
      const bool starts_line = last_line > 0 || at_ == 0 || source_[at_ - 1] == '\n';
      if (starts_line && trailing_space(data) >= data.size() - last_line) {
        data = data.substr(0, last_line);
      }
    }
    if (!data.empty()) emit(Token::Kind::kData, "text", Text(data));
    advance(tag - at_);
  }

  /// Passes `closer` if it is next, with its sign and the white space that it removes.
  bool accept_closer(std::string_view closer, bool trim_line) {
    const char sign = byte_at(at_);
    const size_t signed_by = sign == '-' || (sign == '+' && closer != "}}") ? 1 : 0;
    if (!rest().substr(signed_by).starts_with(closer)) return false;
    advance(signed_by + closer.size());
    if (sign == '-') advance(leading_space(rest()));
    if (signed_by == 0 && trim_line && byte_at(at_) == '\n') advance(1);
    return true;
  }

  /// If the tag at `tag` is a block that holds only `word`, the offset of its closer.
  [[nodiscard]] size_t lone_word_end(size_t tag, std::string_view word) const {
    if (byte_at(tag + 1) != '%') return kNowhere;
    size_t at = tag_inside(tag);
    at += leading_space(source_.substr(at));
    if (!source_.substr(at).starts_with(word)) return kNowhere;
    at += word.size();
    at += leading_space(source_.substr(at));
    const size_t sign = byte_at(at) == '-' || byte_at(at) == '+' ? 1 : 0;
    return source_.substr(at + sign).starts_with("%}") ? at : kNowhere;
  }

  void read_tag() {
    if (const size_t end = lone_word_end(at_, "raw"); end != kNowhere) return read_raw(end);
    const char type = source_[at_ + 1];
    advance(tag_inside(at_) - at_);
    if (type == '#') return skip_comment();
    emit(type == '{' ? Token::Kind::kOutputBegin : Token::Kind::kBlockBegin, "a tag");
    const std::string_view closer = type == '{' ? "}}" : "%}";
    for (open_braces_ = 0;;) {
      advance(leading_space(rest()));
      if (rest().empty()) fail("a tag is not closed with '{}'", closer);
      if (open_braces_ == 0 && accept_closer(closer, type == '%')) break;
      read_token();
    }
    emit(Token::Kind::kTagEnd, closer);
  }

  void skip_comment() {
    while (!accept_closer("#}", true)) {
      if (rest().empty()) fail("a comment is not closed");
      advance(1);
    }
  }

  void read_raw(size_t closer) {
    advance(closer - at_);
    accept_closer("%}", false);
    for (size_t tag = next_tag(at_); tag < source_.size(); tag = next_tag(tag + 1)) {
      if (const size_t end = lone_word_end(tag, "endraw"); end != kNowhere) {
        read_data(tag);
        advance(end - at_);
        accept_closer("%}", true);
        return;
      }
    }
    fail("'raw' lacks its 'endraw'");
  }

  void read_token() {
    const char first = source_[at_];
    if (first == '"' || first == '\'') return read_string(first);
    if (is_ascii_digit(first)) return read_number();
    size_t size = 0;
    while (is_name_byte(byte_at(at_ + size))) ++size;
    if (size == 0) return read_symbol();
    emit(Token::Kind::kName, rest().substr(0, size));
    advance(size);
  }

  void read_symbol() {
    static constexpr std::array kPairs = {"//", "**", "==", "!=", "<=", ">="};
    std::string_view symbol = rest().substr(0, 2);
    if (std::find(kPairs.begin(), kPairs.end(), symbol) == kPairs.end())
      symbol = symbol.substr(0, 1);
    if (symbol == "{") ++open_braces_;
    if (symbol == "}" && open_braces_ > 0) --open_braces_;
    emit(Token::Kind::kSymbol, symbol);
    advance(symbol.size());
  }

  [[nodiscard]] size_t digits_end(size_t at) const {
    while (is_ascii_digit(byte_at(at)) || (byte_at(at) == '_' && is_ascii_digit(byte_at(at + 1)))) {
      ++at;
    }
    return at;
  }

  /// The end of any fraction and exponent that follow the digits ending at `end`.
  [[nodiscard]] size_t float_end(size_t end) const {
    if (byte_at(end) == '.' && is_ascii_digit(byte_at(end + 1))) end = digits_end(end + 1);
    if (byte_at(end) != 'e' && byte_at(end) != 'E') return end;
    const size_t exponent = end + (byte_at(end + 1) == '-' || byte_at(end + 1) == '+' ? 2 : 1);
    return is_ascii_digit(byte_at(exponent)) ? digits_end(exponent) : end;
  }

  template <typename Number>
  void emit_number(size_t end) {
    std::string digits(source_.substr(at_, end - at_));
    std::erase(digits, '_');
    Number number{};
    if (from_decimal(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
      fail("the number {} is out of range", digits);
    }
    emit(Token::Kind::kConstant, digits, number);
    advance(end - at_);
  }

  void read_number() {
    const size_t whole = digits_end(at_);
    // In `rows.0.1` both numbers are subscripts.
    const size_t end = source_[at_ - 1] == '.' ? whole : float_end(whole);
    if (end == whole) return emit_number<int64_t>(end);
    emit_number<double>(end);
  }

  void read_string(char quote) {
    std::string text;
    advance(1);
    while (byte_at(at_) != quote) {
      if (rest().empty()) fail("a string is not closed");
      const char byte = source_[at_];
      advance(1);
      if (byte == '\\') {
        read_escape(text);
      } else {
        text += byte;
      }
    }
    advance(1);
    emit(Token::Kind::kConstant, "a string", Text(text));
  }

  /// Python's escapes. An unknown one keeps its backslash.
  void read_escape(std::string& text) {
    static constexpr std::string_view kLetters = "\\'\"abfnrtv";
    static constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
    const char letter = byte_at(at_);
    if (letter >= '0' && letter <= '7') return read_code(text, 3, 8);
    const size_t simple = kLetters.find(letter);
    const size_t hex = std::string_view("xuU").find(letter);
    if (simple == kNowhere && hex == kNowhere && letter != '\n') {
      text += '\\';
      return;
    }
    advance(1);
    if (simple != kNowhere) text += kMeanings[simple];
    if (hex != kNowhere) read_code(text, size_t{2} << hex, 16);
  }

  void read_code(std::string& text, size_t most_digits, int base) {
    const std::string_view digits = rest().substr(0, most_digits);
    uint32_t code = 0;
    const size_t used =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr -
        digits.data();
    if ((base == 16 && used != most_digits) || code > 0x10FFFF) fail("a string has a bad escape");
    append_utf8(text, code >= 0xD800 && code <= 0xDFFF ? kReplacementCharacter : code);
    advance(used);
  }

  std::string_view source_;
  int& line_;
  size_t at_ = 0;
  int open_braces_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

void TokenStream::read(std::string_view source) {
  tokens_ = Lexer(normalise_lines(repair_utf8(source)), line_).run();
}

const Token& TokenStream::peek(size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::take() {
  const Token& token = peek();
  ++next_;
  return token;
}

bool TokenStream::at(std::string_view spelling, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kSymbol) &&
         token.spelling == spelling;
}

bool TokenStream::accept(std::string_view spelling) {
  if (!at(spelling)) return false;
  ++next_;
  return true;
}

void TokenStream::expect(std::string_view spelling) {
  if (!accept(spelling)) unexpected(fmt::format("'{}'", spelling));
}

Text TokenStream::expect_name() {
  if (peek().kind != Token::Kind::kName) unexpected("a name");
  return Text(take().spelling);
}

void TokenStream::expect_tag_end() {
  if (peek().kind != Token::Kind::kTagEnd) unexpected("the end of the tag");
  ++next_;
}

void TokenStream::unexpected(std::string_view wanted) const {
  const Token& token = peek();
  const std::string_view quote =
      at(token.spelling) || token.kind == Token::Kind::kTagEnd ? "'" : "";
  fail("expected {}, found {}{}{}", wanted, quote, token.spelling, quote);
}

}  // namespace minnow::text::jinja
