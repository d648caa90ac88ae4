#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/language.h"

namespace minnow::text::grammar {

/// A regular expression as a tree.
struct Pattern {
  enum class Kind : uint8_t {
    kChars,
    kSequence,
    kChoice,
    kRepeat,
    kStart,
    kEnd,
    kAhead,
    kNotAhead
  };

  Kind kind = Kind::kSequence;
  CharSet chars;  // Of kChars.
  Count count;    // Of kRepeat.
  std::vector<Pattern> parts;
};

/// Reads ECMAScript's syntax, with Python's named groups, `\A` and `\Z`. Throws kInvalidArgument.
[[nodiscard]] Pattern parse_pattern(std::string_view source);

}  // namespace minnow::text::grammar
