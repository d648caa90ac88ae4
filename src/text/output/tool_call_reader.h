#pragma once

#include <string_view>
#include <vector>

#include "text/output/tool_call_parser.h"
#include "text/output/toolbox.h"

namespace minnow::text {

/// The calls in a JSON object, a list of them, <function> elements or the toolbox's form, with each
/// argument given the type that its schema asks for. Empty unless all of the text is calls of known
/// tools.
[[nodiscard]] std::vector<ToolCall> read_calls(std::string_view text, const Toolbox& toolbox);

/// Whether the text begins calls in the toolbox's form, and stops inside one of their strings.
[[nodiscard]] bool ends_inside_string(std::string_view text, const Toolbox& toolbox);

}  // namespace minnow::text
