#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "text/grammar/grammar.h"

namespace minnow::text::grammar {

/// The UTF-8 of the characters, less surrogates: each row has a span for each byte.
[[nodiscard]] std::vector<std::vector<ByteSpan>> utf8_spans(const CharSet& chars);

enum class Spelling : uint8_t {
  kRaw,
  kInJsonString,
  kCanonical,       // In a JSON string, with one spelling for each character.
  kInSingleQuotes,  // In a string of Python's, with JSON's escapes.
};

/// Adds rules for characters and languages to a grammar.
class Speller {
 public:
  explicit Speller(Grammar& grammar) : grammar_(grammar) {}

  [[nodiscard]] RuleId character(const CharSet& chars, Spelling spelling);
  [[nodiscard]] RuleId language(const Language& language, Spelling spelling);

 private:
  RuleId escapes(const CharSet& chars);
  RuleId any_escape();

  Grammar& grammar_;
  std::map<std::pair<CharSet, Spelling>, RuleId> characters_;
};

}  // namespace minnow::text::grammar
