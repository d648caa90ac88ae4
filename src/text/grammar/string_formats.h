#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace minnow::text::grammar {

/// A pattern whose every match has the JSON Schema `format`; unset for a name that is not known.
[[nodiscard]] std::optional<std::string> format_pattern(std::string_view name);

}  // namespace minnow::text::grammar
