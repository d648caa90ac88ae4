#pragma once

#include <string_view>
#include <vector>

#include "text/output/tool_call_form.h"
#include "text/output/tool_call_parser.h"

namespace minnow::text {

/// The calls in a JSON object, a list of them, or <function> elements, with each argument given the
/// type that its schema asks for. Empty unless all of the text is calls of known tools.
[[nodiscard]] std::vector<ToolCall> read_calls(std::string_view text, const Toolbox& toolbox);

}  // namespace minnow::text
