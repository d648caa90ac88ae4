#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json_fwd.h"

// Whether a schema's keywords are spelt and filled in as JSON Schema asks.

namespace minnow::text::grammar {

struct KeywordFault {
  std::string message;
  bool can_be_skipped;  // The rest of the schema can be read as though the keyword were absent.
};

/// Finds a value of the wrong kind, or a name that looks like a slip for a keyword that restricts
/// values. Any other name is an annotation or an extension, and may hold anything.
[[nodiscard]] std::optional<KeywordFault> keyword_fault(std::string_view name, const Json& value);

}  // namespace minnow::text::grammar
