#pragma once

#include <optional>

#include "text/jinja/value.h"

// Values as Python writes them.

namespace minnow::text::jinja {

/// str(); Undefined is empty.
[[nodiscard]] Text to_text(const Value& value);
[[nodiscard]] Text to_repr(const Value& value);

/// The parameters of json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

[[nodiscard]] Text to_json(const Value& value, const JsonStyle& style);

/// `pattern % values`, where `values` is one value, a tuple or a dict.
[[nodiscard]] Text percent_format(const Text& pattern, const Value& values);
/// str.format, with fields that are empty, a position or a name.
[[nodiscard]] Text brace_format(const Text& pattern, const Arguments& arguments);

}  // namespace minnow::text::jinja
