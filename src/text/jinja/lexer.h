#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace minnow::text::jinja {

struct Token {
  enum class Kind : uint8_t {
    kData,         // Text outside tags, its white space already trimmed.
    kOutputBegin,  // {{
    kBlockBegin,   // {%
    kTagEnd,       // }} or %}
    kName,
    kSymbol,
    kConstant,  // A string or a number.
    kEnd,
  };

  Kind kind = Kind::kEnd;
  int line = 0;
  std::string spelling;
  Value value;  // Of kData and kConstant.
};

/// Splits a template as Jinja does with trim_blocks and lstrip_blocks, and offers the tokens in
/// turn. Faults throw without a position: the caller adds line().
class TokenStream {
 public:
  void read(std::string_view source);

  [[nodiscard]] int line() const { return tokens_.empty() ? line_ : peek().line; }
  /// Beyond the end it gives kEnd.
  [[nodiscard]] const Token& peek(size_t ahead = 0) const;
  const Token& take();

  /// Whether the token is the name or symbol `spelling`.
  [[nodiscard]] bool at(std::string_view spelling, size_t ahead = 0) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  [[nodiscard]] Text expect_name();
  void expect_tag_end();
  [[noreturn]] void unexpected(std::string_view wanted) const;

 private:
  std::vector<Token> tokens_;
  size_t next_ = 0;
  int line_ = 1;
};

}  // namespace minnow::text::jinja
