#pragma once

#include <string_view>

#include "text/grammar/language.h"

namespace minnow::text::grammar {

/// The texts that hold a match of the regular expression anywhere, as JSON Schema's `pattern` asks.
/// What is malformed or cannot be enforced throws kInvalidArgument, saying why.
[[nodiscard]] Language matching(std::string_view pattern, Budget& budget);

/// The texts that nowhere hold `piece`, which is ASCII.
[[nodiscard]] Language lacking(std::string_view piece, Budget& budget);

}  // namespace minnow::text::grammar
